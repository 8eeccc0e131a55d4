"""Makes one static, checked ONNX file of a source that is, or was converted to, ONNX."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnxslim
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import ModelProto

from toolchain.contract import nhwc
from toolchain.engine.files import read_json, write_json
from toolchain.engine.worker import gist
from toolchain.errors import BuildError
from toolchain.graphs.cost import float_mac_share, macs_of
from toolchain.graphs.index import Index, dtype_of, opset_of, replace_all, set_shape, shape_of, with_shapes
from toolchain.graphs.layout import TO_NCHW, transpose_input
from toolchain.graphs.runtime import Session
from toolchain.sources import cutting, probe
from toolchain.sources.boundaries import Affine, open_byte_ends, to_float32
from toolchain.sources.focus import fold_focus
from toolchain.sources.naming import tidy_names
from toolchain.sources.opsets import IR_VERSION, to_supported_opset
from toolchain.sources.probe import Probe
from toolchain.sources.shapes import Shapes
from toolchain.sources.strides import shorten_strides
from toolchain.sources.weights import unshare_weights

MAX_BYTES = 2**31 - 1  # protobuf's own limit
INTEGER_OPERATORS = ("QLinear", "QGemm", "ConvInteger", "MatMulInteger", "DynamicQuantize")


def import_model(
    out: Path,
    model: Mapping[str, Path],
    main: str,
    shapes: dict[str, Any],
    outputs: list[str],
    cut: list[str],
) -> str:
    """Writes model.onnx, signature.json, and tail.onnx if there is a cut.

    A converter's probe.npz and hints.json are among the files of `model`.
    """
    sizes = Shapes(**shapes)
    hints = read_json(model["hints.json"]) if "hints.json" in model else {}
    source = _load(model, main)
    declared = _close_shapes(source, sizes) | hints.get("declared", {})
    if outputs:
        cutting.set_outputs(source, cutting.find_tensors(source, outputs, "outputs"))
    expected = Probe.read(model["probe.npz"]) if "probe.npz" in model else _probe(source, main)
    finals = [value.name for value in source.graph.output]
    if not expected.outputs.keys() >= set(finals):  # `outputs` chose inner tensors, which only ONNX can give
        expected = _probe(source, main)
    quantized = any(node.op_type == "DequantizeLinear" for node in source.graph.node)

    was_half = to_float32(source.graph)
    source = to_supported_opset(source)
    byte_inputs, byte_outputs = open_byte_ends(source.graph)
    seam = cutting.past_quantization(source, cutting.find_tensors(source, cut or hints.get("cut", []), "cut"))
    cutting.set_outputs(source, list(dict.fromkeys([*finals, *seam])))
    channels_last = [value.name for value in source.graph.input if sizes.layout_of(shape_of(value)) == "nhwc"]
    for name in channels_last:
        transpose_input(source.graph, name, to=TO_NCHW)
    source = _tidied(source)
    head, tail = cutting.split(source, seam, finals) if seam else (source, None)

    feed = {name: _real(value, byte_inputs.get(name)) for name, value in expected.inputs.items()}
    found = Session(head, optimize=False)(feed | {name: feed[name].transpose(TO_NCHW) for name in channels_last})
    if hints.get("cut") and not cut:  # runtimes suppress an SSD's boxes differently, so compare before that
        found = {name: found[tensor] for name, tensor in zip(hints["cut"], seam, strict=True)}
    elif tail:
        found = Session(tail)(found)
    wanted = {name: _real(value, byte_outputs.get(name)) for name, value in expected.outputs.items()}
    tolerance = probe.HALF_TOLERANCE if was_half else probe.FLOAT_TOLERANCE
    error = Probe(feed, wanted).check(
        found,
        probe.QUANTIZED_TOLERANCE if quantized else tolerance,
        {name: affine.scale for name, affine in byte_outputs.items()},
    )

    onnx.checker.check_model(head)
    (out / "model.onnx").write_bytes(head.SerializeToString())
    if tail:
        (out / "tail.onnx").write_bytes(tail.SerializeToString())
    signature: dict[str, Any] = _signature(head, declared, channels_last) | {
        "quantized": quantized,
        "float_mac_share": float_mac_share(head) if quantized else 1,
        "preprocessing": _byte_preprocessing(byte_inputs, expected) | hints.get("preprocessing", {}),
        "task": hints.get("task"),
    }
    if tail:
        signature["host_outputs"] = finals
    write_json(out / "signature.json", signature)
    size = f"{len(head.graph.node)} nodes, {signature['macs'] / 1e6:,.0f} M multiply-adds"
    return f"{size}, within {error:.0e} of the source"


def _load(files: Mapping[str, Path], main: str) -> ModelProto:
    if sum(path.stat().st_size for path in files.values()) > MAX_BYTES:
        raise BuildError(f"{main} is larger than 2 GB, the limit for a model.", "Use a smaller one.")
    try:
        model = onnx.load_model_from_string(files[main].read_bytes())
    except DecodeError:
        raise BuildError(f"{main} is a damaged ONNX file.", "Download or export it again.") from None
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
    constants = {tensor.name for tensor in graph.initializer}
    replace_all(graph.input, [value for value in graph.input if value.name not in constants])
    model.ir_version = max(model.ir_version, 4)  # before 4, constants had to be listed as inputs
    return onnx.inliner.inline_local_functions(model) if model.functions else model


def _close_shapes(model: ModelProto, sizes: Shapes) -> dict[str, Any]:
    """Gives the shapes as they were declared."""
    sizes.check_names(value.name for value in model.graph.input)
    declared = {}
    for value in model.graph.input:
        declared[value.name] = shape_of(value) if value.type.tensor_type.HasField("shape") else None
        set_shape(value, sizes.close(value.name, declared[value.name]))
    # What the exporter noted may hold for another size.
    del model.graph.value_info[:]
    for value in model.graph.output:
        set_shape(value, [None] * len(shape_of(value)))
        if not shape_of(value):
            value.type.tensor_type.ClearField("shape")
    return declared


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
            f"onnxruntime cannot run {title}: {gist(error)}",
            "Check `size` and `shapes`, or export the model with standard operators at opset 13 to 19.",
        ) from None


def _tidied(model: ModelProto) -> ModelProto:
    """Constants folded, shapes known, every node named, and nothing that says where it was made."""
    model = with_shapes(onnxslim.slim(model, skip_fusion_patterns=["FusionGelu"]))
    fold_focus(model.graph)
    shorten_strides(model.graph)
    tidy_names(model.graph)
    unshare_weights(model.graph)
    for part in (
        *model.graph.node,
        *model.graph.value_info,
        *model.graph.input,
        *model.graph.output,
        model.graph,
    ):
        part.ClearField("doc_string")
        part.ClearField("metadata_props")
    bare = onnx.helper.make_model(model.graph, ir_version=IR_VERSION, opset_imports=model.opset_import)
    bare.graph.name = "model"
    return to_supported_opset(bare)


def _real(value: Any, affine: Affine | None) -> Any:
    if affine:
        return ((value.astype(np.float32) - affine.zero_point) * affine.scale).astype(np.float32)
    return value.astype(np.float32) if value.dtype.kind == "f" else value


def _byte_preprocessing(inputs: Mapping[str, Affine], expected: Probe) -> dict[str, Any]:
    """A model that took bytes took pixels, so its input scale is its preprocessing."""
    for name, affine in inputs.items():
        zero_pixel = affine.zero_point - np.iinfo(expected.inputs[name].dtype).min
        return {"scale": affine.scale, "mean": zero_pixel * affine.scale, "std": 1.0}
    return {}


def _signature(model: ModelProto, declared: Mapping[str, Any], channels_last: list[str]) -> dict[str, Any]:
    index = Index(model.graph)
    inputs: list[dict[str, Any]]
    inputs, outputs = (
        [{"name": value.name, "shape": shape_of(value), "dtype": dtype_of(value)} for value in side]
        for side in (model.graph.input, model.graph.output)
    )
    for each, value in zip(inputs, model.graph.input, strict=True):
        moved, shape = value.name in channels_last, [size or 1 for size in shape_of(value)]
        each |= {"channels_last": moved, "source_shape": nhwc(shape) if moved else shape}
        each["declared"] = declared.get(value.name)
    operators = sorted(node.op_type for node in model.graph.node)
    return {
        "inputs": inputs,
        "outputs": outputs,
        "operators": {op: operators.count(op) for op in dict.fromkeys(operators)},
        "parameters": sum(int(np.prod(tensor.dims)) for tensor in model.graph.initializer),
        "macs": sum(macs_of(node, index) for node in model.graph.node),
    }
