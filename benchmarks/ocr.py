"""Scores examples/ocr in Rockchip's simulator, beside its float pipeline and the source models at full width.

Usage: .venv/bin/python benchmarks/ocr.py FOLDER [--pages 30]
The source models are run by RapidOCR, whose wheel they come from, with its default settings. It gives each line to the
recogniser whole, at that line's own width.
"""

import argparse
import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from costs import DOIT

from toolchain.pipelines.workers.texts import Line, errors_of

EXAMPLE = Path(__file__).parents[1] / "examples/ocr"
SEED = 2  # of the validation pages, which are others than the example's own
RAPIDOCR = """
import json, sys
from rapidocr_onnxruntime import RapidOCR
read = RapidOCR(intra_op_num_threads=1)
print(json.dumps([[line[:2] for line in read(path, use_cls=False)[0] or []] for path in sys.argv[1:]]))
"""


def line(outline, text):
    return Line(outline=np.array(outline, float), text="".join(text.split()))


def labelled_pages(folder):
    rows = (row.split("\t") for row in (folder / "label.txt").read_text().splitlines())
    return {folder / name: json.loads(labels) for name, labels in rows}


def read_by_source(folder, pages):
    """Gives each page's outlines and texts."""
    uv = Path(sys.executable).with_name("uv")
    python = folder / "rapidocr/bin/python"
    subprocess.run([uv, "venv", "-q", "--allow-existing", "--python", sys.executable, folder / "rapidocr"], check=True)
    # Its own choice of OpenCV needs a display's libraries.
    needs = ["opencv-python-headless", "onnxruntime", "pillow", "pyclipper", "pyyaml", "shapely", "six", "tqdm"]
    subprocess.run([uv, "pip", "install", "-q", "-p", python, *needs], check=True)
    subprocess.run([uv, "pip", "install", "-q", "-p", python, "--no-deps", "rapidocr-onnxruntime==1.4.4"], check=True)
    return json.loads(subprocess.check_output([python, "-c", RAPIDOCR, *pages]))


def char_accuracy(found, pages):
    """By the measure of a pipeline's gate."""
    errors = [
        errors_of([line(*each) for each in lines], [line(each["points"], each["transcription"]) for each in labels])
        for lines, labels in zip(found, pages.values(), strict=True)
    ]
    return 1 - sum(each.wrong for each in errors) / sum(each.wanted for each in errors)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pages", type=int, default=30)
    options = parser.parse_args()
    folder = options.folder.resolve()

    shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns("artifacts", "texts"), dirs_exist_ok=True)
    shutil.rmtree(folder / "texts/validation", ignore_errors=True)
    write_pages = runpy.run_path(str(EXAMPLE / "draw_texts.py"))["write_pages"]
    write_pages(folder / "texts/calibration", count=24, seed=0)
    write_pages(folder / "texts/validation", count=options.pages, seed=SEED)
    subprocess.run([*DOIT, "build"], cwd=folder, check=True)

    results = json.loads((folder / "artifacts/report.json").read_text())["results"]
    (built,) = (each for each in results if each["model"] == "ocr")
    pages = labelled_pages(folder / "texts/validation")
    lengths = [len(each["transcription"]) for labels in pages.values() for each in labels]
    print(f"{len(pages)} pages, {len(lengths)} lines of {min(lengths)} to {max(lengths)}, {sum(lengths):,} characters")
    print(f"The source models at full width: {char_accuracy(read_by_source(folder, pages), pages):.2%}")
    print(f"The float pipeline: {built['reference']:.2%}")
    print(f"The bundle's, in the simulator: {built['value']:.2%}")


if __name__ == "__main__":
    main()
