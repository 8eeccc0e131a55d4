"""Centres and evens out the channels that pass between float and an int8 dense layer.

A transformer has a few channels that are far larger than the rest, or far from zero. The layer takes the factors and
the offsets on its side. On the other, a layer normalisation takes them, or else a multiplication and a sum in float.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from onnx import GraphProto, NodeProto, helper, numpy_helper

from toolchain.board.arrays import Array
from toolchain.onnx_graph.heads import answers
from toolchain.onnx_graph.index import Index, copy_of, replace_all, with_shapes
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.layers import layers_of, set_operands
from toolchain.quantize.workers.moves import Move
from toolchain.quantize.workers.refitting import edited, refitted
from toolchain.quantize.workers.search import Search
from toolchain.quantize.workers.statistics import Channels
from toolchain.quantize.workers.swishes import live_span

SMALLEST_DIVISOR = 2.0**-6
WORTHWHILE = 2  # times more steps for the middle channel, for which two layers in float are added


@dataclass(frozen=True)
class Smoothing:
    """How a tensor's channels are centred and evened out: smoothed = (true - offsets) / divisors."""

    offsets: Array
    divisors: Array
    gain: float  # how many times more steps the middle channel gets

    @classmethod
    def for_channels(cls, found: Channels, floor: float, strength: float) -> "Smoothing":
        """Chooses offsets and divisors in coarse steps, which are the same on every CPU."""
        low = found.low.clip(min=floor)
        high = found.high.clip(min=floor)
        whole = float(high.max() - low.min()) or 1.0
        _, exponent = np.frexp(whole)
        step = 2.0 ** (exponent - 8)
        offsets = np.round((low + high) / 2 / step) * step
        reach = np.maximum(high - offsets, offsets - low).clip(min=step)
        octaves = np.log2((reach / reach.max()).clip(min=SMALLEST_DIVISOR))
        divisors = 2 ** (np.ceil(4 * strength * octaves - 1e-3) / 4)
        gain = whole / float(2 * reach.max() * np.median(divisors))
        return cls(offsets=offsets, divisors=divisors, gain=round(gain, 1))

    def to_bytes(self) -> bytes:
        return self.offsets.tobytes() + self.divisors.tobytes()


def smooth_inputs(search: Search) -> Iterator[Move]:
    """Smooths each tensor that goes from a layer normalisation into a dense layer, which costs nothing."""

    def planned(candidate: Candidate) -> Edit:
        edit = Edit(candidate)
        found = ((edit.normalisation_before(layer), layer) for layer in edit.dense_layers())
        pairs = [(normalisation, layer) for normalisation, layer in found if normalisation is not None]
        channels = search.observer(candidate, channels=[layer.input[0] for _, layer in pairs]).channels
        for normalisation, layer in pairs:
            # Half of the burden, as SmoothQuant has it: all of a row of weights divisors one scale.
            edit.fold(normalisation, layer, Smoothing.for_channels(channels[layer.input[0]], -np.inf, strength=0.5))
        return edit

    return _moves(search, planned, "smoothing the inputs of {} layers")


def smooth_outputs(search: Search) -> Iterator[Move]:
    """Smooths the result of each dense layer that only float nodes read, where that is worth two more of those."""

    def planned(candidate: Candidate) -> Edit:
        edit = Edit(candidate)
        layers = [layer for layer in edit.dense_layers() if edit.leads_to_float(layer.output[0])]
        channels = search.observer(candidate, channels=[layer.output[0] for layer in layers]).channels
        for layer in layers:
            result = layer.output[0]
            smoothing = Smoothing.for_channels(channels[result], live_span(result, edit.index)[0], strength=1)
            if smoothing.gain >= WORTHWHILE:
                edit.restore_after(layer, smoothing)
        return edit

    if search.limits.float_budget:
        yield from _moves(search, planned, "smoothing the outputs of {} layers")


def _moves(search: Search, planned: Callable[[Candidate], "Edit"], description: str) -> Iterator[Move]:
    def apply(candidate: Candidate) -> Candidate:
        return refitted(candidate, planned(candidate).candidate(), search.observer)

    if count := len(planned(search.best).changes):
        yield Move(description.format(count), apply)


