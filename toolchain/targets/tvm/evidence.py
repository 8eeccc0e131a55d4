"""Says what stands behind the figures of a file that this machine cannot run."""

import shutil
from pathlib import Path

from toolchain.engine.files import write_json


def unmeasured(out: Path, variant: str) -> str:
    note = f'Only a board can run a GPU\'s file. Declare one under [devices], with runs = ["{variant}"].'
    write_json(out / "run.json", {"evidence": None, "note": note})
    return "not run: it needs a board"


def twin_only(out: Path, twin: Path, reason: str) -> str:
    shutil.copyfile(twin, out / "outputs.bin")
    note = f"The same graph was compiled for this machine and run. The file itself was not: {reason}"
    write_json(out / "run.json", {"evidence": "host", "note": note})
    return "the file itself was not run"
