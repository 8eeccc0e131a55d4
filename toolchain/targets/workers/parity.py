"""Compares a converted model with the int8 QDQ graph that it came from, and finds the first layer where they part.

Two sound int8 runtimes break ties differently, and drift apart with depth until their rounding errors are unrelated.
So the yardstick for each tensor is what rounding does to it in the int8 graph itself.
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
    layer: str
    op_type: str
    how: str

    def __str__(self) -> str:
        return f"the node {self.layer!r} ({self.op_type}): {self.how}"


class Yardstick(NamedTuple):
    """Some tensors of the int8 graph, for each sample."""

    rounded: list[Tensors]
    exact: list[Tensors]  # had no activation been rounded

    @classmethod
    def of(cls, int8: ModelProto, tensors: Collection[str], feed: Sequence[Tensors]) -> Self:
        sessions = (Session(giving(each, tensors), optimize=False) for each in (int8, unrounded(int8)))
        return cls(*(list(map(session, feed)) for session in sessions))

    def write(self, path: Path) -> None:
        write_tensors(path, list(self.rounded[0]), 2 * len(self.rounded), [*self.rounded, *self.exact])

    @classmethod
    def read(cls, path: Path) -> Self:
        records = list(TensorFile(path))
        return cls(records[: len(records) // 2], records[len(records) // 2 :])


def first_divergence(
    int8: ModelProto,
    feed: Sequence[Tensors],
    outputs: Sequence[Tensors],
    inner: Callable[[], Sequence[Tensors]] = tuple,
    steps: Mapping[str, float] | None = None,
    known: Yardstick | None = None,
) -> Divergence | None:
    """None if the converted model's `outputs` for `feed` are the int8 graph's, but for rounding.

    Otherwise `inner` is asked for whichever of its other tensors it can give, for the first samples or for all. Like
    the outputs, they are real values under the int8 graph's names, with its order of axes. Other names are ignored.
    `steps` has the converted model's own scales, for a format that prescribes coarser ones than the graph has.
    `known` is for the outputs, where several conversions share it.
    """
    at_the_end = next(_divergences(int8, feed, outputs, steps or {}, known), None)
    return at_the_end and next(_divergences(int8, feed, inner(), steps or {}), at_the_end)


def _divergences(
    int8: ModelProto,
    feed: Sequence[Tensors],
    converted: Sequence[Tensors],
    steps: Mapping[str, float],
    yardstick: Yardstick | None = None,
) -> Iterator[Divergence]:
    """In the order in which the graph computes them."""
    index = Index(int8.graph)
    given = converted[0] if converted else {}
    rounded = {name: _past_rounding(name, index) for name in index.producer if name in given}
    if not rounded:
        return
    expected, exact = yardstick or Yardstick.of(int8, rounded.values(), feed[: len(converted)])
    for name, same in rounded.items():
        ours = _joined(converted, name)
        theirs = _joined(expected, same)
        ideal = _joined(exact, same)
        # Indexes jump at a tie, and so does the size of a selection.
        if theirs.dtype.kind != "f" or not theirs.size or theirs.shape != ideal.shape:
            continue
        known = np.isfinite(theirs) & np.isfinite(ideal)
        allowed = _allowance(theirs[known], ideal[known])
        step = max(_step(same, index), steps.get(name, 0))
        distance = _distance(ours[known], theirs[known], step) if ours.shape == theirs.shape else np.inf
        if not distance <= allowed:
            layer = _layer(name, index)
            how = f"is off by {distance:.2g}, where rounding explains {allowed:.2g}"
            how = how if np.isfinite(distance) else "has another size, or is not finite"
            yield Divergence(layer.name, layer.op_type, f"{name!r} {how}")


def _allowance(rounded: Array, exact: Array) -> float:
    luck = 1 + 4 / np.sqrt(max(rounded.size, 1))  # a few values may happen to round well
    return float(DRIFT * luck * _rms(rounded - exact) + FLOAT16_SLACK * _rms(exact - exact.sum() / max(exact.size, 1)))


def _distance(ours: Array, theirs: Array, step: float) -> float:
    """Root mean square. Each value may be a step off: on average, that would hide a detector's few high scores."""
    slack = 1.01 * step or np.abs(theirs) * np.finfo(np.float16).eps
    return _rms(np.maximum(np.abs(ours - theirs) - slack, 0))


def _rms(values: Array) -> float:
    return float(np.sqrt(np.square(values, dtype=np.float64).sum() / max(values.size, 1)))


def _joined(samples: Sequence[Tensors], name: str) -> Array:
    return np.concatenate([np.ravel(each[name]) for each in samples])


def _past_rounding(name: str, index: Index) -> str:
    """A converted model holds a tensor only as it is after its Q/DQ pair."""
    for op_type in PAIR:
        if (reader := index.only_consumer(name)) is not None and reader.op_type == op_type:
            name = reader.output[0]
    return name


def _step(name: str, index: Index) -> float:
    """0 for a tensor in float."""
    node = index.producer[name]
    scale = index.constant(node.input[1]) if node.op_type == "DequantizeLinear" else None
    return float(scale.item()) if scale is not None and scale.size == 1 else 0.0


def _layer(name: str, index: Index) -> NodeProto:
    node: NodeProto = index.producer[name]
    while node.op_type in PAIR and node.input[0] in index.producer:
        node = index.producer[node.input[0]]
    return node
