"""Ships the model, with the input layout that its source had."""

from pathlib import Path

import onnx
import onnxruntime
from onnx import ModelProto

from toolchain.errors import BuildError
from toolchain.onnx_graph.cost import float_mac_share
from toolchain.onnx_graph.files import read_model
from toolchain.onnx_graph.index import opset_of, replace_all
from toolchain.onnx_graph.layout import TO_NHWC, transpose_input
from toolchain.onnx_graph.static import rounds_activations
from toolchain.onnx_graph.unsigned import prevent_saturation
from toolchain.records.artifact import Artifact, Software
from toolchain.targets.float16.workers.samples import samples_to_choose_by
from toolchain.targets.onnx.requests import Export
from toolchain.targets.onnx.workers.float16 import in_float16, nodes_needing_float32
from toolchain.targets.workers.artifact import input_specs, output_specs, ship_tail


def export(out: Path, request: Export) -> str:
    contract = request.model.contract
    model = read_model(request.model.onnx)
    share = float_mac_share(model)

    float32_nodes = []
    if request.form == "float16":
        if rounds_activations(model.graph):
            raise BuildError(
                f"models.toml: {request.name} is already quantized, so it has no float16 form.", "Remove `precision`."
            )
        float32_nodes = nodes_needing_float32(model, samples_to_choose_by(request.calibration, contract))
        model = in_float16(model, float32_nodes)
    prevent_saturation(model.graph)
    for each in contract.inputs:
        if each.channels_last:
            transpose_input(model.graph, each.name, to=TO_NHWC)

    shipped = _as_qoperator(model) if request.form == "qoperator" else model
    file = out / "dist" / f"{request.name}.onnx"
    file.parent.mkdir()
    file.write_bytes(shipped.SerializeToString())

    needs = {"opset": opset_of(model), "format": request.form, "session_config": {}}
    precision = "int8"
    if share == 1:  # every multiply-add is in float
        precision = {"float": "float32", "float16": "float16"}.get(request.form, "int8")
    Artifact(
        file=file.name,
        precision=precision,
        runtime=Software(name="onnxruntime", version=onnxruntime.__version__, extra=needs),
        float_mac_share=share,
        compilation={Export.FLOAT32_NODES: float32_nodes} if float32_nodes else None,
        inputs=input_specs(contract, source_layout=True),
        outputs=output_specs(contract),
        host_tail=ship_tail(file.parent, request.name, request.model.tail),
        setup="Install onnxruntime with pip.",
    ).save(out)

    summary = f"{request.form}, {file.stat().st_size / 1e6:.1f} MB"
    if float32_nodes:
        summary += f"; {len(float32_nodes)} nodes with large values stay in float32"
    return summary


def _as_qoperator(model: ModelProto) -> ModelProto:
    """Returns the model with integer operators in place of its Q/DQ pairs.

    onnxruntime fuses them on loading, at a level that does nothing for a particular CPU.
    """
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
