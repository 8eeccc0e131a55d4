"""Runs in the TensorFlow toolchain: converts and runs every lowered model in a folder, in one process."""

import contextlib
import sys
import traceback
from pathlib import Path

from toolchain.engine.files import files_in
from toolchain.records.files import ModelFiles
from toolchain.targets.edgetpu.requests import Precheck
from toolchain.targets.edgetpu.workers.precheck import precheck
from toolchain.targets.tflite.requests import Convert, RunFew, RunPlain, Trace
from toolchain.targets.tflite.workers.conversion.converter import convert
from toolchain.targets.tflite.workers.conversion.tracing import trace
from toolchain.targets.tflite.workers.litert import run_few, run_plain

for case in Path(sys.argv[1]).iterdir():
    lowered = ModelFiles(files_in(case / "lowered"))
    samples = case / "samples.bin"
    model = case / "model.tflite"
    ends = case / "ends.json"
    try:
        convert(case, Convert(model=lowered, calibration=samples, ends="int8" if "int8" in case.name else "uint8"))
        precheck(case, Precheck(model=model, ends=ends, tail=lowered.tail, name="net"))
        run_plain(case, RunPlain(model=model, artifact=case / "artifact.json", samples=samples))
        for name in ("few", "trace"):
            (case / name).mkdir()
        run_few(case / "few", RunFew(model=model, ends=ends, samples=samples))
        if case.name == "spoilt":
            with contextlib.chdir(case / "trace"):
                trace(case / "trace", Trace(model=lowered, calibration=samples, samples=samples, ends="uint8"))
    except Exception:
        (case / "error").write_text(traceback.format_exc())
