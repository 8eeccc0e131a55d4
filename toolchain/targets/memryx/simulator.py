"""Runs in the SDK's own Python: puts each sample in samples/ through the simulator, into outputs/."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import memryx
import numpy as np

from toolchain.targets.memryx.runtime import Route


def main() -> None:
    artifact = json.loads(Path("artifact.json").read_text())
    if not hasattr(getattr(memryx, "Simulator", None), "infer"):
        Path("unable").write_text("This SDK's simulator returns no outputs")
        return
    route = Route(Path(), artifact)
    simulator = memryx.Simulator(dfp=artifact["file"], verbose=0)
    # Which layout it takes is not documented. The first that it accepts is kept.
    layouts = [True, False]
    shapes = [port["shape"] for port in artifact["ports"]["outputs"]]
    for sample in sorted(Path("samples").iterdir()):
        with np.load(sample) as stored:
            values = route.begin([stored[name] for name in stored.files])
        answer = _infer(simulator, route=route, values=values, layouts=layouts, index=artifact["model_index"])
        model_layout = layouts[0] and [list(each.shape) for each in answer] == shapes
        np.savez(Path("outputs", sample.name), *route.end(values, answer, model_layout))


def _infer(simulator: Any, route: Route, values: dict[str, np.ndarray], layouts: list[bool], index: int) -> list[Any]:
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
