"""Runs a library on every sample, on this machine."""

import shutil
from pathlib import Path

from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.files import read_json
from toolchain.targets.tvm.requests import RunHere
from toolchain.targets.tvm.runtime import Runtime
from toolchain.validate.workers.running import run_compiled


def run_here(out: Path, request: RunHere) -> str:
    facts = read_json(request.artifact)
    samples = TensorFile(request.samples)
    shutil.copyfile(request.model, facts["file"])  # TVM chooses a loader by the file's suffix
    runtime = Runtime(Path.cwd(), facts)
    run_compiled(out, request, runtime.run, entry=facts, samples=samples)
    return f"{len(samples):,} samples in TVM"
