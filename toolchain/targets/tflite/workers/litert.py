"""Runs samples through the plain file."""

from itertools import islice
from pathlib import Path

from toolchain.data.workers.tensor_file import TensorFile, write_tensors
from toolchain.engine.files import read_json, write_json
from toolchain.records.files import OUTPUTS
from toolchain.targets.tflite.interpreter import LiteRuntime, TfliteEntry
from toolchain.targets.tflite.requests import Ends, RunFew, RunPlain
from toolchain.validate.workers.running import by_name, run_compiled

FEW = 4


def run_plain(out: Path, request: RunPlain) -> str:
    entry = _entry_of(request.model, request.artifact, reference_kernels=request.reference_kernels)
    samples = TensorFile(request.samples)
    run_compiled(out, request, LiteRuntime(request.model.parent, entry).run, entry=entry, samples=samples)
    runner = "LiteRT's reference kernels" if request.reference_kernels else "LiteRT"
    return f"{len(samples):,} samples in {runner}"


def run_few(out: Path, request: RunFew) -> str:
    """Writes the first samples' outputs, and in steps.json the scale of each, to compare with the int8 graph."""
    entry = _entry_of(request.model, request.ends, reference_kernels=False)
    run = by_name(LiteRuntime(request.model.parent, entry).run, entry)
    outputs = [run(row) for row in islice(TensorFile(request.samples), FEW)]
    write_tensors(out / OUTPUTS, list(outputs[0]), len(outputs), outputs)
    grids = {each.name: each.quantization for each in Ends.read(request.ends).outputs}
    write_json(out / "steps.json", {name: grid.scale for name, grid in grids.items() if grid})
    return f"{len(outputs)} samples in LiteRT"


def _entry_of(model: Path, ends: Path, *, reference_kernels: bool) -> TfliteEntry:
    entry: TfliteEntry = read_json(ends) | {"file": model.name, "reference_kernels": reference_kernels}
    return entry
