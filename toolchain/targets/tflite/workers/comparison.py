"""Compares the plain file with the int8 graph that it was converted from."""

from itertools import islice
from pathlib import Path

from toolchain.data.workers.feed import Feed
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.files import read_json, write_json
from toolchain.engine.worker import warn
from toolchain.onnx_graph.files import read_model
from toolchain.records.files import OUTPUTS
from toolchain.targets.tflite.requests import Compare, Locate
from toolchain.targets.workers.parity import Divergence, first_divergence


def compare(out: Path, request: Compare) -> str:
    divergence = _divergence(request)
    write_json(out / "diverges.json", divergence is not None)
    return "it parts from its int8 graph" if divergence else "within rounding of its int8 graph"


def locate(out: Path, request: Locate) -> str:
    divergence = _divergence(request)
    name = request.name
    (out / "divergence.txt").write_text(str(divergence), encoding="utf-8")
    warn(
        f"The TFLite file of {name} parts from its int8 graph at {divergence}. The gate judges the file as it is. "
        "To avoid that node, `cut` the model before it."
    )
    layer = divergence.layer if divergence else None
    return f"from {layer} on"


def _divergence(request: Compare) -> Divergence | None:
    run = request.run
    trace = request.trace if OUTPUTS in request.trace else {}
    outputs = list(TensorFile(run[OUTPUTS]))
    feed = list(islice(Feed(request.samples, request.int8.contract), len(outputs)))
    steps = (read_json(trace["steps.json"]) if trace else {}) | read_json(run["steps.json"])
    graph = read_model(request.int8.onnx)
    return first_divergence(graph, feed, outputs, lambda: list(TensorFile(trace[OUTPUTS])) if trace else [], steps)