class Edit:
    """The changes that smoothing makes to one candidate, gathered layer by layer."""

    def __init__(self, candidate: Candidate) -> None:
        self._candidate = candidate
        self._integer_nodes = candidate.encodings.integer_nodes
        self.index = Index(candidate.floats.graph)
        self._answers = answers(candidate.floats.graph)
        self._operands: dict[tuple[str, int], Array] = {}
        self._restored: dict[str, Smoothing] = {}  # by layer
        self.changes: dict[str, bytes] = {}  # what is done to each tensor

    def dense_layers(self) -> list[NodeProto]:
        layers = layers_of(self._candidate.floats.graph, self.index).values()
        usual = (each.node for each in layers if each.rescalable and each.output_axis == 0 and any(each.node.input[2:]))
        return [node for node in usual if node.op_type == "Gemm" and node.name in self._integer_nodes]

    def normalisation_before(self, layer: NodeProto) -> NodeProto | None:
        """Finds the layer normalisation that only this layer reads, if there is one."""
        node = layer
        channels = self.index.shape(layer.input[0])[-1:]
        while node is layer or node.op_type == "Reshape":
            if self.index.only_consumer(node.input[0]) is None or node.input[0] not in self.index.producer:
                return None
            node = self.index.producer[node.input[0]]
        fits = all(name in self.index.constants and self.index.shape(name) == channels for name in node.input[1:])
        return node if node.op_type == "LayerNormalization" and len(node.input) == 3 and fits else None

    def leads_to_float(self, name: str) -> bool:
        """Tells whether a tensor's one reader is in float, looking through reshapes and constant factors."""
        reader = self.index.only_consumer(name)
        if reader is None or name in self._answers:
            return False
        is_scaling = reader.op_type == "Mul" and any(each in self.index.constants for each in reader.input)
        if reader.op_type == "Reshape" or is_scaling:
            return self.leads_to_float(reader.output[0])
        return reader.name not in self._integer_nodes

    def fold(self, normalisation: NodeProto, layer: NodeProto, by: Smoothing) -> None:
        """Smooths the tensor between a normalisation and a layer, by changing the constants of both."""
        scale, shift = self._constants(normalisation)
        weights, bias = self._constants(layer)
        self._change(normalisation, scale / by.divisors, (shift - by.offsets) / by.divisors)
        self._change(layer, weights * by.divisors, bias + weights @ by.offsets)
        self.changes[layer.input[0]] = by.to_bytes()

    def restore_after(self, layer: NodeProto, by: Smoothing) -> None:
        """Makes a layer give smoothed values, and float nodes behind it the true ones."""
        weights, bias = self._constants(layer)
        self._change(layer, weights / by.divisors[:, None], (bias - by.offsets) / by.divisors)
        self._restored[layer.name] = by
        self.changes[f"{layer.name}/smoothed"] = by.to_bytes()

    def candidate(self) -> Candidate:
        """Gives the candidate with all the changes made."""
        model = copy_of(self._candidate.floats)
        set_operands(model.graph, self._operands)
        nodes = []
        added = []
        for node in model.graph.node:
            nodes.append(node)
            if node.name in self._restored:
                restoring = _restoring(node, self._restored[node.name], model.graph)
                added += restoring
                nodes += restoring
        replace_all(model.graph.node, nodes)
        smoothed = replace(edited(self._candidate, with_shapes(model), self.changes), rescaled=True)
        return smoothed.leaving_in_float(*(node.name for node in added))

    def _constants(self, node: NodeProto) -> list[Array]:
        return [numpy_helper.to_array(self.index.constants[name]) for name in node.input[1:]]

    def _change(self, node: NodeProto, *operands: Array) -> None:
        self._operands |= {(node.name, position): each for position, each in enumerate(operands, 1)}


def _restoring(layer: NodeProto, by: Smoothing, graph: GraphProto) -> list[NodeProto]:
    """Makes the nodes that undo the smoothing of a layer's result, and adds their constants to the graph."""
    divisors = numpy_helper.from_array(by.divisors.astype(np.float32), f"{layer.name}/shares")
    offsets = numpy_helper.from_array(by.offsets.astype(np.float32), f"{layer.name}/offsets")
    graph.initializer.extend([divisors, offsets])
    true = layer.output[0]
    smoothed = f"{layer.name}/smoothed"
    scaled = f"{layer.name}/scaled"
    layer.output[0] = smoothed
    return [
        helper.make_node("Mul", [smoothed, divisors.name], [scaled], name=f"{layer.name}/unsmooth_scale"),
        helper.make_node("Add", [scaled, offsets.name], [true], name=f"{layer.name}/unsmooth_offset"),
    ]
