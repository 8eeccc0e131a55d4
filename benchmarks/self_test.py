"""How much room the self-test leaves between other rounding, which must pass, and faults, which must not.

Usage: .venv/bin/python benchmarks/self_test.py FOLDER
FOLDER is an unpacked onnx-int8 bundle of models that take one colour image, channels first.
"""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from toolchain.board.selftest import check_answers
from toolchain.onnx_graph.runtime import Session

CASES = {  # whether onnxruntime fuses to integer operators, and what happens to the prepared input
    "as built": (True, lambda fed: fed),
    "other rounding": (False, lambda fed: fed),
    "red and blue swapped": (True, lambda fed: fed[:, ::-1]),
    "pixels taken for planes": (True, lambda fed: fed.transpose(0, 2, 3, 1).reshape(fed.shape)),
    "input lost": (True, np.zeros_like),
}


def runtime_for(folder, model, fused, change):
    session = Session(folder / model["file"], optimize=fused)
    spec = model["inputs"][0]
    assert spec["layout"] == "NCHW"
    return SimpleNamespace(run=lambda inputs: list(session({spec["name"]: change(inputs[0])}).values()))


def main():
    folder = Path(sys.argv[1])
    for model in json.loads((folder / "manifest.json").read_text())["models"]:
        for title, (fused, change) in CASES.items():
            runtime = runtime_for(folder, model, fused, change)
            verdicts = list(check_answers(folder, runtime, model))
            outcome = "FAILS" if any(verdict == "FAIL" for verdict, _ in verdicts) else "passes"
            print(f"{model['name']}, {title}: {outcome}: {'; '.join(text for _, text in verdicts)}")


if __name__ == "__main__":
    main()
