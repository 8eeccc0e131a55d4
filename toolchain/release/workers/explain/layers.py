"""How far each layer's output in the int8 model is from the float model's."""

from itertools import islice
from pathlib import Path

import numpy as np

from toolchain.board.arrays import Array
from toolchain.data.workers.feed import Feed
from toolchain.engine.worker import tracked
from toolchain.onnx_graph.activations import activations
from toolchain.onnx_graph.files import read_model
from toolchain.onnx_graph.index import Index, with_shapes
from toolchain.quantize.workers.selection import WEIGHTED
from toolchain.records.explanation import LayerError

SAMPLES = 6
SIMPLE = ("Relu", "Clip", "LeakyRelu", "PRelu", "HardSwish", "Sigmoid", "Tanh")
ACTIVATIONS = {("Sigmoid", "Mul"), ("HardSigmoid", "Mul"), *((each,) for each in SIMPLE)}  # a tensor's readers


def layer_errors(floats: Path, int8: Path, feed: Feed, *, rescaled: bool) -> list[LayerError]:
    """The error that has built up by each multiplying layer, as a share of its output.

    Where equalisation or learning has `rescaled` channels on purpose, each one's gain and offset do not count.
    """
    models = [with_shapes(read_model(path)) for path in (floats, int8)]
    exact, rounded = (Index(model.graph) for model in models)
    layers = [
        node
        for node in models[0].graph.node
        if node.op_type in WEIGHTED and all(index.is_float(node.output[0]) for index in (exact, rounded))
        if node.output[0] in rounded.producer
    ]
    measured_at = {node.name: _activated(node.output[0], exact, rounded) for node in layers}
    sums: dict[str, Array] = dict.fromkeys(measured_at.values(), np.zeros(()))
    tensors = list(sums)
    runs = zip(*(activations(model, tensors, islice(feed, SAMPLES)) for model in models), strict=True)
    for theirs, ours in tracked(runs if layers else (), "comparing layers", min(SAMPLES, len(feed))):
        for name in tensors:
            sums[name] = sums[name] + _products(theirs[name], ours[name])

    fed_int8 = {
        node.name
        for node in models[1].graph.node
        if all(getattr(rounded.producer.get(name), "op_type", "") == "DequantizeLinear" for name in node.input[:2])
    }
    return [
        LayerError(node.name, _error(sums[measured_at[node.name]], rescaled), node.name in fed_int8) for node in layers
    ]


def _activated(tensor: str, exact: Index, rounded: Index) -> str:
    """Past the activation, if there is one. Before it, ranges clip on purpose what it would flatten anyway."""
    readers = exact.consumers[tensor]
    if tuple(node.op_type for node in readers) in ACTIVATIONS and rounded.is_float(after := readers[-1].output[0]):
        return str(after)
    return tensor


def _products(theirs: Array, ours: Array) -> Array:
    """For each channel, sums the products of every two of: the float values, the int8 ones, and one."""
    channels = theirs.shape[1] if theirs.ndim == 4 else 1
    rows = np.stack([theirs, ours, np.ones_like(theirs)]).reshape(3, channels, -1).astype(np.float64)
    rows = np.nan_to_num(rows, posinf=0, neginf=0).transpose(1, 0, 2)
    return np.asarray(rows @ rows.transpose(0, 2, 1))


def _error(sums: Array, rescaled: bool) -> float:
    signal = sums[:, 0, 0]
    if rescaled:
        shared = sums[:, 1:, :1]
        fitted = np.linalg.pinv(sums[:, 1:, 1:]) @ shared
        error = signal - (fitted * shared).sum((1, 2))
    else:
        error = signal - 2 * sums[:, 0, 1] + sums[:, 1, 1]
    return round(float(np.sqrt(max(error.sum(), 0) / (signal.sum() or 1))), 4)
