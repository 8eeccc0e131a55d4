"""Runs the validation samples through a target's own Runtime, for a file that this machine's CPU can run."""

from pathlib import Path

from toolchain.board.runtime import RuntimeClass
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.files import read_json
from toolchain.errors import BuildError
from toolchain.records.files import TAIL
from toolchain.validate.requests import Storing
from toolchain.validate.workers.running import run_compiled


def run_on_host(
    out: Path, runtime: RuntimeClass, model: Path, artifact: Path, samples: Path, tail: Path | None = None
) -> str:
    """Writes outputs.bin, with what the file gives for each sample. `tail` is needed only if a state comes from it."""
    entry = read_json(artifact) | {"file": model.name}
    outputs = {each["name"] for each in entry["outputs"]}
    if tail is None and any("state" in each and each["state"]["output"] not in outputs for each in entry["inputs"]):
        raise BuildError(
            "The model's state comes from its tail, which this target does not run.",
            "Move `cut` behind the state, or have the target's plugin give `run_on_host` the tail.",
        )
    rows = TensorFile(samples)
    loaded = runtime(model.parent, entry, None)
    storing = Storing(read_with={TAIL: tail} if tail else {})
    run_compiled(out, storing, loaded.run, entry=entry, samples=rows)
    return f"{len(rows):,} samples in {loaded.describe()['name']}"
