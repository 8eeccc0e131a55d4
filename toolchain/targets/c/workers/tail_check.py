"""Objects to a tail that a chip without Python could not run."""

import json
from pathlib import Path

from onnx import ModelProto

from toolchain.data.workers.tensor_file import TensorFile
from toolchain.kinds.workers.reader import reader_for
from toolchain.onnx_graph.files import read_model
from toolchain.onnx_graph.runtime import run_tail
from toolchain.records.files import REFERENCE
from toolchain.records.objections import Objections
from toolchain.targets.c.requests import CheckTail
from toolchain.targets.c.workers.tail.node import UntranslatableError
from toolchain.targets.c.workers.tail.translation import translate


def check_tail(out: Path, request: CheckTail) -> str:
    earlier = Objections.find(request.earlier)
    reasons = list(earlier.reasons) if earlier else []
    tail = read_model(request.tail)
    try:
        translate(tail, [each.name for each in tail.graph.input])
        summary = "it can run in C"
    except UntranslatableError as error:
        if _is_skipped(request):
            summary = "the decoder needs no tail"
        else:
            summary = "it cannot run in C"
            reasons.append(_objection(request, tail, error))
    Objections(reasons).save(out)
    return summary


def _is_skipped(request: CheckTail) -> bool:
    """Says whether a detector's head reads the compiled file's own outputs, as the bundle's decoder then does."""
    reading = request.reading
    if (reading.decoder or request.data.contract.decoder) not in reading.decoders:
        return False
    reader = reader_for(request.data.contract, {}, reading)
    head = reader.written_head(run_tail(request.data.tail, TensorFile(request.data[REFERENCE])))
    return head is not None and reader.direct_head(request.tail.read_bytes(), head) is not None


def _objection(request: CheckTail, tail: ModelProto, error: UntranslatableError) -> str:
    problem = f"The {request.chip} runs no Python, so the model's tail must run in C, but {error}."
    if any(node.op_type == "NonMaxSuppression" for node in tail.graph.node):
        cure = "Export the model without its suppression, as with `nms=False`: the bundle's C suppresses boxes itself."
    else:
        ends = json.dumps([each.name.removesuffix("/rounded") for each in tail.graph.input])
        cure = (
            f"Replace that operator. Or end the model before its tail, with outputs = {ends} under "
            f"[models.{request.name}], and compute the rest in your application."
        )
    return f"{problem}\n{cure}"
