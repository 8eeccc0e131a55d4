"""Shows a tail made-up values, to see what its head then makes of every candidate."""

from typing import NamedTuple

import numpy as np
from onnx import ModelProto

from toolchain.board.arrays import Array, Tensors
from toolchain.kinds.detection.board.candidates import candidates
from toolchain.kinds.detection.board.head import Head
from toolchain.kinds.detection.board.suppression import Candidates
from toolchain.kinds.detection.workers.direct.tracing import NoFitError
from toolchain.onnx_graph.index import dtype_of, shape_of
from toolchain.onnx_graph.runtime import Session

Shapes = dict[str, tuple[int, ...]]

SPREAD = 2  # of random values: wide enough for a sigmoid to bend, and narrow enough for an exponent
DIGITS = 6  # to which a measured number is rounded, since the tail computes in float32
CLOSE = 1e-4  # of the largest value in a candidate's row


class Probe(NamedTuple):
    """One run of the tail on made-up values."""

    given: Tensors  # the tail's inputs
    finals: Tensors  # its outputs
    seen: Candidates  # all the candidates in those outputs


class Probes(NamedTuple):
    zeros: Probe
    ones: Probe
    noise: Probe


class Prober:
    def __init__(self, tail: ModelProto, head: Head) -> None:
        self.shapes = input_shapes(tail)
        self._session = Session(tail)
        self._head = head

    def usual(self) -> Probes:
        """Runs the probes from which a head's codings are measured."""
        return Probes(zeros=self.filled(0), ones=self.filled(1), noise=self.random(seed=0))

    def filled(self, value: float) -> Probe:
        """Runs the tail on inputs that all hold one value."""
        return self._probe({name: np.full(shape, value, np.float32) for name, shape in self.shapes.items()})

    def random(self, seed: int) -> Probe:
        """Runs the tail on normally distributed values."""
        random = np.random.RandomState(seed)  # unlike Generator, it gives the same numbers in every toolchain
        return self._probe(
            {name: random.normal(0, SPREAD, shape).astype(np.float32) for name, shape in self.shapes.items()}
        )

    def _probe(self, given: Tensors) -> Probe:
        finals = self._session(given)
        return Probe(given=given, finals=finals, seen=candidates(self._head, finals, min_score=0))


def input_shapes(tail: ModelProto) -> Shapes:
    if any(None in shape_of(each) or dtype_of(each) != "float32" for each in tail.graph.input):
        raise NoFitError("it does not take floats in fixed shapes")
    return {each.name: tuple(filter(None, shape_of(each))) for each in tail.graph.input}


def rounded(measured: float) -> float:
    """Rounds a measured number to the digits that float32 can be trusted with."""
    return float(f"{measured:.{DIGITS}g}")


def pair(measured: Array) -> tuple[float, float]:
    """Gives the first two measured numbers, rounded."""
    return rounded(measured[0]), rounded(measured[1])


def are_close(ours: Array, theirs: Array) -> bool:
    """Compares two tables that have a row for each candidate."""
    if ours.shape != theirs.shape:
        return False
    largest = np.abs(theirs).max(axis=1, keepdims=True, initial=0.1)
    return bool((np.abs(ours - theirs) <= CLOSE * largest).all())
