"""How much each rounding alone distorts the outputs. Squared, the parts add up to about the whole."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper

from toolchain.board.arrays import Array, Tensors
from toolchain.engine.worker import tracked
from toolchain.onnx_graph.index import Index, copy_of, redirect, replace_all
from toolchain.onnx_graph.rerunning import narrow_places
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.distortion import Distortion
from toolchain.quantize.workers.encodings import Encodings
from toolchain.quantize.workers.grids import Grid
from toolchain.quantize.workers.layers import Layer, layers_of, set_operands
from toolchain.quantize.workers.observer import Observer
from toolchain.quantize.workers.runners import Runner
from toolchain.quantize.workers.selection import WEIGHTED
from toolchain.quantize.workers.statistics import Channels


@dataclass(frozen=True)
class NoiseSource:
    """One rounding: of a tensor, or of a layer's weights."""

    name: str
    is_weights: bool = False

    def is_in(self, encodings: Encodings) -> bool:
        """Tells whether these encodings still round there."""
        return self.name in (encodings.integer_nodes if self.is_weights else encodings.rounded)


Noise = Mapping[NoiseSource, float]  # the squared distortion from each, the largest first


def measured(candidate: Candidate, observer: Observer, runner: Runner, count: int) -> dict[NoiseSource, float]:
    """Tries the `count` likeliest sources, each alone in the float graph."""
    checkpoints = narrow_places(candidate.floats.graph)

    def outputs(model: ModelProto, kept: Sequence[str] = ()) -> list[Tensors]:
        return runner.answers(model, candidate.tail, kept)

    distortion = Distortion(outputs(copy_of(candidate.floats), checkpoints))
    sources = _likeliest_first(candidate, observer)[:count]
    noise = {}
    for source in tracked(sources, "measuring layers", len(sources)):
        distorted = outputs(_with_only(source, candidate))
        noise[source] = _coarse(distortion(distorted) ** 2)
    return dict(sorted(noise.items(), key=lambda pair: -pair[1]))


def _likeliest_first(candidate: Candidate, observer: Observer) -> list[NoiseSource]:
    """Ranks all sources with no trial, by their noise against the channels of the next layer's output."""
    encodings = candidate.encodings
    index = Index(candidate.floats.graph)
    layers = layers_of(candidate.floats.graph, index)
    layers = {name: layer for name, layer in layers.items() if name in encodings.integer_nodes and layer.rescalable}
    ends = (name for layer in layers.values() for name in (layer.node.input[0], layer.node.output[0]))
    channels = observer(candidate, channels=[*encodings.rounded, *ends]).channels

    scores = {}
    for name in encodings.rounded:
        readers = [layers.get(node.name) for node in index.consumers[name]]
        gains = (_gain(layer, index, channels) if layer else _per_span(channels[name]) for layer in readers)
        step = encodings.grid_of(name).scale.item()
        scores[NoiseSource(name)] = max((_mean_share(gain * step**2) for gain in gains), default=0.0)
    for name, layer in layers.items():
        exact = layer.weights(index)
        error = (encodings.weights[name].kernel.values - exact) ** 2
        squared_spans = layer.by_input(channels[layer.node.input[0]].spans ** 2, exact)
        noise = layer.summed(error * squared_spans) / 3
        scores[NoiseSource(name, is_weights=True)] = _mean_share(noise * _per_span(channels[layer.node.output[0]]))
    return sorted(scores, key=lambda source: -scores[source])


def layer_behind(source: NoiseSource, index: Index) -> str | None:
    """Names the layer that a source belongs to: for a tensor, the nearest one that it comes from."""
    if source.is_weights:
        return source.name
    node = index.producer.get(source.name)
    while node is not None and node.op_type not in WEIGHTED:
        node = next(filter(None, map(index.producer.get, node.input)), None)
    return node.name if node is not None else None


def _gain(layer: Layer, index: Index, channels: Mapping[str, Channels]) -> Array:
    """Tells how much of a noise in a layer's input each output channel gets, against its own span squared."""
    return np.asarray(layer.summed(layer.weights(index) ** 2) * _per_span(channels[layer.node.output[0]]))


def _per_span(channels: Channels) -> Array:
    return np.asarray(1 / np.where(channels.spans > 0, channels.spans, np.inf) ** 2)


def _mean_share(shares: Array) -> float:
    return _coarse(float(np.mean(shares.clip(max=1))))


def _coarse(value: float) -> float:
    """Keeps two digits, so that a CPU's last bits decide nothing."""
    return float(f"{value:.2g}")


def _with_only(source: NoiseSource, candidate: Candidate) -> ModelProto:
    """Gives the float graph with this one rounding in it."""
    model = copy_of(candidate.floats)
    if source.is_weights:
        weights = candidate.encodings.weights[source.name]
        operands = {(source.name, 1): weights.kernel.values}
        if weights.bias is not None:
            operands[source.name, 2] = weights.bias
        set_operands(model.graph, operands)
        return model
    graph = model.graph
    redirect(graph, source.name, f"{source.name}/alone")
    after = next((position + 1 for position, node in enumerate(graph.node) if source.name in node.output), 0)
    rounding = _rounding(source.name, candidate.encodings.grid_of(source.name), model)
    replace_all(graph.node, [*graph.node[:after], *rounding, *graph.node[after:]])
    return model


def _rounding(name: str, grid: Grid, model: ModelProto) -> list[NodeProto]:
    """Rounds in float arithmetic, so that onnxruntime quantizes nothing around it, and any width will do."""
    low, high = grid.range
    constants = {"low": low, "high": high, "step": grid.scale.item()}
    for role, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.array(value, np.float32), f"{name}/{role}"))
    return [
        helper.make_node("Clip", [name, f"{name}/low", f"{name}/high"], [f"{name}/clipped"]),
        helper.make_node("Div", [f"{name}/clipped", f"{name}/step"], [f"{name}/steps"]),
        helper.make_node("Round", [f"{name}/steps"], [f"{name}/whole"]),
        helper.make_node("Mul", [f"{name}/whole", f"{name}/step"], [f"{name}/alone"]),
    ]
