"""Exports a quantized model for the converter: a float graph that TFLite can express, its scales, and a tail."""

from pathlib import Path

import numpy as np
from onnx import GraphProto, NodeProto

from toolchain.board.arrays import Array
from toolchain.engine.files import copy_files
from toolchain.errors import BuildError, abbreviate
from toolchain.onnx_graph.cost import MOST_ON_HOST, MULTIPLYING, mac_share
from toolchain.onnx_graph.files import read_model, write_parts
from toolchain.onnx_graph.index import Index, downstream, reads, with_shapes
from toolchain.onnx_graph.rewrites.editor import rewritten
from toolchain.onnx_graph.spectrograms import spectrogram_nodes
from toolchain.quantize.workers.exporting import Exportable
from toolchain.quantize.workers.grids import Grid
from toolchain.quantize.workers.layers import layers_of
from toolchain.quantize.workers.selection import is_fused
from toolchain.quantize.workers.unpacking import ROUNDING
from toolchain.records.files import NO_ONNX
from toolchain.records.score import Recovery
from toolchain.sources.workers.cutting import move_to_tail
from toolchain.targets.tflite.requests import LARGEST_WEIGHT, Lower, Scales
from toolchain.targets.tflite.workers.conversion.channels import pick_channels
from toolchain.targets.tflite.workers.conversion.original import keep_original, objection_to
from toolchain.targets.tflite.workers.conversion.support import is_supported


def lower(out: Path, request: Lower) -> str:
    """Writes the graph for the converter, or hands on a source that needs no conversion."""
    model = request.model
    contract = model.contract
    if original := request.original:
        objection = objection_to(original, contract, request.ends, has_onnx=NO_ONNX not in model, strict=request.strict)
        if objection is None:
            keep_original(out, original, contract)
            return "the source is full-integer TFLite, and is kept as it is"
        if why := model.why_no_onnx:
            raise BuildError(f"The source cannot go to this target as it is: {objection}.", why)

    quantized = Exportable.read(model)
    head = with_shapes(quantized.floats)
    tail = read_model(model.tail) if model.tail else None
    if for_host := _beyond_reach(head.graph):
        head, tail = move_to_tail(head, tail, for_host)
    head = rewritten(head, [pick_channels])

    _scales(head.graph, quantized).save(out)
    write_parts(out, head, tail, contract)
    copy_files(model.only(Recovery.FILE), out)
    moved = dict.fromkeys(node.op_type for node in for_host if node.op_type not in ROUNDING)
    summary = f"{len(head.graph.node)} nodes"
    if moved:
        summary += f"; moved to the host's tail: {abbreviate(moved, 6)}"
    return summary


def _scales(graph: GraphProto, quantized: Exportable) -> Scales:
    index = Index(graph)
    every_node = {node.name for node in graph.node}  # These files have no float layers.
    weights = {}
    for layer in layers_of(graph, index).values():
        name = layer.node.input[1]
        grid = quantized.constant_grids.get(name)
        values = index.constant(name)
        if grid and values is not None and _needs_telling(grid, values, layer.output_axis):
            weights[name] = grid.scale.ravel().tolist()
    return Scales(
        ranges=quantized.ranges,
        fused=[name for name in index.producer if is_fused(name, index, quantized.encodings.scheme, every_node)],
        weights=weights,
    )


def _needs_telling(grid: Grid, values: Array, output_axis: int | None) -> bool:
    """Says whether TFLite can have this grid, and would not find it: by itself it puts each channel's peak at 127."""
    if grid.zero_point.dtype != np.int8 or grid.zero_point.any() or grid.axis not in (None, output_axis):
        return False
    magnitudes = np.abs(grid.rounded(values).integers.astype(np.int16))
    if magnitudes.max() > LARGEST_WEIGHT:
        return False
    peaks = magnitudes.max(tuple(axis for axis in range(values.ndim) if axis != output_axis))
    return output_axis is None or not np.isin(peaks, (0, LARGEST_WEIGHT)).all()


def _refuse_spectrogram(graph: GraphProto, index: Index) -> None:
    """Refuses a Fourier transform that is still in the graph. It is never quantized, so it has no scales."""
    transform = next((node for node in spectrogram_nodes(graph, index) if node.op_type in MULTIPLYING), None)
    if transform is not None:
        raise BuildError(
            f"The node {transform.name!r} ({transform.op_type}) is part of a spectrogram, which int8 would lose.",
            'Remove `spectrogram = "model"` if it is set, so that the host computes it. Otherwise export the model '
            "without its spectrogram, or `cut` it before one that comes last.",
        )


def _beyond_reach(graph: GraphProto) -> list[NodeProto]:
    """Returns the nodes with no integer form, and all that follows them. Raises if the host cannot take them."""
    index = Index(graph)
    _refuse_spectrogram(graph, index)
    unsupported = [node for node in graph.node if not is_supported(node, index)]
    lost = downstream(graph, (name for node in unsupported for name in node.output))
    found = [node for node in graph.node if node.output[0] in lost]
    share = mac_share(found, graph)
    needs_an_input = any(each.name in reads(node) for node in found for each in graph.input)
    if share > MOST_ON_HOST or needs_an_input:
        first = found[0]
        raise BuildError(
            f"The node {first.name!r} ({first.op_type}) has no full-integer form in TFLite, "
            f"and {share:.0%} of the multiply-adds come after it.",
            "Replace that operator, or `cut` the model before it to run the rest on the host.",
        )
    return found
