"""Runs a library on every sample, on this machine."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from toolchain.board.arrays import Tensors
from toolchain.board.tensors import prepare, restore
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.files import read_json
from toolchain.engine.worker import tracked, warn
from toolchain.targets.tvm.requests import RunHere
from toolchain.targets.tvm.runtime import Runtime
from toolchain.validate.workers.stored import store_outputs


def run_here(out: Path, request: RunHere) -> str:
    facts, records = read_json(request.artifact), TensorFile(request.samples)
    shutil.copyfile(request.model, facts["file"])  # TVM chooses a loader by the file's suffix
    runtime = Runtime(Path.cwd(), facts)

    def answers() -> Iterator[Tensors]:
        for record in tracked(records, "running", len(records)):
            outputs = restore(facts, runtime.run(prepare(facts, record)))
            if facts["precision"] == "float16" and not all(np.isfinite(each).all() for each in outputs.values()):
                warn("Some outputs are not finite: float16 overflows above 65504. Build as float32, or `cut` earlier.")
            yield outputs

    store_outputs(out, request, [each["name"] for each in facts["outputs"]], len(records), answers())
    return f"{len(records):,} samples in TVM"
