"""Compares a converted model with the int8 QDQ graph that it came from, and finds the first layer where they part.

Two sound int8 runtimes break ties differently, and drift apart with depth until their rounding errors are unrelated.
So each tensor's difference is held against what rounding does to it in the int8 graph itself.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from onnx import ModelProto, NodeProto

from toolchain.board.arrays import Array, Tensors
from toolchain.data.workers.tensor_file import TensorFile, write_tensors
from toolchain.onnx_graph.index import Index, giving
from toolchain.onnx_graph.runtime import Session
from toolchain.quantize.workers.unpacking import unrounded

COMPARED_SAMPLES = 4  # enough for a caller to run
DRIFT = 3  # times the effect of rounding. Unrelated errors of the same size would give the root of 2
FLOAT16_SLACK = 0.01  # of a tensor's spread, for layers that an NPU runs in half precision
PAIR = ("QuantizeLinear", "DequantizeLinear")


@dataclass(frozen=True)
class Divergence:
    """The place where a converted model's values first differ from the int8 graph's."""

    layer: str
    op_type: str
    how: str

    def __str__(self) -> str:
        return f"the node {self.layer!r} ({self.op_type}): {self.how}"


class Expected(NamedTuple):
    """The values of some tensors of the int8 graph, for each sample."""

    rounded: list[Tensors]
    exact: list[Tensors]  # had no activation been rounded

    @classmethod
    def compute(cls, int8: ModelProto, tensors: Collection[str], feed: Sequence[Tensors]) -> Self:
        with_rounding = Session(giving(int8, tensors), optimize=False)
        without_rounding = Session(giving(unrounded(int8), tensors), optimize=False)
        return cls(rounded=list(map(with_rounding, feed)), exact=list(map(without_rounding, feed)))

    def write(self, path: Path) -> None:
        write_tensors(path, list(self.rounded[0]), 2 * len(self.rounded), [*self.rounded, *self.exact])

    @classmethod
    def read(cls, path: Path) -> Self:
        records = list(TensorFile(path))
        half = len(records) // 2
        return cls(rounded=records[:half], exact=records[half:])


def first_divergence(
    int8: ModelProto,
    feed: Sequence[Tensors],
    outputs: Sequence[Tensors],
    inner: Callable[[], Sequence[Tensors]] = tuple,
    steps: Mapping[str, float] | None = None,
    known: Expected | None = None,
) -> Divergence | None:
    """Returns where a converted model leaves the int8 graph, or None if its `outputs` differ only by rounding.

    If they differ, `inner` is asked for whichever other tensors it can give, for the first samples or for all. Like
    the outputs, they are real values under the int8 graph's names, with its order of axes. Other names are ignored.
    `steps` has the converted model's own scales, for a format that prescribes coarser ones than the graph has.
    `known` is for the outputs, where several conversions share it.
    """
    at_the_end = next(_divergences(int8, feed, outputs, steps=steps or {}, known=known), None)
    if at_the_end is None:
        return None
    return next(_divergences(int8, feed, inner(), steps=steps or {}), at_the_end)


def _divergences(
    int8: ModelProto,
    feed: Sequence[Tensors],
    converted: Sequence[Tensors],
    *,
    steps: Mapping[str, float],
    known: Expected | None = None,
) -> Iterator[Divergence]:
    """Yields each tensor that differs by more than rounding, in the order in which the graph computes them."""
    index = Index(int8.graph)
    given = converted[0] if converted else {}
    rounded = {name: _past_rounding(name, index) for name in index.producer if name in given}
    if not rounded:
        return
    expected, exact = known or Expected.compute(int8, rounded.values(), feed[: len(converted)])
    for name, same in rounded.items():
        ours = _joined(converted, name)
        theirs = _joined(expected, same)
        ideal = _joined(exact, same)
        # Indexes jump at a tie, and so does the size of a selection.
        if theirs.dtype.kind != "f" or not theirs.size or theirs.shape != ideal.shape:
            continue
        finite = np.isfinite(theirs) & np.isfinite(ideal)
        allowed = _allowance(theirs[finite], ideal[finite])
        step = max(_step(same, index), steps.get(name, 0))
        distance = _distance(ours[finite], theirs[finite], step) if ours.shape == theirs.shape else np.inf
        if distance <= allowed:
            continue
        if np.isfinite(distance):
            how = f"is off by {distance:.2g}, where rounding explains {allowed:.2g}"
        else:
            how = "has another size, or is not finite"
        layer = _layer(name, index)
        yield Divergence(layer=layer.name, op_type=layer.op_type, how=f"{name!r} {how}")


def _allowance(rounded: Array, exact: Array) -> float:
    luck = 1 + 4 / np.sqrt(max(rounded.size, 1))  # a few values may happen to round well
    mean = exact.sum() / max(exact.size, 1)
    return float(DRIFT * luck * _rms(rounded - exact) + FLOAT16_SLACK * _rms(exact - mean))


def _distance(ours: Array, theirs: Array, step: float) -> float:
    """Returns the root mean square of the differences, less one step each.

    Allowing a step on average instead would hide a fault in a detector's few high scores.
    """
    slack = 1.01 * step or np.abs(theirs) * np.finfo(np.float16).eps
    return _rms(np.maximum(np.abs(ours - theirs) - slack, 0))


def _rms(values: Array) -> float:
    return float(np.sqrt(np.square(values, dtype=np.float64).sum() / max(values.size, 1)))


def _joined(samples: Sequence[Tensors], name: str) -> Array:
    return np.concatenate([np.ravel(each[name]) for each in samples])


def _past_rounding(name: str, index: Index) -> str:
    """Returns the tensor behind this one's Q/DQ pair, which is the only form that a converted model holds."""
    for op_type in PAIR:
        if (reader := index.only_consumer(name)) is not None and reader.op_type == op_type:
            name = reader.output[0]
    return name


def _step(name: str, index: Index) -> float:
    """Returns a tensor's scale, or 0 for one in float."""
    node = index.producer[name]
    scale = index.constant(node.input[1]) if node.op_type == "DequantizeLinear" else None
    return float(scale.item()) if scale is not None and scale.size == 1 else 0.0


def _layer(name: str, index: Index) -> NodeProto:
    node: NodeProto = index.producer[name]
    while node.op_type in PAIR and node.input[0] in index.producer:
        node = index.producer[node.input[0]]
    return node
