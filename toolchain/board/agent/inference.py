"""Runs a compiled file on stored samples. Sent by edgekiln, and removed when its job is done."""

from __future__ import annotations

import json
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from toolchain.board.agent.serving import serve, stored_samples, tell
from toolchain.board.arrays import Tensors
from toolchain.board.entries import ModelEntry
from toolchain.board.hints import TypedDict
from toolchain.board.runtime import RuntimeClass
from toolchain.board.state import carrier_beside
from toolchain.board.tensors import prepare, restore

OUTPUTS_FILE = "outputs.bin"
STATE_FILE = "state.npz"
PROGRESS_EVERY = 0.2  # seconds


class Portion(TypedDict):
    """The part of a dataset that one job runs."""

    artifact: ModelEntry
    unit: str | None
    first: int  # how many samples came before
    count: int
    total: int
    starts: list[int]  # its samples at which a model's state starts afresh


def infer(runtime_class: RuntimeClass, job: Portion) -> dict[str, object]:
    """Writes the outputs for the job's samples, and returns what the runtime says of itself."""
    artifact = job["artifact"]
    names = [each["name"] for each in artifact["outputs"]]
    folder = Path("model").resolve()
    carrier = carrier_beside(folder, artifact)
    if job["first"]:  # a recording may go on from the job before
        with np.load(STATE_FILE) as left:
            carrier.resume({name: left[key] for name, key in zip(carrier.values, left.files)})
    last_told = 0.0
    runtime = runtime_class(folder, artifact, job["unit"])

    def run(sample: Tensors) -> Tensors:
        return restore(artifact, runtime.run(prepare(artifact, sample)))

    with closing(runtime), Path(OUTPUTS_FILE).open("wb") as file:
        file.write(json.dumps({"names": names, "count": job["count"]}).encode() + b"\n")
        tell("running", job["first"], job["total"])
        for done, outputs in enumerate(carrier.along(run, stored_samples(Path()), set(job["starts"])), job["first"]):
            if time.monotonic() - last_told > PROGRESS_EVERY:
                last_told = time.monotonic()
                tell("running", done + 1, job["total"])
            for name in names:
                np.lib.format.write_array(file, np.asarray(outputs[name], order="C"), allow_pickle=False)
        np.savez(STATE_FILE, *carrier.values.values())
        objections = runtime.objections() if hasattr(runtime, "objections") else []
        return {**runtime.describe(), "objections": objections}


def main(runtime_class: RuntimeClass) -> None:
    serve(partial(infer, runtime_class))
