"""Real models with default settings for the rk3588, beside float16, the toolkit's own int8 and NNCF.

Usage: .venv/bin/python benchmarks/zoo/run.py CORPUS FOLDER [--models NAME ...] [--columns NAME ...] [--nncf PYTHON]
docs/reference/measurements.md describes the corpus and the columns.
PYTHON is an interpreter that has nncf, onnx and onnxruntime.

The projects and their stores are kept in FOLDER, so a later run there builds only what is missing or out of date.
It measures the chosen columns of the chosen models again, and prints those beside all that earlier runs there measured.
The columns `ms`, `float16-ms` and `toolkit-ms` only compile. Those with a score also simulate, which takes far longer.
"""

import argparse
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from builds import FAILS, HERE, Build, check_models, line, print_table, read_zoo, score
from costs import REPOSITORY, THIS, cost

from toolchain.release.estimated_time import milliseconds

VARIANT = "rknn-rk3588"
TOOLCHAINS = ("base", "neural-compressor", "learning")  # installed first, so that no model is charged for them
TRANSFORMERS = ("vit-b16", "dinov2-small")  # which are not asked to do without float
QUANTIZED = ("resnet8-int8",)  # which leave a quantizer nothing to do
FOR_NNCF = ("yolo11n", "yolox-nano")
HEADINGS = (
    *("Model", "Metric", "Float", "Default", "Precision", "In float", "Gate", "With fallback", "Toolkit's int8"),
    *("Default, ms", "Float16, ms", "Toolkit's, ms", "Over toolkit's", "CPU s", "NNCF", "All int8", "TFLite"),
)


class Row:
    """One model's cells. Each of the methods in COLUMNS measures some, and gives them by their headings."""

    def __init__(self, zoo, name, folder, nncf):
        self._zoo = zoo
        self._name = name
        self._nncf = nncf
        self._folder = folder / name
        self._build = partial(Build, zoo, name, folder)
        self._file = self._folder / "cells.json"
        self._cells = json.loads(self._file.read_text()) if self._file.exists() else {}

    def measure(self, columns):
        for column in columns:
            self._cells |= COLUMNS[column](self)
            self._folder.mkdir(exist_ok=True)
            self._file.write_text(json.dumps(self._cells, indent=2))
        print(line(self.cells().values()), file=sys.stderr, flush=True)

    def cells(self):
        """Those that have been measured, in this run or an earlier one, as text."""
        if not self._cells:
            return {}
        cells = {key: each if isinstance(each, str) else milliseconds(each) for key, each in self._cells.items()}
        cells["Model"] = self._name
        ours = self._cells.get("Default, ms")
        theirs = self._cells.get("Toolkit's, ms")
        if isinstance(ours, float) and isinstance(theirs, float):
            cells["Over toolkit's"] = f"{ours / theirs:.2f}"
        return {heading: cells[heading] for heading in HEADINGS if heading in cells}

    def cpu(self):
        """Times the quantizer, once the model is imported and its images are decoded."""
        if self._name in QUANTIZED:
            return {}
        build = self._build("default")
        build.run("samples", "probe")
        prepared = build.steps()
        seconds = build.run("quantize")
        statuses = {status for task, status in build.steps().items() if task not in prepared}
        # A run that found some of the work in the store says nothing of its cost.
        return {"CPU s": f"{seconds:.0f}"} if statuses == {"built"} else {}

    def default_ms(self):
        artifact = self._build("default").compiled()
        if artifact is None:
            return {"Default, ms": FAILS, "Precision": "", "In float": ""}
        return {
            "Default, ms": _time(artifact),
            "Precision": artifact.precision,
            "In float": f"{artifact.float_mac_share:.0%}",
        }

    def default(self):
        result = self._build("default").result(VARIANT, "bundle")
        return self.default_ms() | {
            "Metric": result.get("metric") or "",
            "Float": score(result, "reference"),
            "Default": score(result),
            "Gate": result.get("status", "failed"),
        }

    def fallback(self):
        """Only for a model whose default build is known not to pass."""
        if self._cells.get("Gate", "passed") == "passed":
            return {"With fallback": ""}
        result = self._build("fallback", fallback=True).result(VARIANT, "bundle")
        if result.get("status") != "passed":
            return {"With fallback": FAILS}
        chosen = result["fallback"]["attempts"][-1]["name"]
        return {"With fallback": f"{score(result)} in {milliseconds(result['estimated_ms'])} ms, {chosen}"}

    def float16_ms(self):
        return {"Float16, ms": _time(self._build("float16", rknn={"precision": "float16"}).compiled())}

    def toolkit_ms(self):
        return {} if self._name in QUANTIZED else {"Toolkit's, ms": _time(self._by_toolkit().compiled())}

    def toolkit(self):
        if self._name in QUANTIZED:
            return {}
        return self.toolkit_ms() | {"Toolkit's int8": score(self._by_toolkit().result(VARIANT, "validate"))}

    def nncf(self):
        """Its file is scored as a source that came quantized, which the gate runs unchanged in onnxruntime."""
        if self._nncf is None or self._name not in FOR_NNCF:
            return {}
        model = self._zoo["models"][self._name]
        build = self._build("default")
        build.run("samples", "probe")
        quantized = self._folder / "nncf.onnx"
        files = (
            build.project.stored(f"import:{self._name}", "model.onnx"),
            build.project.stored(f"contract:{self._name}", "contract.json"),
            build.project.stored(f"samples:{self._name}:{model['calibration']}", "samples.bin"),
        )
        command = [self._nncf, HERE / "with_nncf.py", *files, quantized]
        spent = cost(command, self._folder, PYTHONPATH=str(REPOSITORY), NNCF_CI="1")  # which sends no telemetry
        fed = model.get("input", {"preset": "ultralytics"})  # which the source's metadata said, and this file lacks
        scoring = self._build("nncf", source=str(quantized), targets=["onnx"], input=fed)
        return {"NNCF": f"{score(scoring.result('onnx-int8', 'validate'), 'reference')} in {spent.cpu:.0f} s"}

    def all_int8(self):
        if self._name in TRANSFORMERS:
            return {}
        build = self._build("all-int8", rknn={"precision": "int8", "all_int8": True})
        return {"All int8": score(build.result(VARIANT, "validate"))}

    def tflite(self):
        if self._name in TRANSFORMERS:
            return {}
        build = self._build("tflite", targets=["edgetpu"], edgetpu={"optional": True})
        return {"TFLite": score(build.result("edgetpu", "rehearse"))}

    def _by_toolkit(self):
        recipe = self._zoo["recipes"].get(self._name, {})
        return self._build("recipe", rknn={"quantizer": "normal", "precision": "int8"}, **recipe)


