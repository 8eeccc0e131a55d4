"""Runs a library on every sample, on this machine."""

import shutil
from pathlib import Path

from toolchain.board.tensors import prepare, restore
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.files import read_json
from toolchain.engine.worker import tracked
from toolchain.targets.tvm.requests import RunHere
from toolchain.targets.tvm.runtime import Runtime
from toolchain.validate.workers.stored import store_outputs


def run_here(out: Path, request: RunHere) -> str:
    facts = read_json(request.artifact)
    records = TensorFile(request.samples)
    shutil.copyfile(request.model, facts["file"])  # TVM chooses a loader by the file's suffix
    runtime = Runtime(Path.cwd(), facts)
    outputs = (restore(facts, runtime.run(prepare(facts, record))) for record in records)
    names = [each["name"] for each in facts["outputs"]]
    store_outputs(
        out,
        request=request,
        names=names,
        count=len(records),
        outputs=tracked(outputs, "running", len(records)),
    )
    return f"{len(records):,} samples in TVM"
