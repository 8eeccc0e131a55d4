"""Brings the encodings up to date after a remedy has edited the float graph."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
from onnx import ModelProto, NodeProto

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import Index, attribute
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.observer import Observer
from toolchain.quantize.workers.weights import Weights

MEAN_BITS = 7  # of each input's mean, so that the result is the same on every CPU


def edited(candidate: Candidate, floats: ModelProto, changes: Mapping[str, bytes]) -> Candidate:
    """Moves to a graph in which some tensors have other values. `changes` says what was done to each."""
    edits = {
        name: hashlib.sha256(candidate.edits.get(name, "").encode() + change).hexdigest()
        for name, change in changes.items()
    }
    return replace(candidate.with_graph(floats), edits={**candidate.edits, **edits})


def refitted(before: Candidate, after: Candidate, observer: Observer) -> Candidate:
    """Chooses new ranges for the tensors that have changed, and corrects the layers that have, if the others were."""
    tensors = [name for name, edit in after.edits.items() if before.edits.get(name) != edit]
    known = before.encodings.weights
    layers = [name for name, weights in after.encodings.weights.items() if known.get(name) is not weights]
    corrected = _correctable(after, layers) if before.corrected else []
    observed = observer(after, ranges=tensors, channels=[node.input[0] for node in corrected])
    return with_corrected_biases(after.with_ranges(observed.ranges), observer, [node.name for node in corrected])


def with_corrected_biases(candidate: Candidate, observer: Observer, layers: Collection[str]) -> Candidate:
    """Cancels the steady shift that rounding these layers' weights adds to their outputs."""
    index = Index(candidate.floats.graph)
    nodes = _correctable(candidate, layers)
    channels = observer(candidate, channels=[node.input[0] for node in nodes]).channels
    weights = candidate.encodings.weights
    return candidate.with_weights(
        {node.name: _corrected(node, weights[node.name], channels[node.input[0]].mean, index) for node in nodes}
    )


def _correctable(candidate: Candidate, layers: Collection[str]) -> list[NodeProto]:
    weights = candidate.encodings.weights
    nodes = (node for node in candidate.floats.graph.node if node.name in weights and node.name in layers)
    return [node for node in nodes if _is_usual(node, weights[node.name])]


def _is_usual(node: NodeProto, weights: Weights) -> bool:
    if weights.bias is None and any(node.input[2:]):  # its bias is computed, or is not one for each channel
        return False
    if node.op_type == "Conv":
        return True
    factors = (attribute(node, "alpha", 1), attribute(node, "beta", 1))
    return node.op_type == "Gemm" and factors == (1, 1) and not attribute(node, "transA")


def _corrected(node: NodeProto, weights: Weights, means: Array, index: Index) -> Weights:
    """Takes off a layer's bias what the error of its weights adds, for inputs with these means."""
    error = weights.kernel.values - index.constant(node.input[1])
    if node.op_type == "Gemm" and not attribute(node, "transB"):
        error = error.T
    error = error.reshape(*error.shape[:2], -1).sum(2, dtype=np.float64)

    groups = attribute(node, "group", 1)
    _, exponent = np.frexp(np.abs(means).max())
    step = 2.0 ** (exponent - MEAN_BITS)
    coarse_means = np.round(means / step) * step
    beside_weights = coarse_means.reshape(groups, -1).repeat(len(error) // groups, axis=0)
    bias = index.constant(node.input[2]) if any(node.input[2:]) else 0.0
    return replace(weights, bias=bias - (error * beside_weights).sum(1))
