"""Takes the QDQ model apart: a float graph that TFLite can express, the range of each tensor, and a tail."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import onnx
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto, numpy_helper

from toolchain.contract import Contract, Output
from toolchain.engine.files import write_json
from toolchain.errors import BuildError, some
from toolchain.graphs.cost import MOST_ON_HOST, macs_of
from toolchain.graphs.index import Index, copy_of, dtype_of, prune, reads, replace_all, shape_of, with_shapes
from toolchain.graphs.rewrites.editor import rewritten
from toolchain.graphs.runtime import Session
from toolchain.quantize.completion import take_ranges
from toolchain.quantize.qdq import Recipe
from toolchain.quantize.recovery.candidate import Candidate
from toolchain.quantize.recovery.joins import split_before
from toolchain.sources.kept import NO_ONNX
from toolchain.targets.edgetpu.conversion.channels import pick_channels
from toolchain.targets.edgetpu.conversion.original import keep_original, objection_to
from toolchain.targets.edgetpu.conversion.pairs import pair_up
from toolchain.targets.edgetpu.conversion.support import is_supported


def lower(out: Path, model: Mapping[str, Path], original: Path | None, ends: str | None) -> str:
    """`original` is the source, if that is a full-integer TFLite file."""
    contract = Contract.read(model["contract.json"])
    if original:
        objection = objection_to(original, contract, ends, has_onnx=NO_ONNX not in model)
        if objection is None:
            keep_original(out, original, contract)
            return "the source is full-integer TFLite, and is kept as it is"
        if NO_ONNX in model:
            why = model[NO_ONNX].read_text(encoding="utf-8")
            raise BuildError(f"The source cannot go to edgetpu_compiler as it is: {objection}.", why)

    head = onnx.load_model_from_string(model["model.onnx"].read_bytes())
    tail = onnx.load_model_from_string(model["tail.onnx"].read_bytes()) if "tail.onnx" in model else None
    _fold_weights(head)
    pair_up(head.graph)
    head = with_shapes(head)
    if for_host := _beyond_reach(head.graph):
        parted = split_before(Candidate(head, Recipe({}), tail), for_host)
        head, tail = parted.floats, parted.tail
    write_json(out / "ranges.json", take_ranges(head.graph))
    head = rewritten(with_shapes(head), [pick_channels])

    (out / "model.onnx").write_bytes(head.SerializeToString())
    if tail:
        (out / "tail.onnx").write_bytes(tail.SerializeToString())
    if "recovery.json" in model:
        shutil.copyfile(model["recovery.json"], out / "recovery.json")
    outputs = [Output(each.name, shape_of(each), dtype_of(each)) for each in head.graph.output]
    replace(contract, outputs=outputs).write(out / "contract.json")
    moved = dict.fromkeys(node.op_type for node in for_host if not node.op_type.endswith("Linear"))
    return f"{len(head.graph.node)} nodes" + (f"; moved to the host's tail: {some(moved, 6)}" if moved else "")


def _fold_weights(model: ModelProto) -> None:
    """Back to float constants, which lie on the grid that the converter will find again."""
    graph, weights = model.graph, copy_of(model)
    known = {each.name for each in graph.initializer}
    for node in graph.node:
        if known.issuperset(reads(node)):
            known.update(node.output)
    computed = [name for node in graph.node for name in node.output if name in known]
    replace_all(weights.graph.output, [ValueInfoProto(name=name) for name in computed])
    prune(weights.graph)
    values = Session(weights, optimize=False)({}) if computed else {}
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in values.items())
    replace_all(graph.node, [node for node in graph.node if node.output[0] not in known])
    prune(graph)


def _beyond_reach(graph: GraphProto) -> list[NodeProto]:
    """The nodes with no integer form, and all that follows them."""
    index, found = Index(graph), []
    lost: set[str] = set()
    for node in graph.node:
        if not is_supported(node, index) or not lost.isdisjoint(reads(node)):
            found.append(node)
            lost.update(node.output)
    share = sum(macs_of(node, index) for node in found) / max(1, sum(macs_of(node, index) for node in graph.node))
    needs_an_input = any(each.name in reads(node) for node in found for each in graph.input)
    if share > MOST_ON_HOST or needs_an_input:
        first = found[0]
        raise BuildError(
            f"The node {first.name!r} ({first.op_type}) has no full-integer form for the Edge TPU, "
            f"and {share:.0%} of the multiply-adds come after it.",
            "Replace that operator, or `cut` the model before it to run the rest on the host.",
        )
    return found
