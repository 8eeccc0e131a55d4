"""Runs in the SDK's own Python: puts each sample in samples/ through the simulator, into outputs/."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import memryx
import numpy as np

from toolchain.board.arrays import Tensors
from toolchain.board.entries import ModelEntry
from toolchain.board.state import carrier_beside
from toolchain.board.tensors import prepare, restore
from toolchain.targets.memryx.runtime import Route


def main() -> None:
    artifact = json.loads(Path("artifact.json").read_text())
    if not hasattr(getattr(memryx, "Simulator", None), "infer"):
        Path("unable").write_text("This SDK's simulator returns no outputs")
        return
    route = Route(Path(), artifact)
    simulator = memryx.Simulator(dfp=artifact["file"], verbose=0)
    # Which layout it takes is not documented. The first that it accepts is kept.
    layouts = [True, False]  # the values of `model_layout` that are still to try
    shapes = [port["shape"] for port in artifact["ports"]["outputs"]]

    def run(sample: Tensors) -> Tensors:
        values = route.begin(prepare(artifact, sample))
        answer = _infer(simulator, route=route, values=values, layouts=layouts, index=artifact["model_index"])
        model_layout = layouts[0] and [list(each.shape) for each in answer] == shapes
        return restore(artifact, route.end(values, answer, model_layout))

    files = sorted(Path("samples").iterdir())
    samples = (_read_sample(file, artifact) for file in files)
    starts = set(json.loads(Path("starts.json").read_text()))
    for file, outputs in zip(files, carrier_beside(Path(), artifact).along(run, samples, starts)):
        np.savez(Path("outputs", file.name), *outputs.values())


def _read_sample(file: Path, artifact: ModelEntry) -> Tensors:
    with np.load(file) as stored:
        return {spec["name"]: stored[key] for spec, key in zip(artifact["inputs"], stored.files)}


def _infer(simulator: Any, route: Route, values: dict[str, np.ndarray], layouts: list[bool], index: int) -> list[Any]:
    """Simulates one frame. A layout that the simulator refuses is dropped from `layouts`, and the next is tried."""
    frame = route.frame(values, layouts[0])
    try:
        answer = simulator.infer(frame[0] if len(frame) == 1 else frame, model_idx=index)
    except Exception as error:  # it raises its own classes, and the built-in ones
        print(error, file=sys.stderr)
        del layouts[0]
        if not layouts:
            raise
        return _infer(simulator, route=route, values=values, layouts=layouts, index=index)
    while isinstance(answer, (list, tuple)) and len(answer) == 1:
        answer = answer[0]
    return list(answer) if isinstance(answer, (list, tuple)) else [answer]


if __name__ == "__main__":
    main()
