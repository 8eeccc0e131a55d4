"""Converts the graph once more with every layer as an output, since the converter keeps no tensor's name."""

from pathlib import Path

from toolchain.targets.tflite.requests import PLAIN, Ends, RunFew, Trace
from toolchain.targets.tflite.workers.conversion.converter import Converter, UnfitError
from toolchain.targets.tflite.workers.litert import run_few

RENAMING = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze")  # a dense layer's input may lie in any order


def trace(out: Path, request: Trace) -> str:
    """Writes what every layer gives for the first samples, or else the reason why that cannot be had."""
    converter = Converter(request)
    here = Path.cwd()
    layers = (node for node in converter.graph.node if node.op_type not in RENAMING)
    try:
        converter.write(here, [name for node in layers for name in node.output if name in converter.scales.ranges])
    except UnfitError as error:
        (out / "reason.txt").write_text(str(error), encoding="utf-8")
        return f"only its outputs can be compared: {error}"
    return run_few(out, RunFew(model=here / PLAIN, ends=here / Ends.FILE, samples=request.samples))
