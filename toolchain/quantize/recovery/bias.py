"""Cancels the steady shift that rounding a layer's weights adds to its outputs."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from onnx import numpy_helper

from toolchain.graphs.index import Index, attribute, copy_of, prune, replace_all
from toolchain.quantize.recovery.candidate import Candidate
from toolchain.quantize.recovery.statistics import Statistics

MEAN_BITS = 6  # of each input's mean, so that the result is the same on every CPU


def with_corrected_biases(candidate: Candidate, statistics: Mapping[str, Statistics]) -> Candidate:
    """The candidate's floats then differ a little from the model's, so this comes after all that reads them."""
    model, rounded = copy_of(candidate.floats), Index(candidate.quantized().graph)
    index = Index(model.graph)
    for node in model.graph.node:
        if node.op_type != "Conv" or node.input[0] not in statistics:
            continue
        weights = index.constant(node.input[1])
        integers, scale = (rounded.constant(f"{node.name}/operand1/{part}") for part in ("int", "scale"))
        bias = index.constant(node.input[2]) if any(node.input[2:]) else np.zeros(1, np.float32)
        if weights is None or integers is None or scale is None or bias is None or weights.ndim != 4:
            continue
        error = (integers * scale.astype(np.float64).reshape(-1, 1, 1, 1) - weights).sum((2, 3))
        means = statistics[node.input[0]].channel_mean
        step = 2.0 ** (np.frexp(np.abs(means).max())[1] - MEAN_BITS)
        groups = attribute(node, "group", 1)
        means = (np.round(means / step) * step).reshape(groups, -1).repeat(len(weights) // groups, axis=0)
        corrected = numpy_helper.from_array(
            (bias - (error * means).sum(1)).astype(np.float32), f"{node.name}/corrected"
        )
        model.graph.initializer.append(corrected)
        replace_all(node.input, [*node.input[:2], corrected.name])
    prune(model.graph)
    return replace(candidate, floats=model)
