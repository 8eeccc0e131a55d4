"""Finds the nodes of a canonical graph that compute a spectrogram, by their operators and weights and not by names.

Sound spans a range that no int8 grid holds. Its powers span twice that, which float16 does not hold either.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from onnx import GraphProto, NodeProto

from toolchain.board.arrays import Array
from toolchain.onnx_graph.cost import LAYERS
from toolchain.onnx_graph.index import Index, attribute, downstream

TRANSFORMS = ("STFT", "DFT")
MOVING = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Identity", "Slice", "Split", "Gather", "Concat")
ADDING = ("Add", "ReduceSum")
ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Neg", "Reciprocal", "Abs", "Pow", "Sqrt", "Log", "Exp")
BOUNDING = ("Clip", "Max", "Min", "Relu")
REDUCING = ("ReduceMax", "ReduceMin", "ReduceMean", "ReduceSum", "ReduceL2", "ReduceSumSquare")
FOLLOWING = (*MOVING, *ARITHMETIC, *BOUNDING, *REDUCING, "Pad")  # what may be done to a spectrum before any layer

SHORTEST_WAVE = 16  # values in a row of a basis. In a shorter one, chance would put the energy at one frequency
FEWEST_FREQUENCIES = 8
PEAK_REACH = 2  # bins to each side, over which a window spreads one frequency
PEAK_ENERGY = 0.85  # of a wave's, within that reach. With no window, a frequency between two bins has 0.91
MOST_STRAYS = 0.1  # of a basis's rows, that need not be waves
MOST_FILLED = 1 / 3  # of a filter bank's weights, that are not zero
GLIMPSE = 16  # rows, which show cheaply that a large layer is no basis


class Waves(NamedTuple):
    """How much some rows of weights look like a Fourier basis."""

    share: float  # of the rows, that have nearly all their energy at one frequency
    frequencies: int  # that those rows have among them


def spectrogram_nodes(graph: GraphProto, index: Index) -> list[NodeProto]:
    """Returns each Fourier transform, with the nodes that prepare its sound and those that finish its spectrum."""
    transforms = _transforms(graph, index)
    if not transforms:
        return []
    learned = _behind_learned_layers(graph, index, transforms)
    before = index.upstream((node.output[0] for node in transforms), stop=learned) - learned
    return _with_followers(graph, index, transforms, before=before)


def leading_spectrogram(graph: GraphProto) -> list[NodeProto]:
    """Returns the nodes that make a spectrogram of the graph's inputs, before any learned layer."""
    index = Index(graph)
    transforms = _transforms(graph, index)
    if not transforms:
        return []
    learned = _behind_learned_layers(graph, index, transforms)
    leading = [node for node in transforms if node.output[0] not in learned]
    return _with_followers(graph, index, leading, before=index.upstream(node.output[0] for node in leading))


