"""Finds the largest values that nodes handle, to tell which of them float16 can hold."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto, NodeProto

from toolchain.board.arrays import Array, Tensors
from toolchain.onnx_graph.activations import activations
from toolchain.onnx_graph.index import Index, attribute

FLOAT16_MAX = 65504.0
FLOAT16_SAFE = FLOAT16_MAX / 4  # what calibration may reach, which leaves room for the samples that it has not seen

# These square their input inside, where a kernel may have only float16 too.
SQUARING = (
    "LayerNormalization",
    "InstanceNormalization",
    "GroupNormalization",
    "MeanVarianceNormalization",
    "LRN",
)


@dataclass(frozen=True)
class Peaks:
    """The largest finite magnitudes, over all samples."""

    tensors: dict[str, float]
    squares: dict[str, float]  # that a node computes inside, by its name

    def of_operands(self, node: NodeProto) -> float:
        """Returns the largest magnitude that a node reads."""
        # A bound beyond float16 becomes infinite, and then bounds nothing that float16 holds.
        operands = node.input[:1] if node.op_type == "Clip" else node.input
        return max((self.tensors.get(name, 0.0) for name in operands), default=0.0)

    def of_node(self, node: NodeProto) -> float:
        """Returns the largest magnitude that a node reads, writes or holds inside."""
        results = (self.tensors.get(name, 0.0) for name in node.output)
        return max(self.of_operands(node), self.squares.get(node.name, 0.0), *results)


def measure_peaks(model: ModelProto, nodes: Sequence[NodeProto], feed: Iterable[Tensors]) -> Peaks:
    """Runs the model on every sample, and watches these nodes. It must have its shapes inferred."""
    index = Index(model.graph)
    touched = dict.fromkeys(name for node in nodes for name in (*node.input, *node.output) if index.is_float(name))
    computed = [name for name in touched if name not in index.constants]

    tensors: defaultdict[str, float] = defaultdict(float)
    squares: defaultdict[str, float] = defaultdict(float)
    for name in touched:
        if (values := index.constant(name)) is not None:
            tensors[name] = _peak(values)
    samples = activations(model, computed, feed) if computed else ()
    for sample in samples:
        for name in computed:
            tensors[name] = max(tensors[name], _peak(sample[name]))
        for name, square in _inner_squares(nodes, sample):
            squares[name] = max(squares[name], square)
    return Peaks(tensors=dict(tensors), squares=dict(squares))


def _inner_squares(nodes: Sequence[NodeProto], sample: Tensors) -> Iterator[tuple[str, float]]:
    for node in nodes:
        if node.op_type in SQUARING:
            yield node.name, _peak(sample[node.input[0]]) ** 2
        elif node.op_type == "ReduceL2":
            yield node.name, _peak(sample[node.output[0]]) ** 2
        elif node.op_type == "LpNormalization" and attribute(node, "p", 2) == 2:
            squared = np.square(sample[node.input[0]], dtype=np.float64)
            yield node.name, _peak(squared.sum(attribute(node, "axis", -1)))


def _peak(values: Array) -> float:
    """Returns the largest finite magnitude. Infinities do not count, since float16 holds them as float32 does."""
    peak = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    if np.isfinite(peak):
        return peak
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))
