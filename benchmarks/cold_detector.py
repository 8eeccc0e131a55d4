"""YOLO11n for four RKNN chips from cold, converted and scored on 128 images, beside the toolkit's usual scripts.

Usage: .venv/bin/python benchmarks/cold_detector.py CORPUS [--beside CHECKOUT] [--no-scripts]
For each chip, one script follows the recipe of Rockchip's rknn_model_zoo: it converts the model without its head, with
the toolkit's defaults, simulates it, and decodes the maps itself. Another has pycocotools score the boxes. Neither runs
the float model, as edgekiln does. The toolchains are installed, and the head is cut off, before anything is timed.
With --beside, another checkout of edgekiln also does the cold build.
"""

import argparse
import json
import tempfile
from pathlib import Path

from cold import CHIPS, TOOLCHAINS
from costs import THIS, add_beside_option, cost, print_beside, total
from PIL import Image

from toolchain.sources.environments import BASE
from toolchain.targets.rknn.target import TOOLKITS

PROJECT = """\
datasets.cal.source = "{0}/coco/calibration"
datasets.val = {{ source = "{0}/coco/validation/images", labels = "{0}/coco/validation/labels" }}
targets.rknn.chips = {1}

[models.net]
source = "{0}/models/yolo11n.onnx"
task = "detection"
decoder = "yolo11"
calibration = "cal"
validation = "val"
targets = ["rknn"]
"""
SCRIPT = """\
import glob, json, sys
import cv2, numpy as np
from rknn.api import RKNN


def decode(distributions, chances, stride):
    label, row, column = np.nonzero(chances[0] > 0.001)
    odds = np.exp(distributions[0][:, row, column].T.reshape(-1, 4, 16))
    sides = odds @ np.arange(16) / odds.sum(2)
    corner = np.stack([column, row], 1) + 0.5 - sides[:, :2]
    return stride * np.hstack([corner, sides[:, :2] + sides[:, 2:]]), chances[0, label, row, column], label


corpus, chip = sys.argv[1:]
rknn = RKNN()
rknn.config(mean_values=[[0, 0, 0]], std_values=[[255, 255, 255]], target_platform=chip)
assert rknn.load_onnx("headless.onnx") == 0
assert rknn.build(do_quantization=True, dataset="dataset.txt") == 0
assert rknn.export_rknn(chip + ".rknn") == 0 == rknn.init_runtime()
found = []
for number, path in enumerate(sorted(glob.glob(corpus + "/coco/validation/images/*"))):
    image = cv2.imread(path)[..., ::-1]
    scale = 320 / max(image.shape)
    image = cv2.resize(image, None, fx=scale, fy=scale)
    image = np.pad(image, [(0, 320 - image.shape[0]), (0, 320 - image.shape[1]), (0, 0)], constant_values=114)
    maps = rknn.inference([image[None]])
    boxes, scores, label = map(np.concatenate, zip(*map(decode, maps[0::2], maps[1::2], (8, 16, 32))))
    for kept in cv2.dnn.NMSBoxesBatched(boxes, scores, label, 0.001, 0.7)[:300]:
        box = (boxes[kept] / scale).tolist()
        found.append({"image_id": number, "category_id": int(label[kept]), "bbox": box, "score": float(scores[kept])})
json.dump(found, open(chip + ".json", "w"))
"""
# What Rockchip's exporter gives at each stride: the boxes' distributions, and the classes after a sigmoid.
CUTTING = """\
import sys
import onnx

model, outputs = onnx.load(sys.argv[1] + "/models/yolo11n.onnx"), []
for level in range(3):
    boxes, logits = (f"/model.23/{branch}.{level}/{branch}.{level}.2/Conv_output_0" for branch in ("cv2", "cv3"))
    model.graph.node.append(onnx.helper.make_node("Sigmoid", [logits], [f"chances{level}"]))
    outputs += [boxes, f"chances{level}"]
headless = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(model)).extract_model(["images"], outputs)
onnx.save(headless, "headless.onnx")
"""
SCORING = """\
import sys
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

truth = COCO("truth.json")
evaluation = COCOeval(truth, truth.loadRes(sys.argv[1] + ".json"), "bbox")
evaluation.evaluate()
evaluation.accumulate()
evaluation.summarize()
open(sys.argv[1] + ".txt", "w").write(f"{evaluation.stats[0]:.3f}")
"""


def as_coco(folder):
    images = sorted((folder / "images").iterdir())
    boxes = []
    for number, path in enumerate(images):
        labels = folder / f"labels/{path.stem}.txt"
        width, height = Image.open(path).size
        for line in labels.read_text().splitlines() if labels.exists() else ():
            label, x, y, across, down = map(float, line.split())
            box = [(x - across / 2) * width, (y - down / 2) * height, across * width, down * height]
            about = {"id": len(boxes) + 1, "image_id": number, "category_id": int(label), "iscrowd": 0}
            boxes.append({**about, "bbox": box, "area": box[2] * box[3]})
    numbered = {"images": range(len(images)), "categories": range(80)}
    return {key: [{"id": each} for each in ids] for key, ids in numbered.items()} | {"annotations": boxes, "info": {}}


def by_scripts(folder, corpus):
    folder.mkdir()
    (folder / "dataset.txt").write_text("".join(f"{path}\n" for path in (corpus / "coco/calibration").iterdir()))
    (folder / "truth.json").write_text(json.dumps(as_coco(corpus / "coco/validation")))
    cost([BASE.python, "-c", CUTTING, corpus], folder)
    runs = total(cost([TOOLKITS["2.3.2"].python, "-c", SCRIPT, corpus, chip], folder) for chip in CHIPS)
    scorings = total(cost([BASE.python, "-c", SCORING, chip], folder) for chip in CHIPS)
    spent = total([runs, scorings])
    print("The scripts' mAP:", *((folder / f"{chip}.txt").read_text() for chip in CHIPS))
    print(f"The scripts, 4 times:   {spent}, of which {scorings.cpu:.1f} CPU s are scoring")
    return spent


def by_edgekiln(checkout, folder, corpus):
    folder.mkdir()
    (folder / "models.toml").write_text(PROJECT.format(corpus, json.dumps(CHIPS)))
    return checkout.doit(folder, "validate")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--no-scripts", action="store_true", help="leave out the toolkit's scripts")
    add_beside_option(parser)
    options = parser.parse_args()
    corpus = options.corpus.resolve()
    for checkout in filter(None, (THIS, options.beside)):
        checkout.prepare(*TOOLCHAINS)

    with tempfile.TemporaryDirectory() as root:
        scripts = None if options.no_scripts else by_scripts(Path(root, "scripts"), corpus)
        ours = by_edgekiln(THIS, Path(root, "ours"), corpus)
        share = f"   {ours.cpu / scripts.cpu:.2f} of that CPU time" if scripts else ""
        print(f"edgekiln, from cold:    {ours}{share}")
        if options.beside:
            print_beside(ours, by_edgekiln(options.beside, Path(root, "other"), corpus))


if __name__ == "__main__":
    main()
