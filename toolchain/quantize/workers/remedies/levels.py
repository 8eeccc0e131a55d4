"""Normalises a layer's input afresh in each run, so that a quiet sound gets as many steps as a loud one.

One scale must otherwise serve every level, and a tenth of the volume then has a tenth of the steps. A layer is
proportional to its input, but for its bias. So float nodes divide the input by its peak, the layer computes in
integers, and float nodes multiply the result by that peak again, and add the bias.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from onnx import ModelProto, NodeProto, helper

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import Index, attribute, copy_of, opset_of, prune, replace_all, with_shapes
from toolchain.onnx_graph.rewrites.editor import Editor, operand
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.layers import Layer, layers_of
from toolchain.quantize.workers.moves import Move, Offer
from toolchain.quantize.workers.noise import NoiseSource
from toolchain.quantize.workers.observer import Observer
from toolchain.quantize.workers.refitting import edited, refitted
from toolchain.quantize.workers.search import Search

SMALLEST_PEAK = 2.0**-10  # which silence is divided by. Its reciprocal is well within float16
SMALLEST_DIVISOR = 2.0**-6
AXES_AS_INPUT = 18  # the opset from which ReduceMax takes them so


def level_offers(search: Search) -> Iterator[Offer]:
    """Offers each layer whose input comes from float, and distorts much when it is rounded."""
    if not (search.limits.takes_recordings and search.limits.float_budget):
        return
    best = search.best
    index = Index(best.floats.graph)
    for name, layer in layers_of(best.floats.graph, index).items():
        source = NoiseSource(layer.node.input[0])
        if _can_follow_level(layer, best) and search.noise.get(source):
            yield Offer(
                move=Move(f"following the level before {name}", partial(levelled, name, search.observer)),
                noise_removed=search.noise[source],
                outline=partial(_with_level, best, name),
            )


def levelled(layer: str, observer: Observer, candidate: Candidate) -> Candidate:
    """Makes a layer follow its input's level. The float nodes behind it even out its channels too, for nothing."""
    layers = layers_of(candidate.floats.graph, Index(candidate.floats.graph))
    if layer not in layers or not _can_follow_level(layers[layer], candidate):  # an earlier move was undone
        return candidate
    result = _result_name(layer)
    channels = observer(_with_level(candidate, layer), channels=[result]).channels[result]
    reach = np.maximum(channels.high, -channels.low) * channels.headroom
    sizes = (reach / (reach.max() or 1)).clip(SMALLEST_DIVISOR, 1)
    divisors = 2 ** (np.ceil(4 * np.log2(sizes) - 1e-3) / 4)  # quarter octaves are the same on every CPU
    return replace(refitted(candidate, _with_level(candidate, layer, divisors), observer), rescaled=True)


def levelled_layers(model: ModelProto) -> list[str]:
    """Names the layers that follow their input's level."""
    return [node.name for node in model.graph.node if node.output[0] == _result_name(node.name)]


def _can_follow_level(layer: Layer, candidate: Candidate) -> bool:
    node = layer.node
    rounding = candidate.encodings.rounded.get(node.input[0])
    if rounding is None or not rounding.on_reading or node.name not in candidate.encodings.integer_nodes:
        return False
    has_plain_bias = attribute(node, "beta", 1) == 1
    return layer.rescalable and has_plain_bias and node.output[0] != _result_name(node.name)


def _with_level(candidate: Candidate, name: str, divisors: Array | None = None) -> Candidate:
    """Puts the float nodes around a layer, whose channels it divides by the `divisors`. New tensors get no range."""
    model = copy_of(candidate.floats)
    graph = Editor(model.graph)
    layer = layers_of(model.graph, graph)[name]
    node = layer.node
    rank = len(graph.shape(node.output[0]))
    channels = graph.shape(node.output[0])[1] or 1
    if divisors is None:
        divisors = np.ones(channels)
    before = _normalising(node, graph, rank=rank, opset=opset_of(model))
    *_, peak, normalised = before
    after = _restoring(node, graph, peak=peak.output[0], divisors=divisors.reshape([1, channels] + [1] * (rank - 2)))

    weights = layer.weights(graph)
    inner = NodeProto()
    inner.CopyFrom(node)
    operands = [
        normalised.output[0],
        graph.store(f"{name}/levelled_weights", weights / layer.by_output(divisors, weights)),
        graph.store(f"{name}/no_bias", np.zeros(channels)),
    ]
    replace_all(inner.input, operands)
    inner.output[0] = _result_name(name)
    nodes = list(model.graph.node)
    place = [each.name for each in nodes].index(name)
    nodes[place : place + 1] = [*before, inner, *after]
    replace_all(model.graph.node, nodes)
    prune(model.graph)

    changes = {inner.input[0]: b"levelled", inner.output[0]: divisors.tobytes()}
    changed = edited(candidate, with_shapes(model), changes)
    return changed.leaving_in_float(*(each.name for each in before + after))


def _normalising(layer: NodeProto, graph: Editor, *, rank: int, opset: int) -> list[NodeProto]:
    """Makes the nodes that divide a layer's input by its peak. The last but one gives that peak."""
    axes = list(range(1, rank))
    size = graph.step(layer, "size", "Abs", layer.input[:1])
    if opset >= AXES_AS_INPUT:
        stored_axes = graph.store(f"{layer.name}/axes", np.array(axes, np.int64))
        largest = graph.step(layer, "largest", "ReduceMax", [size.output[0], stored_axes])
    else:
        largest = graph.step(layer, "largest", "ReduceMax", size.output, axes=axes)
    peak = graph.step(layer, "peak", "Add", [largest.output[0], graph.store(f"{layer.name}/floor", SMALLEST_PEAK)])
    normalised = graph.step(layer, "normalised", "Div", [layer.input[0], peak.output[0]])
    return [size, largest, peak, normalised]


def _restoring(layer: NodeProto, graph: Editor, *, peak: str, divisors: Array) -> list[NodeProto]:
    """Makes the nodes that give the layer's true result. With the peak first, no compiler folds the divisors back."""
    bias = graph.constant(operand(layer, 2))
    bias = np.zeros_like(divisors) if bias is None else bias.reshape(divisors.shape)
    at_level = graph.step(layer, "at_level", "Mul", [_result_name(layer.name), peak])
    at_size = graph.step(layer, "at_size", "Mul", [at_level.output[0], graph.store(f"{layer.name}/divisors", divisors)])
    terms = [at_size.output[0], graph.store(f"{layer.name}/true_bias", bias)]
    return [at_level, at_size, helper.make_node("Add", terms, layer.output, name=f"{layer.name}/with_bias")]


def _result_name(layer: str) -> str:
    return f"{layer}/levelled"
