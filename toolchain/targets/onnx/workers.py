"""Ships the model, with the input layout that its source had."""

from itertools import islice
from pathlib import Path

import onnx
import onnxruntime
from onnx import ModelProto
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from toolchain.data.workers.feed import Feed
from toolchain.errors import BuildError
from toolchain.onnx_graph.activations import FLOAT16_MAX, warn_of_float16_overflow
from toolchain.onnx_graph.cost import float_mac_share
from toolchain.onnx_graph.files import read_model
from toolchain.onnx_graph.index import opset_of, replace_all
from toolchain.onnx_graph.layout import TO_NHWC, transpose_input
from toolchain.onnx_graph.static import rounds_activations
from toolchain.records.artifact import Artifact, Software
from toolchain.targets.onnx.requests import Export
from toolchain.targets.workers.artifact import input_specs, output_specs, ship_tail

HARMLESS_WEIGHT = 64  # x86 without VNNI adds two products with uint8 in 16 bits
INSTALL = "Install onnxruntime with pip."
SATURATES = "In a program of your own, set the session option session.x64quantprecision to 1."
SLOW = "On x86 without VNNI, exact int8 may be slower than float. For such a CPU, build with weight_bits = 7."


def export(out: Path, request: Export) -> str:
    contract, model, form, dist = request.model.contract, read_model(request.model.onnx), request.form, out / "dist"
    share = float_mac_share(model)
    if request.samples:
        model = _in_float16(model, Feed(request.samples, contract), request.name)
    for each in contract.inputs:
        if each.channels_last:
            transpose_input(model.graph, each.name, to=TO_NHWC)
    shipped = (_as_qoperator(model) if form == "qoperator" else model).SerializeToString()
    dist.mkdir()
    (dist / f"{request.name}.onnx").write_bytes(shipped)

    saturates = _can_saturate(model)
    config = {"session.x64quantprecision": "1"} if saturates else {}
    needs = {"opset": opset_of(model), "format": form, "session_config": config}
    Artifact(
        file=f"{request.name}.onnx",
        precision={"float": "float32", "float16": "float16"}.get(form, "int8") if share == 1 else "int8",
        runtime=Software("onnxruntime", onnxruntime.__version__, needs),
        float_mac_share=share,
        inputs=input_specs(contract, source_layout=True),
        outputs=output_specs(contract),
        host_tail=ship_tail(dist, request.name, request.model.tail),
        setup=" ".join([INSTALL, *([SATURATES, SLOW] if saturates else [])]),
    ).save(out)
    return f"{form}, {len(shipped) / 1e6:.1f} MB" + f". {SLOW}" * saturates


def _in_float16(model: ModelProto, feed: Feed, name: str) -> ModelProto:
    """Its ends stay float32. A CPU computes most layers in float32 anyway, so an overflow would show only on a GPU."""
    if rounds_activations(model.graph):
        raise BuildError(f"models.toml: {name} is already quantized, so it has no float16 form.", "Remove `precision`.")
    warn_of_float16_overflow(model, islice(feed, 8), (node.name for node in model.graph.node))
    halved = OnnxModel(convert_float_to_float16(model, keep_io_types=True, max_finite_val=FLOAT16_MAX))
    halved.topological_sort(is_deterministic=True)
    converted: ModelProto = halved.model
    return converted


def _can_saturate(model: ModelProto) -> bool:
    signed = (onnx.numpy_helper.to_array(each) for each in model.graph.initializer if each.data_type == each.INT8)
    return any(each.ndim > 1 and abs(each.astype(int)).max(initial=0) > HARMLESS_WEIGHT for each in signed)


def _as_qoperator(model: ModelProto) -> ModelProto:
    """onnxruntime fuses Q/DQ into integer operators on loading. This level does nothing for a particular CPU."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = "fused.onnx"
    options.add_session_config_entry("session.qdqisint8allowed", "1")
    onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    fused = onnx.load("fused.onnx")
    used = {"", *(node.domain for node in fused.graph.node)}
    opsets = sorted((each for each in fused.opset_import if each.domain in used), key=lambda each: each.domain)
    replace_all(fused.opset_import, opsets)
    return fused
