"""Checks on a real sample that a rewritten graph still gives what the original does."""

from collections.abc import Mapping

import numpy as np
from onnx import ModelProto

from toolchain.board.arrays import Array
from toolchain.onnx_graph.runtime import Session

TOLERANCE = 1e-3  # of an output's largest value. Sums in another order differ by far less, and one step of int8 is more
NOISE = 1e-5  # for an output that is next to nothing throughout, such as the scores for an empty picture


def differs(original: ModelProto, faster: ModelProto, feed: Mapping[str, Array]) -> bool:
    """Says whether any output of the two models differs on this sample, by more than rounding explains."""
    expected = Session(original, optimize=False)(feed)
    found = Session(faster, optimize=False)(feed)
    return not all(_is_close(found[name], values) for name, values in expected.items())


def _is_close(found: Array, expected: Array) -> bool:
    if found.shape != expected.shape:
        return False
    finite = expected[np.isfinite(expected)].astype(np.float64)
    largest = np.abs(finite).max(initial=0)
    return bool(np.allclose(found, expected, rtol=0, atol=max(TOLERANCE * largest, NOISE), equal_nan=True))
