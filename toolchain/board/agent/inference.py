"""Runs a compiled file on stored samples. Sent by edgekiln, and removed when its job is done."""

from __future__ import annotations

import json
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from toolchain.board.agent.serving import serve, stored_samples, tell
from toolchain.board.entries import ModelEntry
from toolchain.board.hints import TypedDict
from toolchain.board.tensors import prepare, restore

OUTPUTS_FILE = "outputs.bin"


class Portion(TypedDict):
    artifact: ModelEntry
    unit: str | None
    first: int  # how many samples came before
    count: int
    total: int


def infer(runtime_class: Any, job: Portion) -> dict[str, object]:
    artifact = job["artifact"]
    unit = job["unit"]
    first = job["first"]
    count = job["count"]
    total = job["total"]
    names = [each["name"] for each in artifact["outputs"]]
    told = 0.0
    runtime = runtime_class(Path("model").resolve(), artifact, unit)
    with closing(runtime), Path(OUTPUTS_FILE).open("wb") as file:
        file.write(json.dumps({"names": names, "count": count}).encode() + b"\n")
        for done, sample in enumerate(stored_samples(Path()), first):
            if time.monotonic() - told > 0.2:
                told = time.monotonic()
                tell("running", done, total)
            outputs = restore(artifact, runtime.run(prepare(artifact, sample)))
            for name in names:
                np.lib.format.write_array(file, np.asarray(outputs[name], order="C"), allow_pickle=False)
        return {**runtime.describe(), "objections": getattr(runtime, "objections", list)()}


def main(runtime_class: Any) -> None:
    serve(partial(infer, runtime_class))
