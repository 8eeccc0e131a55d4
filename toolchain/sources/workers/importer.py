"""Makes one static, checked ONNX file of a source that is, or was converted to, ONNX."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import onnx
from onnx import ModelProto, ValueInfoProto

from toolchain.board.arrays import Tensors
from toolchain.errors import BuildError, abbreviate
from toolchain.onnx_graph.cost import float_mac_share, macs_of
from toolchain.onnx_graph.files import outputs_of, write_parts
from toolchain.onnx_graph.index import Index, copy_of, dtype_of, shape_of
from toolchain.onnx_graph.rewrites.canonical import canonical
from toolchain.onnx_graph.runtime import Session
from toolchain.onnx_graph.static import decided_by_data, rounds_activations, unsettled_outputs
from toolchain.records.contract import nhwc
from toolchain.records.source import Declared, Hints, Preprocessing, Signature, SourceInput
from toolchain.sources.metadata import leading_classes
from toolchain.sources.requests import Import
from toolchain.sources.workers import cutting
from toolchain.sources.workers.comparison import Comparison
from toolchain.sources.workers.loading import load
from toolchain.sources.workers.opsets import IR_VERSION, to_supported_opset
from toolchain.sources.workers.weights import unshare_weights


def import_model(out: Path, request: Import) -> str:
    """Writes model.onnx, signature.json, and tail.onnx if there is a cut."""
    hints = Hints.find(request.model) or Hints()
    source = load(request)
    finals = [value.name for value in source.model.graph.output]
    feed = source.probe.inputs
    whole, seam = _tidied_for_cutting(source.model, request.cut or hints.cut, feed)
    head, tail = cutting.split(whole, seam, finals) if seam else cutting.split_off_head(whole, request.head)

    if hints.cut and not request.cut:  # runtimes suppress an SSD's boxes differently, so compare before that
        found = Session(head, optimize=False)(feed)
        found = {name: found[tensor] for name, tensor in zip(hints.cut, seam, strict=True)}
        error = source.probe.check(found, source.tolerance, source.steps)
    else:
        error = Comparison(source, head, tail, optimize=False).check(source.probe)

    onnx.checker.check_model(head)
    write_parts(out, head, tail)

    graph = head.graph
    index = Index(head.graph)
    quantized = rounds_activations(head.graph)
    declared = {**source.declared, **hints.declared}
    unsettled = unsettled_outputs(whole.graph)
    signature = Signature(
        [_described(each, declared.get(each.name), each.name in source.channels_last) for each in graph.input],
        outputs_of(graph),
        operators=dict(Counter(sorted(node.op_type for node in graph.node))),
        parameters=sum(math.prod(tensor.dims) for tensor in graph.initializer),
        macs=sum(macs_of(node, index) for node in graph.node),
        quantized=quantized,
        float_mac_share=float_mac_share(head) if quantized else 1,
        preprocessing=(source.pixels.as_preprocessing if source.pixels else Preprocessing()) | hints.preprocessing,
        task=hints.task or (source.metadata.task if source.metadata else None),
        classes=None if request.outputs else leading_classes(source.metadata),
        host_outputs=finals if tail else None,
        unsettled_outputs={name: f"{node.name!r} ({node.op_type})" for name, node in unsettled.items()} or None,
        host_shapes=[list(source.probe.outputs[name].shape) for name in finals] if tail else None,
        metadata=source.metadata,
    )
    signature.save(out)
    size = f"{len(graph.node)} nodes, {signature.macs / 1e6:,.0f} M multiply-adds"
    moved = abbreviate(dict.fromkeys(node.op_type for node in decided_by_data(whole.graph)))
    on_host = f"; on the host from {moved} on" if moved else "; its head is on the host"
    return f"{size}, within {error:.0e} of the source" + (on_host if tail and not seam else "")


def _tidied_for_cutting(source: ModelProto, cut: Sequence[str], feed: Tensors) -> tuple[ModelProto, list[str]]:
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


def _described(value: ValueInfoProto, declared: Declared | None, moved: bool) -> SourceInput:
    shape = [size or 1 for size in shape_of(value)]
    return SourceInput(value.name, shape, dtype_of(value), moved, nhwc(shape) if moved else shape, declared)
