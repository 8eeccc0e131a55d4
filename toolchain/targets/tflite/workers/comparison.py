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
    """Writes whether the file's outputs differ from the graph's by more than rounding."""
    divergence = _divergence(request)
    write_json(out / "diverges.json", divergence is not None)
    return "it parts from its int8 graph" if divergence else "within rounding of its int8 graph"


def locate(out: Path, request: Locate) -> str:
    """Warns of the first layer at which they differ."""
    divergence = _divergence(request)
    (out / "divergence.txt").write_text(str(divergence), encoding="utf-8")
    warn(
        f"The TFLite file of {request.name} parts from its int8 graph at {divergence}. The gate judges the file as it "
        "is. To avoid that node, `cut` the model before it."
    )
    layer = divergence.layer if divergence else None
    return f"from {layer} on"


def _divergence(request: Compare) -> Divergence | None:
    outputs = list(TensorFile(request.run[OUTPUTS]))
    feed = list(islice(Feed(request.samples, request.int8.contract), len(outputs)))
    steps = read_json(request.run["steps.json"])
    traced = []
    if OUTPUTS in request.trace:
        traced = list(TensorFile(request.trace[OUTPUTS]))
        steps = read_json(request.trace["steps.json"]) | steps
    return first_divergence(read_model(request.int8.onnx), feed, outputs, inner=lambda: traced, steps=steps)
