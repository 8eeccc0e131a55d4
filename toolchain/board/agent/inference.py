"""Runs a compiled file on stored samples. Sent by edgekiln, and removed when its job is done."""

from __future__ import annotations

import json
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from toolchain.board.agent.serving import serve, stored_samples, tell
from toolchain.board.entries import ModelEntry
from toolchain.board.hints import TypedDict
from toolchain.board.runtime import RuntimeClass
from toolchain.board.tensors import prepare, restore

OUTPUTS_FILE = "outputs.bin"
PROGRESS_EVERY = 0.2  # seconds


class Portion(TypedDict):
    """The part of a dataset that one job runs."""

    artifact: ModelEntry
    unit: str | None
    first: int  # how many samples came before
    count: int
    total: int


def infer(runtime_class: RuntimeClass, job: Portion) -> dict[str, object]:
    """Writes the outputs for the job's samples, and returns what the runtime says of itself."""
    artifact = job["artifact"]
    names = [each["name"] for each in artifact["outputs"]]
    last_told = 0.0
    runtime = runtime_class(Path("model").resolve(), artifact, job["unit"])
    with closing(runtime), Path(OUTPUTS_FILE).open("wb") as file:
        file.write(json.dumps({"names": names, "count": job["count"]}).encode() + b"\n")
        for done, sample in enumerate(stored_samples(Path()), job["first"]):
            if time.monotonic() - last_told > PROGRESS_EVERY:
                last_told = time.monotonic()
                tell("running", done, job["total"])
            outputs = restore(artifact, runtime.run(prepare(artifact, sample)))
            for name in names:
                np.lib.format.write_array(file, np.asarray(outputs[name], order="C"), allow_pickle=False)
        objections = runtime.objections() if hasattr(runtime, "objections") else []
        return {**runtime.describe(), "objections": objections}


def main(runtime_class: RuntimeClass) -> None:
    serve(partial(infer, runtime_class))
