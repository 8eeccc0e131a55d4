"""Makes one static, checked ONNX file of a source that is, or was converted to, ONNX."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import onnx
from onnx import GraphProto, ModelProto, ValueInfoProto

from toolchain.board.arrays import Tensors
from toolchain.board.host_spectrogram import HostSpectrogram
from toolchain.board.steps import Steps
from toolchain.errors import BuildError, abbreviate
from toolchain.onnx_graph.branches import choices, with_branches_opened
from toolchain.onnx_graph.cost import float_mac_share, macs_of
from toolchain.onnx_graph.files import outputs_of, write_parts
from toolchain.onnx_graph.index import Index, copy_of, dtype_of, shape_of
from toolchain.onnx_graph.loops import with_loops_unrolled
from toolchain.onnx_graph.rewrites.canonical import canonical
from toolchain.onnx_graph.runtime import Session
from toolchain.onnx_graph.static import decided_by_data, rounds_activations, unsettled_outputs
from toolchain.records.contract import nhwc
from toolchain.records.files import SPECTROGRAM
from toolchain.records.source import Hints, NetworkInput, Preprocessing, Signature, SourceInput
from toolchain.sources.metadata import leading_classes
from toolchain.sources.requests import Import
from toolchain.sources.shapes import Shapes
from toolchain.sources.workers import cutting
from toolchain.sources.workers.comparison import Comparison
from toolchain.sources.workers.loading import Loaded, load
from toolchain.sources.workers.opsets import IR_VERSION, to_supported_opset
from toolchain.sources.workers.sigmoid_outputs import outputs_of_sigmoids
from toolchain.sources.workers.spectrogram import operators_if_only_a_spectrogram, split_off_spectrogram
from toolchain.sources.workers.state import state_of
from toolchain.sources.workers.token_ends import outputs_for_each_token, vocabulary_of
from toolchain.sources.workers.weights import unshare_weights


@dataclass(frozen=True, kw_only=True)
class Parts:
    """A canonical graph, and the parts that it was cut into."""

    whole: ModelProto
    head: ModelProto
    tail: ModelProto | None
    seam: list[str]  # the tensors of a cut that was asked for
    spectrogram: Steps | None = None  # which the host computes before the head


def import_model(out: Path, request: Import) -> str:
    """Writes model.onnx and signature.json, and what is left to the host: spectrogram.json and tail.onnx."""
    hints = Hints.find(request.model) or Hints()
    source = load(request)
    parts = _make_parts(source, request.cut or hints.cut, request.head)
    if hints.cut and not request.cut:
        error = _check_at_cut(source, parts, hints.cut)
    else:
        if request.spectrogram == "host":
            parts = _with_spectrogram_on_host(parts, source, hints, request.shapes)
        on_host = HostSpectrogram(parts.spectrogram) if parts.spectrogram else None
        error = Comparison(source=source, head=parts.head, tail=parts.tail, spectrogram=on_host, optimize=False).check(
            source.probe
        )

    onnx.checker.check_model(parts.head)
    write_parts(out, parts.head, parts.tail)
    if parts.spectrogram:
        (out / SPECTROGRAM).write_text(json.dumps(parts.spectrogram))
    signature = _signature(source, parts, hints, request)
    signature.save(out)
    return _summary(parts, signature, error)


def _make_parts(source: Loaded, cut: Sequence[str], head_setting: str) -> Parts:
    unrolled = with_loops_unrolled(source.model, source.probe.inputs)
    opened = with_branches_opened(unrolled, source.probe.inputs)
    whole, seam = _tidied_for_cutting(opened, cut, source.probe.inputs)
    tail: ModelProto | None
    if seam:
        head, tail = cutting.split(whole, seam, _output_names(source.model))
    else:
        head, tail = cutting.split_off_head(whole, head_setting)
    return Parts(whole=whole, head=head, tail=tail, seam=seam)


def _with_spectrogram_on_host(parts: Parts, source: Loaded, hints: Hints, shapes: Shapes) -> Parts:
    """Splits a spectrogram off the head, unless it reads state or a picture, which are fed in ways of their own."""
    graph = parts.head.graph
    index = Index(graph)
    inputs = [_describe_input(value, index, source, hints=hints, shapes=shapes) for value in graph.input]
    kept = [each.name for each in inputs if each.state or (each.is_image and not shapes.is_fed_as_it_is(each.name))]
    split = split_off_spectrogram(parts.head, source.probe.inputs, kept=kept)
    if split is None:
        return parts
    return replace(parts, head=split.network, spectrogram=split.steps)


def _check_at_cut(source: Loaded, parts: Parts, cut: Sequence[str]) -> float:
    """Checks only the head. Runtimes suppress an SSD's boxes differently, so it is compared before that."""
    found = Session(parts.head, optimize=False)(source.probe.inputs)
    by_source_name = {name: found[tensor] for name, tensor in zip(cut, parts.seam, strict=True)}
    return source.probe.check(by_source_name, source.tolerance, source.steps)


