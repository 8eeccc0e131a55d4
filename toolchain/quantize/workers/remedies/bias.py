"""Cancels the steady shift that rounding a layer's weights adds to its outputs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from onnx import NodeProto

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import Index, attribute
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.search import Proposal, Search
from toolchain.quantize.workers.statistics import Statistics

MEAN_BITS = 7  # of each input's mean, so that the result is the same on every CPU


def correct_biases(search: Search) -> Iterator[Proposal]:
    yield Proposal("correcting biases", with_corrected_biases(search.best, search.statistics))


def with_corrected_biases(candidate: Candidate, statistics: Mapping[str, Statistics]) -> Candidate:
    """A correction holds for the weights as they are rounded now, so this comes after equalisation."""
    index = Index(candidate.floats.graph)
    corrected = {}
    for node in candidate.floats.graph.node:
        if node.op_type not in ("Conv", "Gemm") or node.input[0] not in statistics:
            continue
        exact = index.constant(node.input[1])
        weights = candidate.encodings.weights.get(node.name)
        if exact is None or weights is None or not _is_usual(node, exact):
            continue
        if weights.bias is None and any(node.input[2:]):
            continue
        error = weights.kernel.values.astype(np.float64) - exact
        if node.op_type == "Gemm" and not attribute(node, "transB"):
            error = error.T
        error = error.reshape(*error.shape[:2], -1).sum(2)

        means, groups = statistics[node.input[0]].channel_mean, attribute(node, "group", 1)
        step = 2.0 ** (np.frexp(np.abs(means).max())[1] - MEAN_BITS)
        means = (np.round(means / step) * step).reshape(groups, -1).repeat(len(error) // groups, axis=0)
        bias = index.constant(node.input[2]) if any(node.input[2:]) else 0.0
        corrected[node.name] = replace(weights, bias=bias - (error * means).sum(1))
    return candidate.with_weights(corrected)


def _is_usual(node: NodeProto, weights: Array) -> bool:
    if node.op_type == "Conv":
        return weights.ndim == 4
    return (attribute(node, "alpha", 1), attribute(node, "beta", 1), attribute(node, "transA", 0)) == (1, 1, 0)