def is_fourier_basis(rows: Array) -> bool:
    """Says whether each row is a wave under some window, and whether the rows have many frequencies."""
    glimpse = rows[:: max(1, len(rows) // GLIMPSE)]
    if _waves_among(glimpse).share < 0.5:
        return False
    waves = _waves_among(rows)
    return waves.share >= 1 - MOST_STRAYS and waves.frequencies >= FEWEST_FREQUENCIES


def _waves_among(rows: Array) -> Waves:
    energies = np.square(rows, dtype=np.float64).sum(1)
    rows = rows[energies > 1e-6 * energies.max(initial=0)]  # the sine of the frequency 0 is no wave
    used = np.flatnonzero(np.abs(rows).max(0, initial=0))  # a short window is padded with zeros
    if not used.size or used[-1] - used[0] + 1 < SHORTEST_WAVE:
        return Waves(share=0, frequencies=0)
    powers = np.abs(np.fft.rfft(rows[:, used[0] : used[-1] + 1])) ** 2
    peaks = powers.argmax(1)
    near_peak = np.abs(np.arange(powers.shape[1]) - peaks[:, None]) <= PEAK_REACH
    is_wave = (powers * near_peak).sum(1) >= PEAK_ENERGY * powers.sum(1)
    return Waves(share=float(is_wave.mean()), frequencies=len(set(peaks[is_wave])))


def _transforms(graph: GraphProto, index: Index) -> list[NodeProto]:
    return [node for node in graph.node if _is_transform(node, index)]


def _is_transform(node: NodeProto, index: Index) -> bool:
    """Says whether a node is a Fourier transform. It reads weights only where the graph around them suggests one."""
    if node.op_type in ("Conv", "ConvTranspose"):
        shape = index.shape(node.input[1])
        long_axes = [size for size in shape[2:] if size != 1]
        is_likely = shape[1:2] == [1] and len(long_axes) == 1 and attribute(node, "group", 1) == 1
        is_likely = is_likely or (set(shape[2:]) == {1} and _becomes_a_power(node.output[0], index))
    elif node.op_type in ("Gemm", "MatMul"):
        is_likely = _becomes_a_power(node.output[0], index)
    else:
        return node.op_type in TRANSFORMS
    rows = _weights_by_row(node, index) if is_likely else None
    return rows is not None and is_fourier_basis(rows)


def _becomes_a_power(name: str, index: Index) -> bool:
    """Says whether the first thing done to a tensor's values is to square and add them, as parts of complex numbers."""
    for reader in _computing_readers(name, index):
        if reader.op_type in ("ReduceL2", "ReduceSumSquare"):
            return True
        squares = reader.op_type == "Pow" or (reader.op_type == "Mul" and reader.input[0] == reader.input[1])
        if squares and any(each.op_type in ADDING for each in _computing_readers(reader.output[0], index)):
            return True
    return False


def _computing_readers(name: str, index: Index) -> Iterator[NodeProto]:
    """Yields the nodes that compute with a tensor's values, however those were moved before."""
    for reader in index.consumers[name]:
        if reader.op_type in MOVING:
            for moved in reader.output:
                yield from _computing_readers(moved, index)
        else:
            yield reader


def _weights_by_row(layer: NodeProto, index: Index) -> Array | None:
    """Returns a layer's constant weights, with a row for each of the sums that it makes."""
    if layer.op_type == "MatMul" and (first := index.constant(layer.input[0])) is not None:
        return first.reshape(-1, first.shape[-1])
    weights = index.constant(layer.input[1])
    if weights is None or weights.ndim < 2:
        return None
    if layer.op_type == "MatMul" or (layer.op_type == "Gemm" and not attribute(layer, "transB")):
        return np.swapaxes(weights, -1, -2).reshape(-1, weights.shape[-2])
    return weights.reshape(len(weights), -1)


def _is_fixed_filter(node: NodeProto, index: Index) -> bool:
    """Says whether a layer is signal processing: a bank of mel filters, framing, a DCT, or one filter of one signal."""
    rows = _weights_by_row(node, index) if node.op_type in ("Conv", "Gemm", "MatMul") else None
    if rows is None or attribute(node, "group", 1) != 1:
        return False
    if node.op_type == "Conv" and index.shape(node.input[1])[:2] == [1, 1]:
        return True
    is_bank = rows.min() >= 0 and np.count_nonzero(rows) <= MOST_FILLED * rows.size
    return bool(is_bank) or is_fourier_basis(rows)


def _behind_learned_layers(graph: GraphProto, index: Index, transforms: Sequence[NodeProto]) -> set[str]:
    """Returns the tensors that have passed through a learned layer."""
    known = {node.output[0] for node in transforms}
    learned: set[str] = set()
    for node in graph.node:
        is_first = node.op_type in LAYERS and node.output[0] not in learned and node.output[0] not in known
        if is_first and not _is_fixed_filter(node, index):
            learned = downstream(graph, {*learned, *node.output})
    return learned


def _with_followers(
    graph: GraphProto, index: Index, transforms: Sequence[NodeProto], *, before: set[str]
) -> list[NodeProto]:
    """Returns the transforms and the nodes that write `before`, with those that compute from them alone."""
    spectra = {node.output[0] for node in transforms}
    for node in graph.node:
        read = {name for name in node.input if name and name not in index.constants}
        if read.isdisjoint(spectra) or not read <= spectra | before:
            continue
        if node.op_type in MOVING and not read.isdisjoint(index.outputs):  # the spectrogram is finished there
            continue
        if node.op_type in FOLLOWING or _is_fixed_filter(node, index):
            spectra.update(node.output)
    found = spectra | before
    return [node for node in graph.node if not found.isdisjoint(node.output)]
