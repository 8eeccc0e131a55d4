"""YOLO11n for four RKNN chips from cold, converted and scored on 128 images, beside the toolkit's usual scripts.

Usage: .venv/bin/python benchmarks/cold_detector.py CORPUS
For each chip, the script converts with the toolkit's defaults, simulates, and decodes the boxes. It is not charged
for computing mAP. The toolchains are installed first.
"""

import json
import sys
import tempfile
from pathlib import Path

from cold import CHIPS
from costs import DOIT, Cost, cost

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
import glob, sys
import cv2, numpy as np
from rknn.api import RKNN

corpus, chip = sys.argv[1:]
rknn = RKNN()
rknn.config(mean_values=[[0, 0, 0]], std_values=[[255, 255, 255]], target_platform=chip)
assert rknn.load_onnx(corpus + "/models/yolo11n.onnx") == 0
assert rknn.build(do_quantization=True, dataset="dataset.txt") == 0
assert rknn.export_rknn(chip + ".rknn") == 0 == rknn.init_runtime()
for path in glob.glob(corpus + "/coco/validation/images/*"):
    image = cv2.imread(path)[..., ::-1]
    scale = 320 / max(image.shape)
    image = cv2.resize(image, None, fx=scale, fy=scale)
    image = np.pad(image, [(0, 320 - image.shape[0]), (0, 320 - image.shape[1]), (0, 0)], constant_values=114)
    rows = rknn.inference([image[None]])[0][0].T
    at, label = np.nonzero(rows[:, 4:] > 0.001)
    boxes = np.hstack([rows[at, :2] - rows[at, 2:4] / 2, rows[at, 2:4]])
    cv2.dnn.NMSBoxesBatched(boxes, rows[at, 4 + label], label, 0.001, 0.7)
"""


def main():
    corpus = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as root:
        cost([DOIT[0].with_name("edgekiln"), "doctor", "--install", "base", "neural-compressor", "rknn-2.3.2"], root)
        Path(root, "models.toml").write_text(PROJECT.format(corpus, json.dumps(CHIPS)))
        Path(root, "dataset.txt").write_text("".join(f"{path}\n" for path in (corpus / "coco/calibration").iterdir()))
        runs = [cost([TOOLKITS["2.3.2"].python, "-c", SCRIPT, corpus, chip], root) for chip in CHIPS]
        ours, plain = (
            cost([*DOIT, "validate"], root, EDGEKILN_CACHE=f"{root}/store"),
            Cost(*map(sum, zip(*runs, strict=True))),
        )
    print(
        f"The script, four times: {plain}\nedgekiln, from cold:    {ours}   {ours.cpu / plain.cpu:.2f} of that CPU time"
    )


if __name__ == "__main__":
    main()
