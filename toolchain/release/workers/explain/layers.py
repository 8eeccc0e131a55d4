"""How far each layer's output in the int8 model is from the float model's."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.data.workers.carrying import carrier_for
from toolchain.data.workers.feed import Feed
from toolchain.engine.worker import tracked
from toolchain.onnx_graph.activations import activations
from toolchain.onnx_graph.files import read_model
from toolchain.onnx_graph.index import Index, with_shapes
from toolchain.onnx_graph.rewrites.recurrent import unrolled
from toolchain.onnx_graph.runtime import Session
from toolchain.quantize.workers.recordings import split_recordings
from toolchain.quantize.workers.selection import WEIGHTED
from toolchain.records.contract import Contract, takes_recordings
from toolchain.records.explanation import LayerError

SAMPLES = 6
SIMPLE = ("Relu", "Clip", "LeakyRelu", "PRelu", "HardSwish", "Sigmoid", "Tanh")
ACTIVATIONS = {("Sigmoid", "Mul"), ("HardSigmoid", "Mul"), *((each,) for each in SIMPLE)}  # a tensor's readers


def rows_to_compare(calibration: Path, contract: Contract, *, model: Path) -> Feed:
    """Picks the first few samples. Of recordings, it picks as much work from all over them."""
    if takes_recordings(contract.inputs):
        recordings = split_recordings(calibration, contract, seed=0, model=model)
        if recordings:
            return recordings.choosing(SAMPLES)
    feed = Feed(calibration, contract)
    return feed.only(sorted(feed.rows)[:SAMPLES])


def layer_errors(floats: Path, int8: Path, feed: Feed, *, rescaled: bool, tail: Path | None = None) -> list[LayerError]:
    """Returns the error that has built up by each multiplying layer, as a share of its output.

    Where equalisation or learning has `rescaled` channels on purpose, each one's gain and offset do not count.
    The error of a model with state includes what has built up in that, for which it may need its `tail`.
    """
    float_model = with_shapes(read_model(floats))
    if feed.contract.state_outputs:  # as the quantizer has
        float_model = unrolled(float_model)
    int8_model = with_shapes(read_model(int8))
    exact = Index(float_model.graph)
    rounded = Index(int8_model.graph)

    def is_in_both(tensor: str) -> bool:
        return exact.is_float(tensor) and rounded.is_float(tensor) and tensor in rounded.producer

    layers = [node for node in float_model.graph.node if node.op_type in WEIGHTED and is_in_both(node.output[0])]
    if not layers:
        return []
    measured_at = {node.name: _activated(node.output[0], exact, rounded) for node in layers}
    sums: dict[str, Array] = dict.fromkeys(measured_at.values(), np.zeros(()))
    tensors = list(sums)
    float_runs = activations(float_model, tensors, feed)
    int8_runs = activations(int8_model, tensors, _with_own_state(int8, tail, feed))
    for theirs, ours in tracked(zip(float_runs, int8_runs, strict=True), "comparing layers", len(feed)):
        for name in tensors:
            sums[name] = sums[name] + _products(theirs[name], ours[name])

    def is_dequantized(tensor: str) -> bool:
        return tensor in rounded.producer and rounded.producer[tensor].op_type == "DequantizeLinear"

    fed_int8 = {node.name for node in int8_model.graph.node if all(map(is_dequantized, node.input[:2]))}
    return [
        LayerError(name=name, error=_error(sums[tensor], rescaled), int8=name in fed_int8)
        for name, tensor in measured_at.items()
    ]


def _with_own_state(model: Path, tail: Path | None, feed: Feed) -> Iterator[Tensors]:
    """Yields each row with the state that this model has there. Each run of rows begins with the stored one."""
    carrier = carrier_for(feed.contract.inputs, tail)
    if not carrier.has_state:
        yield from feed
        return
    session = Session(model)
    starts = feed.starts()
    for number, row in enumerate(feed):
        if number in starts:
            carrier.resume(row)
        yield row | carrier.values
        carrier.step(session, row)


def _activated(tensor: str, exact: Index, rounded: Index) -> str:
    """Returns the output of a layer's activation, or the layer's own if it has none.

    Before the activation, ranges clip on purpose what it would flatten anyway.
    """
    readers = exact.consumers[tensor]
    if tuple(node.op_type for node in readers) not in ACTIVATIONS:
        return tensor
    activated = str(readers[-1].output[0])
    return activated if rounded.is_float(activated) else tensor


def _products(theirs: Array, ours: Array) -> Array:
    """Returns for each channel the Gram matrix of three rows: the float values, the int8 values, and ones."""
    channels = theirs.shape[1] if theirs.ndim == 4 else 1
    rows = np.stack([theirs, ours, np.ones_like(theirs)]).reshape(3, channels, -1).astype(np.float64)
    rows = np.nan_to_num(rows, posinf=0, neginf=0).transpose(1, 0, 2)
    return np.asarray(rows @ rows.transpose(0, 2, 1))


def _error(sums: Array, rescaled: bool) -> float:
    """Returns the relative error from each channel's Gram matrix, after the best gain and offset if `rescaled`."""
    signal = sums[:, 0, 0]
    if rescaled:
        shared = sums[:, 1:, :1]
        fitted = np.linalg.pinv(sums[:, 1:, 1:]) @ shared
        error = signal - (fitted * shared).sum((1, 2))
    else:
        error = signal - 2 * sums[:, 0, 1] + sums[:, 1, 1]
    return round(float(np.sqrt(max(error.sum(), 0) / (signal.sum() or 1))), 4)
