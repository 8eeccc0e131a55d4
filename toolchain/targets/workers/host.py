"""Runs the validation samples through a target's own Runtime, for a file that this machine's CPU can run."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from toolchain.board.tensors import prepare, restore
from toolchain.data.workers.tensor_file import TensorFile, write_tensors
from toolchain.engine.files import read_json
from toolchain.engine.worker import tracked
from toolchain.records.files import OUTPUTS


def run_on_host(out: Path, runtime: Callable[..., Any], model: Path, artifact: Path, samples: Path) -> str:
    """Writes outputs.bin, with what the file gives for each sample."""
    entry = read_json(artifact) | {"file": model.name}
    records = TensorFile(samples)
    loaded = runtime(model.parent, entry)
    outputs = (restore(entry, loaded.run(prepare(entry, record))) for record in records)
    names = [each["name"] for each in entry["outputs"]]
    write_tensors(out / OUTPUTS, names, len(records), tracked(outputs, "running", len(records)))
    return f"{len(records):,} samples in {loaded.describe()['name']}"
