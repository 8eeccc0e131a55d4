"""Ships the model, with the input layout that its source had."""

from pathlib import Path

import onnx
import onnxruntime
from onnx import ModelProto

from toolchain.contract import Contract
from toolchain.engine.files import write_json
from toolchain.graphs.cost import float_mac_share
from toolchain.graphs.index import opset_of, replace_all
from toolchain.graphs.layout import TO_NHWC, transpose_input
from toolchain.targets.interface import add_tail, describe_image, describe_outputs


def export(out: Path, model: Path, contract: Path, tail: Path | None, name: str, form: str) -> str:
    settled, loaded = Contract.read(contract), onnx.load_model_from_string(model.read_bytes())
    share = float_mac_share(loaded)
    for each in settled.inputs:
        if each.channels_last:
            transpose_input(loaded.graph, each.name, to=TO_NHWC)
    shipped = (_as_qoperator(loaded) if form == "qoperator" else loaded).SerializeToString()
    (out / "dist").mkdir()
    (out / "dist" / f"{name}.onnx").write_bytes(shipped)

    inputs = [
        {"name": each.name, "shape": each.source_shape, "dtype": each.dtype}
        | ({"layout": "NHWC" if each.channels_last else "NCHW"} if each.picture or each.channels_last else {})
        | describe_image(each, baked_in=False)
        for each in settled.inputs
    ]
    runtime = {
        "name": "onnxruntime",
        "version": onnxruntime.__version__,
        "opset": opset_of(loaded),
        "format": form,
        "session_config": {"session.x64quantprecision": "1"},
    }
    precision = "float32" if form == "float" and share == 1 else "int8"
    artifact = {"file": f"{name}.onnx", "precision": precision, "runtime": runtime, "float_mac_share": share}
    artifact |= {"inputs": inputs, "outputs": describe_outputs(settled), **add_tail(out / "dist", name, tail)}
    write_json(out / "artifact.json", artifact)
    return f"{form}, {len(shipped) / 1e6:.1f} MB"


def _as_qoperator(model: ModelProto) -> ModelProto:
    """onnxruntime fuses Q/DQ into integer operators on loading. This level does nothing for a particular CPU."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = "fused.onnx"
    options.add_session_config_entry("session.qdqisint8allowed", "1")
    onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    fused = onnx.load("fused.onnx")
    used = {"", *(node.domain for node in fused.graph.node)}
    replace_all(
        fused.opset_import,
        sorted((each for each in fused.opset_import if each.domain in used), key=lambda each: each.domain),
    )
    return fused
