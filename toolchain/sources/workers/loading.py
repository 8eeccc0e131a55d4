"""Reads a source that is, or was converted to, ONNX, and gives it the ends that every later step expects."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx import GraphProto, ModelProto

from toolchain.board.arrays import Tensors
from toolchain.errors import BuildError, summarise
from toolchain.onnx_graph.index import dtype_of, opset_of, replace_all, set_shape, shape_of
from toolchain.onnx_graph.layout import TO_NCHW, layout_read, transpose_input
from toolchain.onnx_graph.runtime import Session
from toolchain.records.source import Declared, Hints, Metadata
from toolchain.sources.external_data import as_text, load_bare
from toolchain.sources.metadata import metadata_from
from toolchain.sources.requests import Load
from toolchain.sources.shapes import Shapes
from toolchain.sources.workers import cutting, probe
from toolchain.sources.workers.bit_widths import keep_only_eight_bits
from toolchain.sources.workers.boundaries import Affine, open_byte_ends, to_float32
from toolchain.sources.workers.opsets import IR_VERSION, to_supported_opset
from toolchain.sources.workers.probe import Probe

MAX_BYTES = 2**31 - 1  # protobuf's own limit
INTEGER_OPERATORS = ("QLinear", "QGemm", "ConvInteger", "MatMulInteger", "DynamicQuantize")


@dataclass(frozen=True)
class Loaded:
    """A source with fixed inputs, float32 at both ends and images as NCHW, and otherwise as it was written."""

    model: ModelProto
    probe: Probe  # what the source itself computes, in the terms of `model`
    tolerance: float
    declared: Mapping[str, Declared | None]  # each input's shape, before it was closed
    channels_last: list[str]
    pixels: Affine | None  # how it read its bytes, counted from 0, if it took any
    steps: Mapping[str, float]  # the scales of outputs that were integers
    metadata: Metadata | None


def load(request: Load) -> Loaded:
    files = request.model
    main = request.main
    outputs = request.outputs
    model = _read(files, main)
    notes = {as_text(each.key): as_text(each.value) for each in model.metadata_props}
    metadata = (Hints.find(files) or Hints()).metadata or metadata_from(notes)
    declared, channels_last = _close_inputs(model, request.shapes, metadata or Metadata())
    if outputs:
        cutting.set_outputs(model, cutting.find_tensors(model, outputs, "outputs"))
    expected = Probe.read(files["probe.npz"]) if "probe.npz" in files else None
    # `outputs` may have chosen inner tensors, which only ONNX can give.
    if expected is None or any(value.name not in expected.outputs for value in model.graph.output):
        expected = _probe(model, main)

    tolerance = probe.HALF_TOLERANCE if to_float32(model.graph) else probe.FLOAT_TOLERANCE
    if any(node.op_type == "DequantizeLinear" for node in model.graph.node):
        tolerance = probe.QUANTIZED_TOLERANCE
    keep_only_eight_bits(model)
    model = to_supported_opset(model)
    byte_inputs, byte_outputs = open_byte_ends(model.graph)
    feed = _real(expected.inputs, byte_inputs)
    for name in channels_last:
        transpose_input(model.graph, name, to=TO_NCHW)
        feed[name] = feed[name].transpose(TO_NCHW)
    pixels = (
        replace(affine, zero_point=affine.zero_point - np.iinfo(expected.inputs[name].dtype).min)
        for name, affine in byte_inputs.items()
    )
    steps = {name: affine.scale for name, affine in byte_outputs.items()}
    answers = Probe(feed, _real(expected.outputs, byte_outputs))
    return Loaded(model, answers, tolerance, declared, channels_last, next(pixels, None), steps, metadata)


def _read(files: Mapping[str, Path], main: str) -> ModelProto:
    if sum(path.stat().st_size for path in files.values()) > MAX_BYTES:
        raise BuildError(f"{main} is larger than 2 GB, the limit for a model.", "Use a smaller one.")
    model = load_bare(files[main], main)
    graph = model.graph
    # onnx would look for external data by name. Ours may be in the store, under its digest.
    for tensor in (*graph.initializer, *(each.t for node in graph.node for each in node.attribute)):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            where = {entry.key: entry.value for entry in tensor.external_data}
            with files[str(PurePosixPath(where["location"]))].open("rb") as file:
                file.seek(int(where.get("offset", 0)))
                tensor.raw_data = file.read(int(where.get("length", -1)))
            if len(tensor.raw_data) < int(where.get("length", 1)):
                raise BuildError(f"{where['location']}, with the weights of {main}, is cut short.", "Copy it again.")
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
    for node in graph.node:
        if node.op_type.startswith(INTEGER_OPERATORS):
            raise BuildError(
                f"{main} is quantized with integer operators: the node {node.name!r} is a {node.op_type}.",
                "Name the float model, or one quantized in QDQ form.",
            )
    _mend_batch_norms(graph)
    constants = {tensor.name for tensor in graph.initializer}
    replace_all(graph.input, [value for value in graph.input if value.name not in constants])
    model.ir_version = max(model.ir_version, 4)  # before 4, constants had to be listed as inputs
    return onnx.inliner.inline_local_functions(model) if model.functions else model


def _mend_batch_norms(graph: GraphProto) -> None:
    """Removes MXNet's `spatial = 0`, which asks for a scale for each value although there is one for each channel."""
    ranks = {tensor.name: len(tensor.dims) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "BatchNormalization" and ranks.get(node.input[1]) == 1:
            replace_all(node.attribute, [each for each in node.attribute if each.name != "spatial"])


def _close_inputs(model: ModelProto, sizes: Shapes, noted: Metadata) -> tuple[dict[str, Declared | None], list[str]]:
    """Gives the shapes as they were declared, and the inputs that are NHWC."""
    if noted.size and (sizes.size is None or sizes.tentative):
        sizes = replace(sizes, size=(noted.size[0], noted.size[1]), tentative=True)
    elif noted.stride and any(side % noted.stride for side in sizes.size or ()):
        cure = f"Make both sides multiples of {noted.stride}."
        raise BuildError("`size` in models.toml does not fit the model's strides.", cure)
    sizes.check_names(value.name for value in model.graph.input)
    declared: dict[str, Declared | None] = {}
    channels_last = []
    for value in model.graph.input:
        own = replace(sizes, layout=sizes.layout or layout_read(model.graph, value.name))
        declared[value.name] = shape_of(value) if value.type.tensor_type.HasField("shape") else None
        set_shape(value, own.close(value.name, declared[value.name]))
        if own.settled_layout(value.name, shape_of(value)) == "nhwc":
            channels_last.append(value.name)
    # What the exporter noted may hold for another size.
    del model.graph.value_info[:]
    for value in model.graph.output:
        set_shape(value, [None] * len(shape_of(value)))
        if not shape_of(value):
            value.type.tensor_type.ClearField("shape")
    return declared, channels_last


def _probe(model: ModelProto, title: str) -> Probe:
    inputs = probe.probe_inputs(
        (each.name, [size or 1 for size in shape_of(each)], dtype_of(each)) for each in model.graph.input
    )
    runnable = model if opset_of(model) >= 7 else to_supported_opset(model)  # onnxruntime starts at 7
    runnable.ir_version = min(runnable.ir_version, IR_VERSION + 1)
    try:
        return Probe(inputs, Session(runnable, optimize=False)(inputs))
    except Exception as error:  # onnxruntime's errors share no base class
        raise BuildError(
            f"onnxruntime cannot run {title}: {summarise(error)}",
            "Check `size` and `shapes`, or export the model with standard operators at opset 13 to 19.",
        ) from None


def _real(tensors: Tensors, affines: Mapping[str, Affine]) -> Tensors:
    def real(value: Any, affine: Affine | None) -> Any:
        if affine:
            return ((value.astype(np.float32) - affine.zero_point) * affine.scale).astype(np.float32)
        return value.astype(np.float32) if value.dtype.kind == "f" else value

    return {name: real(value, affines.get(name)) for name, value in tensors.items()}
