"""Runs samples through the plain file."""

from collections.abc import Callable
from itertools import islice
from pathlib import Path

from toolchain.board.arrays import Tensors
from toolchain.board.tensors import prepare, restore
from toolchain.data.workers.tensor_file import TensorFile, write_tensors
from toolchain.engine.files import read_json, write_json
from toolchain.engine.worker import tracked
from toolchain.records.files import OUTPUTS
from toolchain.targets.tflite.interpreter import LiteRuntime
from toolchain.targets.tflite.requests import Ends, RunFew, RunPlain
from toolchain.validate.workers.stored import store_outputs

FEW = 4


def run_plain(out: Path, request: RunPlain) -> str:
    run = _runner(request.model, request.artifact, request.reference_kernels)
    records = TensorFile(request.samples)
    names = [each["name"] for each in read_json(request.artifact)["outputs"]]
    store_outputs(out, request, names, len(records), tracked(map(run, records), "running", len(records)))
    runner = "LiteRT's reference kernels" if request.reference_kernels else "LiteRT"
    return f"{len(records):,} samples in {runner}"


def run_few(out: Path, request: RunFew) -> str:
    """Writes the first samples' outputs, and in steps.json the scale of each, to compare with the int8 graph."""
    outputs = list(map(_runner(request.model, request.ends, False), islice(TensorFile(request.samples), FEW)))
    write_tensors(out / OUTPUTS, list(outputs[0]), len(outputs), outputs)
    grids = {each.name: each.quantization for each in Ends.read(request.ends).outputs}
    write_json(out / "steps.json", {name: grid.scale for name, grid in grids.items() if grid})
    return f"{len(outputs)} samples in LiteRT"


def _runner(model: Path, ends: Path, reference_kernels: bool) -> Callable[[Tensors], Tensors]:
    entry = read_json(ends) | {"file": model.name, "reference_kernels": reference_kernels}
    runtime = LiteRuntime(model.parent, entry)
    return lambda sample: restore(entry, runtime.run(prepare(entry, sample)))