def _tidied_for_cutting(source: ModelProto, cut: Sequence[str], feed: Tensors) -> tuple[ModelProto, list[str]]:
    """Returns the canonical graph, and the tensors in it that `cut` stands for.

    `cut` has the source's names, or else the canonical graph's, which later steps give in their advice.
    """
    whole = copy_of(source)
    try:
        seam = _seam(whole, cut)
    except BuildError:
        whole = _tidied(whole, feed)
        with suppress(BuildError):
            return whole, _seam(whole, cut)
        raise
    # No rewrite reaches across an output.
    cutting.set_outputs(whole, list(dict.fromkeys(_output_names(whole) + seam)))
    return _tidied(whole, feed), seam


def _seam(model: ModelProto, cut: Sequence[str]) -> list[str]:
    return cutting.past_quantization(model, cutting.find_tensors(model, cut, "cut"))


def _tidied(model: ModelProto, feed: Tensors) -> ModelProto:
    """Returns the canonical graph, with every node named, and nothing that says where it was made."""
    graph = model.graph
    for part in (*graph.node, *graph.input, *graph.output, graph):
        part.ClearField("doc_string")
        part.ClearField("metadata_props")
    model = canonical(model, feed)
    unshare_weights(model.graph)
    model.graph.ClearField("doc_string")
    bare = onnx.helper.make_model(model.graph, ir_version=IR_VERSION, opset_imports=model.opset_import)
    bare.graph.name = "model"
    return to_supported_opset(bare)


def _signature(source: Loaded, parts: Parts, hints: Hints, request: Import) -> Signature:
    graph = parts.head.graph
    index = Index(graph)
    quantized = rounds_activations(graph)
    final_outputs = _output_names(source.model)
    unsettled = {name: f"{node.name!r} ({node.op_type})" for name, node in unsettled_outputs(parts.whole.graph).items()}
    fed = parts.whole.graph if parts.spectrogram else graph
    inputs = [_describe_input(value, index, source, hints=hints, shapes=request.shapes) for value in fed.input]
    first_image = next((each for each in inputs if each.is_image), inputs[0])
    preprocessing = first_image.pixels or Preprocessing()
    noted_task = source.metadata.task if source.metadata else None
    return Signature(
        inputs=inputs,
        outputs=outputs_of(graph),
        operators=dict(Counter(sorted(node.op_type for node in graph.node))),
        parameters=sum(math.prod(tensor.dims) for tensor in graph.initializer),
        macs=sum(macs_of(node, index) for node in graph.node),
        quantized=quantized,
        float_mac_share=float_mac_share(parts.head) if quantized else 1,
        preprocessing=preprocessing | hints.preprocessing,
        task=hints.task or noted_task,
        classes=None if request.outputs else leading_classes(source.metadata),
        host_outputs=final_outputs if parts.tail else None,
        unsettled_outputs=unsettled or None,
        host_shapes=[list(source.probe.outputs[name].shape) for name in final_outputs] if parts.tail else None,
        guessed_constants=source.guessed_constants or None,
        metadata=source.metadata,
        sound=hints.sound,
        token_outputs=outputs_for_each_token(parts.whole.graph) or None,
        sigmoid_outputs=outputs_of_sigmoids(parts.whole.graph) or None,
        network_inputs=_network_inputs(graph, parts.spectrogram) if parts.spectrogram else None,
        only_spectrogram=operators_if_only_a_spectrogram(graph) if request.spectrogram == "host" else None,
    )


def _network_inputs(graph: GraphProto, spectrogram: Steps) -> list[NetworkInput]:
    return [
        NetworkInput(
            name=value.name,
            shape=[size or 1 for size in shape_of(value)],
            dtype=dtype_of(value),
            from_host=value.name in spectrogram["outputs"],
        )
        for value in graph.input
    ]


def _describe_input(
    value: ValueInfoProto, index: Index, source: Loaded, *, hints: Hints, shapes: Shapes
) -> SourceInput:
    shape = [size or 1 for size in shape_of(value)]
    channels_last = value.name in source.channels_last
    return SourceInput(
        name=value.name,
        shape=shape,
        dtype=dtype_of(value),
        channels_last=channels_last,
        source_shape=nhwc(shape) if channels_last else shape,
        declared=hints.declared.get(value.name, source.declared.get(value.name)),
        state=state_of(value.name, shapes, hints),
        vocabulary=vocabulary_of(value.name, index) if dtype_of(value).startswith("int") else None,
        pixels=source.pixels[value.name].as_preprocessing if value.name in source.pixels else None,
    )


def _summary(parts: Parts, signature: Signature, error: float) -> str:
    nodes = len(parts.head.graph.node)
    macs = f"{signature.macs / 1e6:,.0f} M" if signature.macs >= 1e6 else f"{signature.macs:,}"
    summary = f"{nodes} nodes, {macs} multiply-adds, within {error:.0e} of the source"
    if parts.spectrogram:
        summary += "; its spectrogram is on the host"
    if parts.seam or not parts.tail:
        return summary
    if deciding := dict.fromkeys(node.op_type for node in decided_by_data(parts.whole.graph)):
        return f"{summary}; on the host from {abbreviate(deciding)} on"
    if choices(parts.whole.graph):
        return f"{summary}; the host chooses between its branches"
    return f"{summary}; its head is on the host"


def _output_names(model: ModelProto) -> list[str]:
    return [value.name for value in model.graph.output]
