"""Runs the validation samples in the SDK's simulator, or says why that cannot be done."""

import math
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from toolchain.board.arrays import Tensors
from toolchain.board.entries import ModelEntry
from toolchain.board.script import join
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.files import check_room, copy_files, read_json, write_json
from toolchain.engine.worker import announce
from toolchain.errors import BuildError
from toolchain.records.artifact import Artifact, RunInfo
from toolchain.targets.memryx.dfp import read_dfp
from toolchain.targets.memryx.requests import Simulate
from toolchain.targets.workers.programs import run_program
from toolchain.validate.workers.stored import store_outputs

FED = Path("samples")
ANSWERS = Path("outputs")
WITH_A_DEVICE = 'Declare a module under [devices], with runs = ["memryx"], to measure it there.'


def simulate(out: Path, request: Simulate) -> str:
    files = request.files
    entry = read_json(request.artifact)
    records = TensorFile(request.samples)
    if not request.wanted:
        return _unmeasured(out, "`simulate` is false")
    if not read_dfp(files[entry["file"]]).simulator_data:
        return _unmeasured(out, f"mx_nc {request.version} put no simulator data into the DFP")

    values = sum(math.prod(size or 1 for size in each["shape"]) for each in (*entry["inputs"], *entry["outputs"]))
    check_room(out, 4 * values * len(records), "Simulating")  # the SDK's Python hands its outputs back whole
    copy_files({**files, Artifact.FILE: request.artifact}, Path())
    Path("simulate.py").write_text(join(*request.code.values()))
    for folder in (FED, ANSWERS):
        folder.mkdir()
    for number, record in enumerate(records):
        np.savez(FED / f"{number:08}.npz", *[record[each["name"]] for each in entry["inputs"]])
    write_json(Path("starts.json"), sorted(records.starts))
    announce("simulating")
    ending = run_program([*_python_of(request.command), "simulate.py"])
    if Path("unable").exists():
        return _unmeasured(out, Path("unable").read_text())
    results = sorted(ANSWERS.iterdir())
    if ending.status != 0 and not results:
        return _unmeasured(out, f"The simulator {ending} at the first sample:\n{ending.last_words}")
    if ending.status != 0 or len(results) != len(records):
        raise BuildError(f"The simulator {ending} after {len(results)} samples.\n{ending.last_words}", WITH_A_DEVICE)
    names = [each["name"] for each in entry["outputs"]]
    store_outputs(
        out,
        request=request,
        names=names,
        count=len(records),
        outputs=(_read(entry, each) for each in results),
        has_own_state=any("state" in each for each in entry["inputs"]),
    )
    return f"{len(records):,} samples in the simulator"


def _unmeasured(out: Path, reason: str) -> str:
    RunInfo(f"{reason.rstrip('.')}.\n{WITH_A_DEVICE}").save(out)
    return "nothing here can run it"


def _read(entry: ModelEntry, path: Path) -> Tensors:
    with np.load(path) as stored:
        return {spec["name"]: stored[key] for spec, key in zip(entry["outputs"], stored.files, strict=True)}


def _python_of(command: Sequence[str]) -> list[str]:
    """Returns the command that starts the Python of the SDK that mx_nc belongs to."""
    *prefix, program = command
    if prefix:
        return [*prefix, str(Path(program).with_name("python3"))]
    script = Path(program).resolve()
    with script.open("rb") as file:
        first_line = re.match(rb"#!(/\S*python[\d.]*)\s", file.read(512))
    beside = shutil.which("python", path=script.parent)
    return [first_line[1].decode() if first_line else beside or "python3"]
