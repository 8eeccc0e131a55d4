"""Runs in the TensorFlow toolchain: converts and runs every lowered model in a folder, in one process."""

import contextlib
import sys
import traceback
from pathlib import Path

from toolchain.engine.files import files_in
from toolchain.targets.edgetpu.conversion.converter import convert
from toolchain.targets.edgetpu.conversion.tracing import trace
from toolchain.targets.edgetpu.litert import run_few, run_plain
from toolchain.targets.edgetpu.plain import check

for case in Path(sys.argv[1]).iterdir():
    lowered, samples = files_in(case / "lowered"), case / "samples.bin"
    try:
        convert(case, lowered, samples, "int8" if "int8" in case.name else "uint8")
        check(case, case / "model.tflite", case / "ends.json", lowered.get("tail.onnx"), "net", several_parts=False)
        run_plain(case, case / "model.tflite", case / "artifact.json", samples)
        for name in ("few", "trace"):
            (case / name).mkdir()
        run_few(case / "few", case / "model.tflite", case / "ends.json", samples)
        if case.name == "spoilt":
            with contextlib.chdir(case / "trace"):
                trace(case / "trace", lowered, samples, samples, "uint8")
    except Exception:
        (case / "error").write_text(traceback.format_exc())
