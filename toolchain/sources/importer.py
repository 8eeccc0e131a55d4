"""Makes one static, checked ONNX file of a source that is, or was converted to, ONNX."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto

from toolchain.contract import nhwc
from toolchain.engine.files import read_json, write_json
from toolchain.errors import BuildError, some
from toolchain.graphs.cost import float_mac_share, macs_of
from toolchain.graphs.index import Index, copy_of, dtype_of, shape_of
from toolchain.graphs.rewrites.canonical import canonical
from toolchain.graphs.runtime import Session, Tensors
from toolchain.graphs.static import decided_by_data, rounds_activations, unsettled_outputs
from toolchain.sources import cutting, ultralytics
from toolchain.sources.boundaries import Affine
from toolchain.sources.comparison import Comparison
from toolchain.sources.loading import load
from toolchain.sources.opsets import IR_VERSION, to_supported_opset
from toolchain.sources.shapes import Shapes
from toolchain.sources.weights import unshare_weights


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
    hints = read_json(model["hints.json"]) if "hints.json" in model else {}
    source = load(model, main, Shapes(**shapes), outputs)
    finals, feed = [value.name for value in source.model.graph.output], source.probe.inputs
    whole, seam = _tidied_for_cutting(source.model, cut or hints.get("cut", []), feed)
    head, tail = cutting.split(whole, seam, finals) if seam else cutting.split_where_data_decides(whole)

    if hints.get("cut") and not cut:  # runtimes suppress an SSD's boxes differently, so compare before that
        found = Session(head, optimize=False)(feed)
        found = {name: found[tensor] for name, tensor in zip(hints["cut"], seam, strict=True)}
        error = source.probe.check(found, source.tolerance, source.steps)
    else:
        error = Comparison(source, head, tail, optimize=False).check(source.probe)

    onnx.checker.check_model(head)
    (out / "model.onnx").write_bytes(head.SerializeToString())
    if tail:
        (out / "tail.onnx").write_bytes(tail.SerializeToString())
    quantized = rounds_activations(head.graph)
    signature: dict[str, Any] = _signature(head, {**source.declared, **hints.get("declared", {})}, source.channels_last)
    signature |= {
        "quantized": quantized,
        "float_mac_share": float_mac_share(head) if quantized else 1,
        "preprocessing": _byte_preprocessing(source.pixels) | hints.get("preprocessing", {}),
        "task": hints.get("task"),
    }
    if not outputs and (classes := ultralytics.leading_classes(source.model)):
        signature["classes"] = classes
    if tail:
        signature["host_outputs"] = finals
    if unsettled := unsettled_outputs(whole.graph):
        signature["unsettled_outputs"] = {name: f"{node.name!r} ({node.op_type})" for name, node in unsettled.items()}
    write_json(out / "signature.json", signature)
    size = f"{len(head.graph.node)} nodes, {signature['macs'] / 1e6:,.0f} M multiply-adds"
    moved = some(dict.fromkeys(node.op_type for node in decided_by_data(whole.graph))) if tail and not seam else ""
    return f"{size}, within {error:.0e} of the source" + (f"; on the host from {moved} on" if moved else "")


def _tidied_for_cutting(source: ModelProto, cut: list[str], feed: Tensors) -> tuple[ModelProto, list[str]]:
    """`cut` has the source's names, or else the canonical graph's, which later steps give in their advice."""
    whole = copy_of(source)
    try:
        seam = cutting.past_quantization(whole, cutting.find_tensors(whole, cut, "cut"))
    except BuildError:
        whole = _tidied(whole, feed)
        with suppress(BuildError):
            return whole, cutting.past_quantization(whole, cutting.find_tensors(whole, cut, "cut"))
        raise
    cutting.set_outputs(whole, list(dict.fromkeys([*(value.name for value in whole.graph.output), *seam])))
    return _tidied(whole, feed), seam


def _tidied(model: ModelProto, feed: Tensors) -> ModelProto:
    """The canonical graph, with every node named, and nothing that says where it was made."""
    graph = model.graph
    for part in (*graph.node, *graph.input, *graph.output, graph):
        part.ClearField("doc_string")
        part.ClearField("metadata_props")
    graph = (model := canonical(model, feed)).graph
    unshare_weights(graph)
    graph.ClearField("doc_string")
    bare = onnx.helper.make_model(graph, ir_version=IR_VERSION, opset_imports=model.opset_import)
    bare.graph.name = "model"
    return to_supported_opset(bare)


def _byte_preprocessing(pixels: Affine | None) -> dict[str, float]:
    """A model that took bytes took pixels, so its input scale is its preprocessing."""
    return {"scale": pixels.scale, "mean": pixels.zero_point * pixels.scale, "std": 1.0} if pixels else {}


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
