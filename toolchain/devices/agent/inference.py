"""Runs a compiled file on stored samples. Sent by edgekiln, and removed when its job is done."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from toolchain.board.tensors import prepare, restore
from toolchain.devices.agent.serving import serve, stored_samples, tell
from toolchain.targets.onnx.runtime import Runtime  # in the script, it is that of the file's own target

OUTPUTS_FILE = "outputs.bin"


def infer(artifact: Mapping[str, Any], unit: str | None, first: int, count: int, total: int) -> dict[str, Any]:
    """The `count` samples here are part of `total`, and `first` came before them."""
    names, told = [each["name"] for each in artifact["outputs"]], 0.0
    with closing(Runtime(Path("model").resolve(), artifact, unit)) as runtime, Path(OUTPUTS_FILE).open("wb") as file:
        file.write(json.dumps({"names": names, "count": count}).encode() + b"\n")
        for done, sample in enumerate(stored_samples(Path()), first):
            if time.monotonic() - told > 0.2:
                told = time.monotonic()
                tell("running", done, total)
            outputs = restore(artifact, runtime.run(prepare(artifact, sample)))
            for name in names:
                np.lib.format.write_array(file, np.asarray(outputs[name], order="C"), allow_pickle=False)
        return {**runtime.describe(), "objections": getattr(runtime, "objections", list)()}


if __name__ == "__main__":
    serve(infer)
