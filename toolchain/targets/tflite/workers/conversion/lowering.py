"""Takes the QDQ model apart: a float graph that TFLite can express, the range of each tensor, and a tail."""

from pathlib import Path

from onnx import GraphProto, ModelProto, NodeProto, numpy_helper

from toolchain.engine.files import copy_files, write_json
from toolchain.errors import BuildError, abbreviate
from toolchain.onnx_graph.cost import MOST_ON_HOST, mac_share
from toolchain.onnx_graph.files import read_parts, write_parts
from toolchain.onnx_graph.index import Index, downstream, giving, prune, reads, replace_all, with_shapes
from toolchain.onnx_graph.rewrites.editor import rewritten
from toolchain.onnx_graph.runtime import Session
from toolchain.quantize.workers.qat import take_ranges
from toolchain.records.files import NO_ONNX
from toolchain.records.score import Recovery
from toolchain.sources.workers.cutting import move_to_tail
from toolchain.targets.tflite.requests import Lower
from toolchain.targets.tflite.workers.conversion.channels import pick_channels
from toolchain.targets.tflite.workers.conversion.original import keep_original, objection_to
from toolchain.targets.tflite.workers.conversion.pairs import pair_up
from toolchain.targets.tflite.workers.conversion.support import is_supported


def lower(out: Path, request: Lower) -> str:
    model, contract = request.model, request.model.contract
    if original := request.original:
        objection = objection_to(original, contract, request.ends, has_onnx=NO_ONNX not in model, strict=request.strict)
        if objection is None:
            keep_original(out, original, contract)
            return "the source is full-integer TFLite, and is kept as it is"
        if why := model.why_no_onnx:
            raise BuildError(f"The source cannot go to this target as it is: {objection}.", why)

    head, tail = read_parts(model)
    _fold_weights(head)
    pair_up(head.graph)
    head = with_shapes(head)
    if for_host := _beyond_reach(head.graph):
        head, tail = move_to_tail(head, tail, for_host)
    write_json(out / "ranges.json", take_ranges(head.graph))
    head = rewritten(with_shapes(head), [pick_channels])

    write_parts(out, head, tail, contract)
    copy_files(model.only(Recovery.FILE), out)
    moved = dict.fromkeys(node.op_type for node in for_host if not node.op_type.endswith("Linear"))
    return f"{len(head.graph.node)} nodes" + (f"; moved to the host's tail: {abbreviate(moved, 6)}" if moved else "")


def _fold_weights(model: ModelProto) -> None:
    """Back to float constants, which lie on the grid that the converter will find again."""
    graph = model.graph
    known = {each.name for each in graph.initializer}
    for node in graph.node:
        if known.issuperset(reads(node)):
            known.update(node.output)
    computed = [name for node in graph.node for name in node.output if name in known]
    values = Session(giving(model, computed), optimize=False)({}) if computed else {}
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in values.items())
    replace_all(graph.node, [node for node in graph.node if node.output[0] not in known])
    prune(graph)


def _beyond_reach(graph: GraphProto) -> list[NodeProto]:
    """The nodes with no integer form, and all that follows them."""
    index = Index(graph)
    lost = downstream(graph, (name for node in graph.node if not is_supported(node, index) for name in node.output))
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
