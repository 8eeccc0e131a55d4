"""Real models with default settings, for Rockchip chips and the Edge TPU, beside the toolkit's own quantizer.

Usage: .venv/bin/python benchmarks/zoo/run.py CORPUS FOLDER [--models NAME ...]
It is one build, of a project that is written to FOLDER and kept. docs/measurements.md describes the corpus.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from texts import write_texts

HERE = Path(__file__).parent
DOIT = [Path(sys.executable).with_name("doit"), "--file", HERE.parents[1] / "dodo.py", "--dir", "."]
THREADS = ["-n", "8"]  # more than there are cores, since many steps only wait for their twin

# Each model is declared four times, under these endings. Steps that they have in common run once.
SETTINGS = {
    "": 'targets = ["rknn", "edgetpu", "onnx"]\nrknn.chips = ["rk3588", "rk3566", "rv1106"]\nedgetpu.optional = true\n'
    "onnx.all_int8 = true",
    ".hybrid": 'targets = ["rknn"]\nrknn.route = "hybrid"',
    ".qdq": 'targets = ["rknn"]\nrknn.route = "qdq"',
    ".toolkit": 'targets = ["rknn"]\nrknn.quantizer = "normal"',
}
TRANSFORMERS = ("dinov2-small",)  # which are not asked to do without float
QUANTIZED = ("resnet8-int8",)  # which leave the toolkit's quantizer nothing to do
SCORED = ("rknn:{}:rk3588", "rknn:{}:rk3566", "rknn:{}.hybrid", "rknn:{}.qdq", "rknn:{}.toolkit")
HEADINGS = (
    *("Model", "Metric", "Float", "rk3588", "In float", "Gate", "rk3566"),
    *("By hybrid", "By QDQ", "Toolkit's own", "rv1106", "All int8", "TFLite"),
)


def write_project(folder, corpus, wanted):
    text = (HERE / "zoo.toml").read_text().replace('"@/', json.dumps(f"{corpus}/")[:-1])
    datasets, *tables = re.split(r"^\[models\.(.+)\]\n", text, flags=re.MULTILINE)
    models = {name: table for name, table in zip(tables[::2], tables[1::2], strict=True) if name in (wanted or [name])}
    for name, table in models.items():
        datasets += "".join(f'[models."{name}{ending}"]\n{more}\n{table}\n' for ending, more in SETTINGS.items())
    write_texts(folder)
    shutil.copy(HERE / "readers.py", folder)
    (folder / "models.toml").write_text(datasets)
    return list(models)


def tasks(name):
    yield from (f"validate:{each.format(name)}" for each in (SCORED[:-1] if name in QUANTIZED else SCORED))
    if name not in TRANSFORMERS:
        yield from (f"compile:rknn:{name}:rv1106", f"validate:onnx:{name}", f"rehearse:edgetpu:{name}")


def score(result, key="value"):
    return f"{100 * result[key]:.1f}" if result.get(key) is not None else "fails"


def row(name, results, folder):
    def of(variant, ending=""):
        return results.get((name + ending, variant), {})

    def by(route):
        result = of("rknn-rk3588", f".{route}")
        return score(result if result.get("compilation", {}).get("route") == route else {})

    ours = of("rknn-rk3588")
    all_int8 = small_chip(folder / "artifacts" / name / "rknn-rv1106"), score(of("onnx-int8")), score(of("edgetpu"))
    return (
        *(name, ours.get("metric") or "", score(ours, "reference"), score(ours)),
        *(f"{ours.get('float_mac_share') or 0:.0%}", ours.get("status", ""), score(of("rknn-rk3566"))),
        *(by("hybrid"), by("qdq")),
        "" if name in QUANTIZED else score(of("rknn-rk3588", ".toolkit")),
        *(("", "", "") if name in TRANSFORMERS else all_int8),
    )


def small_chip(folder):
    if not any(folder.glob("*.rknn")):
        return "refused"
    return "with a tail" if any(folder.glob("*.tail.onnx")) else "compiles"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+")
    options = parser.parse_args()
    names = write_project(options.folder, options.corpus.resolve(), options.models)
    subprocess.run(
        [*DOIT, *THREADS, *(task for name in names for task in tasks(name))], cwd=options.folder, stdout=sys.stderr
    )

    report = json.loads((options.folder / "artifacts/report.json").read_text())
    results = {(each["model"], each["variant"]): each for each in report["results"]}
    for cells in (HEADINGS, ["---"] * len(HEADINGS), *(row(name, results, options.folder) for name in names)):
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
