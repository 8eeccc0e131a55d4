"""Runs the validation samples through the plain file. The compiled one cannot run on a CPU."""

from pathlib import Path

from toolchain.targets.edgetpu.runtime import Runtime
from toolchain.targets.host import run_on_host


def run_plain(out: Path, model: Path, artifact: Path, samples: Path) -> str:
    return run_on_host(out, Runtime, model, artifact, samples)