# In the order in which they are measured: `cpu` before anything has quantized, and `fallback` after the gate.
COLUMNS = {
    "cpu": Row.cpu,
    "ms": Row.default_ms,
    "default": Row.default,
    "fallback": Row.fallback,
    "float16-ms": Row.float16_ms,
    "toolkit-ms": Row.toolkit_ms,
    "toolkit": Row.toolkit,
    "nncf": Row.nncf,
    "all-int8": Row.all_int8,
    "tflite": Row.tflite,
}


def _time(artifact):
    return FAILS if artifact is None else float(artifact.estimated_ms)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+")
    parser.add_argument("--columns", nargs="*", choices=COLUMNS, default=list(COLUMNS), help="with none, only prints")
    parser.add_argument("--nncf", type=Path)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="the models that are built at a time")
    options = parser.parse_args()
    folder = options.folder.resolve()
    zoo = read_zoo(options.corpus, folder)
    check_models(parser, options.models or (), zoo)

    rows = {name: Row(zoo, name, folder, options.nncf) for name in zoo["models"]}
    if columns := [column for column in COLUMNS if column in options.columns]:
        THIS.prepare(*TOOLCHAINS)
        with ThreadPoolExecutor(options.jobs) as pool:
            list(pool.map(lambda name: rows[name].measure(columns), options.models or rows))

    measured = [cells for row in rows.values() if (cells := row.cells())]
    headings = [heading for heading in HEADINGS if any(cells.get(heading) for cells in measured)]
    print_table(headings, [[cells.get(heading, "") for heading in headings] for cells in measured])


if __name__ == "__main__":
    main()
