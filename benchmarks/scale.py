"""Peak memory and time of a cold build with 500 and with 5,000 images, as ratios in one run.

Usage: .venv/bin/python benchmarks/scale.py MODEL IMAGES [--decoder yolox] [--targets onnx rknn]
Both sets are made of altered copies of IMAGES, and each is split into calibration and validation.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from costs import DOIT
from PIL import Image


def build(folder, count, options):
    """Seconds, and the megabytes of the largest process."""
    (folder / "images").mkdir(parents=True)
    for number, path in zip(range(count), itertools.cycle(sorted(options.images.iterdir()))):
        with Image.open(path) as image:
            image.convert("RGB").rotate(number / count * 10).save(folder / "images" / f"{number}.jpg")
    task = f'task = "detection"\ndecoder = "{options.decoder}"' if options.decoder else 'task = "classification"'
    (folder / "models.toml").write_text(
        f'[datasets.all]\nsource = "images"\n[models.net]\nsource = {json.dumps(str(options.model.resolve()))}\n'
        f'{task}\ncalibration = "all"\ntargets = {json.dumps(options.targets)}\n'
        f'input = {{ preset = "{options.preset}" }}\ngate = {{ max_drop = 1 }}\n'
    )
    started = time.monotonic()
    variables = os.environ | {"EDGEKILN_CACHE": str(folder / "store")}
    process = subprocess.Popen(DOIT, cwd=folder, env=variables, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit((folder / "artifacts/last-run.json").read_text())
    return time.monotonic() - started, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--decoder")
    parser.add_argument("--preset", default="unit")
    parser.add_argument("--targets", nargs="+", default=["onnx"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        figures = {count: build(Path(scratch, str(count)), count, options) for count in (500, 2750, 5000)}
    for count, (seconds, megabytes) in figures.items():
        print(f"{count:>5} images: {seconds:6.1f} s, {megabytes:5.0f} MB")
    (small, low), (middle, _), (large, high) = figures.values()
    print(f"Peak memory, 5,000 over 500: {high / low:.2f}")
    print(
        f"Time for the last 2,250 images over the 2,250 before (1 is linear): {(large - middle) / (middle - small):.2f}"
    )


if __name__ == "__main__":
    main()
