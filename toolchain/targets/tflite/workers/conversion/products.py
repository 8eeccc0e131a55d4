"""Translates a matrix product whose right side is no dense layer's weights, as in attention."""

from typing import Any

import numpy as np
import tensorflow as tf
from onnx import NodeProto

from toolchain.targets.tflite.workers.conversion.axes import natural, with_last, with_rank
from toolchain.targets.tflite.workers.conversion.translation import Laid, Translation, laid_constant


def product(work: Translation, node: NodeProto) -> Laid:
    """Translates a matrix product of which neither side is a dense layer's weights.

    The right side will be rounded to a symmetric range, which costs a softmax half its steps. A x B is the transpose of
    B' x A', so the side that loses less goes there.
    """
    rank = len(work.shape(node.output[0]))
    order = natural(rank)
    left, right = node.input
    if right in work.values and _cost_of_symmetry(work, left) < _cost_of_symmetry(work, right):
        order = with_last(order, -2)
        left, right = right, left

    def laid(name: str) -> Any:
        if name not in work.values:
            return laid_constant(work.index.constant(name), order)
        operand = work.values[name]
        return operand.reshaped(with_rank(operand.shape, rank)).arranged(order).tensor

    return Laid(tf.matmul(laid(left), laid(right)), order)


def _cost_of_symmetry(work: Translation, name: str) -> float:
    """Returns half the factor by which a tensor's steps would grow in a symmetric range."""
    span = work.ranges.get(name)
    return float(np.abs(span).max() / np.ptp(span)) if span else 1.0
