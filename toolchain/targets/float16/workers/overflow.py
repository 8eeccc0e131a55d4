"""Scales values down by the calibration samples, and checks the result on all samples."""

import shutil
from dataclasses import replace
from itertools import chain
from pathlib import Path

from onnx import GraphProto, NodeProto

from toolchain.data.workers.feed import Feed
from toolchain.engine.worker import tracked
from toolchain.errors import abbreviate
from toolchain.onnx_graph.cost import MULTIPLYING
from toolchain.onnx_graph.files import read_model, write_parts
from toolchain.onnx_graph.index import Index, copy_of, with_shapes
from toolchain.onnx_graph.peaks import FLOAT16_MAX, Peaks, measure_peaks
from toolchain.onnx_graph.rewrites.downscaling import has_squares, scale_down_operands, scale_down_squares
from toolchain.onnx_graph.static import rounds_activations
from toolchain.quantize.workers.exporting import Exportable
from toolchain.quantize.workers.saving import save
from toolchain.quantize.workers.selection import int8_nodes
from toolchain.quantize.workers.storing import read_candidate
from toolchain.quantize.workers.unpacking import ROUNDING
from toolchain.records.files import ENCODINGS, MODEL, ModelFiles
from toolchain.records.objections import Objections
from toolchain.targets.float16.requests import CheckOverflow, Float16Layers, Rescale
from toolchain.targets.float16.workers.samples import samples_to_choose_by

RECURRENT = ("RNN", "GRU", "LSTM")


def rescale(out: Path, request: Rescale) -> str:
    """Scales down the float graph's large values.

    In a quantized model, the nodes that this adds stay in float like those they serve.
    """
    running = with_shapes(read_model(request.model.onnx))
    nodes = _nodes_in(running.graph, request.model, Float16Layers(request.scope))
    samples = samples_to_choose_by(request.calibration, request.model.contract)
    quantized = read_candidate(request.model) if ENCODINGS in request.model else None
    original = quantized.floats if quantized else running

    model = copy_of(original)
    if request.scope == "operands":
        model = scale_down_operands(model, measure_peaks(running, nodes, samples))
    elif has_squares(model):
        model = scale_down_squares(model, nodes, measure_peaks(running, nodes, samples))
    if model == original:
        shutil.copyfile(request.model.onnx, out / MODEL)
        return "nothing needs scaling down for float16"
    if quantized:
        in_float = {node.name for node in model.graph.node} - quantized.encodings.integer_nodes
        edited = replace(quantized, floats=with_shapes(model)).with_float_nodes(in_float)
        save(out, edited, request.model.contract)
    else:
        write_parts(out, model, None)
    return "some values are scaled down to fit float16"


def check_overflow(out: Path, request: CheckOverflow) -> str:
    """Runs every sample, and objects to the nodes whose values are too large for float16."""
    model = with_shapes(read_model(request.model.onnx))
    nodes = _nodes_in(model.graph, request.model, request.layers)
    feeds = [Feed(path, request.model.contract) for path in (request.calibration, request.validation) if path]
    count = sum(map(len, feeds))
    peaks = measure_peaks(model, nodes, tracked(chain(*feeds), "looking for overflow", count))

    reached = {f"{node.name} ({node.op_type})": _peak_of(node, request.layers, peaks) for node in nodes}
    highest = max(reached.values(), default=0.0)
    reasons = []
    if beyond := [name for name, peak in reached.items() if peak > FLOAT16_MAX]:
        reasons.append(
            f"Values reach {highest:.3g} in {abbreviate(beyond)}, where float16 overflows above {FLOAT16_MAX:,.0f}.\n"
            "Choose another `precision`, or `cut` the model before the first of them. If only validation samples are "
            "so extreme, give `calibration` some like them."
        )
    Objections(reasons).save(out)
    return f"values in float16 reach {highest:,.0f} on {count:,} samples"


def _nodes_in(graph: GraphProto, files: ModelFiles, layers: Float16Layers) -> list[NodeProto]:
    """Returns the nodes that `layers` describes."""
    if layers.scope == "operands":
        names = {node.name for node in graph.node if node.op_type in (*MULTIPLYING, *RECURRENT)}
    else:
        names = {node.name for node in graph.node if node.op_type not in ROUNDING}
    if layers.scope == "unquantized" and rounds_activations(graph):
        names -= Exportable.read(files).encodings.integer_nodes
    elif layers.scope == "unquantized":  # the compiler will quantize it
        names -= int8_nodes(graph, Index(graph), set())
    names = names.union(layers.also).difference(layers.but)
    return [node for node in graph.node if node.name in names]


def _peak_of(node: NodeProto, layers: Float16Layers, peaks: Peaks) -> float:
    """Returns the largest magnitude that a node holds in float16."""
    if layers.scope != "operands":
        return peaks.of_node(node)
    if node.op_type in RECURRENT:
        return peaks.of_operands(node)
    return max(peaks.tensors.get(name, 0.0) for name in node.input[:2])  # a bias is added in float32
