"""ResNet-18 compiled for four RKNN chips from cold, beside the toolkit's usual script, run once for each chip.

Usage: .venv/bin/python benchmarks/cold.py IMAGES [--cache ADDRESS] [--beside CHECKOUT] [--no-scripts]
Both sides start from one float ONNX file and the images in IMAGES, with their environments installed.
Then one chip is added, and a fresh checkout builds from a shared cache, which is a folder unless one is named.
With --beside, another checkout of edgekiln also does the cold build.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

from costs import THIS, add_beside_option, cost, print_beside, total

from toolchain.engine.checksums import read_sealed
from toolchain.targets.rknn.target import TOOLKITS

CHIPS = ["rk3588", "rk3576", "rk3568", "rk3566"]
ANOTHER = "rk3562"
TOOLCHAINS = ("base", "neural-compressor", "rknn-2.3.2")
PROJECT = """\
datasets.all = {{ source = {images} }}
datasets.few = {{ source = {images}, limit = 4 }}  # never run: the script does not validate either
targets.rknn.chips = {chips}

[models.net]
source = "{source}"
task = "classification"
calibration = "all"
validation = "few"
targets = ["rknn"]
input.preset = "imagenet"
"""
SCRIPT = """\
import sys
from rknn.api import RKNN

rknn = RKNN()
rknn.config(mean_values=[[123.675, 116.28, 103.53]], std_values=[[58.395, 57.12, 57.375]], target_platform=sys.argv[1])
assert rknn.load_onnx("net.onnx") == 0
assert rknn.build(do_quantization=True, dataset="dataset.txt") == 0
assert rknn.export_rknn(sys.argv[1] + ".rknn") == 0
"""


def doit(folder, images, task="compile", chips=CHIPS, source="../net.onnx", checkout=THIS, **variables):
    folder.mkdir(exist_ok=True)
    text = PROJECT.format(images=json.dumps(str(images)), chips=json.dumps(chips), source=source)
    (folder / "models.toml").write_text(text)
    return checkout.doit(folder, task, **variables)


def export_resnet(root, images):
    doit(root / "export", images, task="import", chips=CHIPS[:1], source="hf://timm/resnet18.a1_in1k")
    results = (read_sealed(path)["files"] for path in root.glob("export/store/*/results/*"))
    digest = next(files["model.onnx"] for files in results if "signature.json" in files)
    shutil.copyfile(next(root.glob(f"export/store/*/blobs/*/{digest}")), root / "net.onnx")


def megabytes(store):
    return round(sum(path.stat().st_size for path in store.glob("*/blobs/*/*")) / 1e6)


def measure(root, images, cache, beside):
    def script(chip):
        return cost([TOOLKITS["2.3.2"].python, "-c", SCRIPT, chip], root)

    (root / "dataset.txt").write_text("".join(f"{path}\n" for path in sorted(images.iterdir())))
    runs = [*map(script, CHIPS[:2])]
    cold = doit(root / "first", images)
    other = doit(root / "other", images, checkout=beside) if beside else None
    runs += map(script, CHIPS[2:])
    doit(root / "first", images, EDGEKILN_REMOTE_CACHE=cache)
    held = megabytes(root / "first/store")
    warm = doit(root / "second", images, EDGEKILN_REMOTE_CACHE=cache, EDGEKILN_ENVS=str(root / "no-toolchains"))
    more = doit(root / "first", images, chips=[*CHIPS, ANOTHER])
    once = script(ANOTHER)

    plain = total(runs)
    print(f"The script, four times: {plain}")
    print(f"edgekiln, from cold:    {cold}   {cold.cpu / plain.cpu:.2f} of that CPU time")
    if other:
        print_beside(cold, other)
    print(f"The script, once:       {once}")
    print(f"One more chip:          {more}   {more.cpu / once.cpu:.2f} of that CPU time")
    print(f"A fresh checkout:       {warm}   {warm.cpu / cold.cpu:.1%} and {warm.wall / cold.wall:.1%} of the cold one")
    steps = json.loads((root / "second/artifacts/last-run.json").read_text())["steps"]
    ran = sum(step["status"] == "built" for step in steps)
    installed = len(list(root.glob("no-toolchains/*/")))
    taken = megabytes(root / "second/store")
    print(f"It ran {ran} of {len(steps)} steps, installed {installed} toolchains, and took {taken} of {held} MB.")


def measure_only_edgekiln(root, images, beside):
    cold = doit(root / "first", images)
    print(f"edgekiln, from cold:    {cold}")
    if beside:
        print_beside(cold, doit(root / "other", images, checkout=beside))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--cache")
    parser.add_argument("--no-scripts", action="store_true", help="time only the cold build")
    add_beside_option(parser)
    options = parser.parse_args()
    images = options.images.resolve()
    for checkout in filter(None, (THIS, options.beside)):
        checkout.prepare(*TOOLCHAINS)

    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        export_resnet(root, images)
        if options.no_scripts:
            measure_only_edgekiln(root, images, options.beside)
        else:
            measure(root, images, options.cache or f"{root}/shared", options.beside)


if __name__ == "__main__":
    main()
