"""edgekiln's int8 beside rknn-toolkit2's own calibration, in the simulator, in one run.

Usage: .venv/bin/python benchmarks/accuracy.py CORPUS [--models yolox ...] [--toolkit normal kl mmse]
With `--target edgetpu`, the full-integer TFLite file in LiteRT instead.
docs/measurements.md describes the corpus.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from costs import DOIT, REPOSITORY

sys.path.insert(0, str(REPOSITORY / "tests"))
from kit import models

MEDIAPIPE = "pypi://mediapipe==0.10.14/mediapipe/modules"

DATASETS = """
[datasets]
imagenet = { source = "@/imagenet/calibration" }
imagenet-val = { source = "@/imagenet/validation", labels = "@/imagenet/validation.csv" }
imagenet-32 = { source = "@/imagenet/calibration", limit = 32 }
imagenet-val-100 = { source = "@/imagenet/validation", labels = "@/imagenet/validation.csv", limit = 100 }
coco = { source = "@/coco/calibration" }
coco-val = { source = "@/coco/validation/images", labels = "@/coco/validation/labels" }
coco-val-unlabelled = { source = "@/coco/validation/images" }
"""
IMAGENET = 'task = "classification"\ncalibration = "imagenet"\nvalidation = "imagenet-val"'
UNLABELLED = 'calibration = "coco"\nvalidation = "coco-val-unlabelled"\ninput.preset = "unit"'
MODELS = {
    "yolox": 'source = "@/models/yolox_nano.onnx"\ntask = "detection"\ndecoder = "yolox"\n'
    'calibration = "coco"\nvalidation = "coco-val"\ninput.preset = "yolox"',
    "resnet18": f'source = "hf://timm/resnet18.a1_in1k"\n{IMAGENET}',
    "resnet50": f'source = "hf://timm/resnet50.a1_in1k"\n{IMAGENET}',
    "vit": 'source = "hf://google/vit-base-patch16-224"\ntask = "classification"\n'
    'calibration = "imagenet-32"\nvalidation = "imagenet-val-100"',
    "joined": f'source = "joined.onnx"\n{UNLABELLED}',  # generated: boxes up to 640 and scores in one output
    "vww": f'source = "@/models/vww_96.h5"\ntask = "classification"\n{UNLABELLED}',
    "palm": f'source = "{MEDIAPIPE}/palm_detection/palm_detection_lite.tflite"\n{UNLABELLED}',
    "hand": f'source = "{MEDIAPIPE}/hand_landmark/hand_landmark_lite.tflite"\n{UNLABELLED}',
}
OURS = {"default": "", "all-int8": "rknn.all_int8 = true", "plain": "quantize.recover = false"}


def doit(folder, task):
    """CPU seconds, and the megabytes of the largest process."""
    process = subprocess.Popen([*DOIT, task], cwd=folder, stdout=subprocess.DEVNULL)
    usage = os.wait4(process.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure(folder, corpus, model, target, settings, task):
    text = f'{DATASETS}[models.net]\ntargets = ["{target}"]\n{MODELS[model]}\n{settings}\n'
    (folder / "models.toml").write_text(text.replace('"@/', json.dumps(f"{corpus}/")[:-1]))
    doit(folder, "samples")
    seconds, megabytes = doit(folder, task)
    doit(folder, "validate")
    (result,) = json.loads((folder / "artifacts/report.json").read_text())["results"]
    if result["value"] is None:
        return result["reason"]
    low, high = result["drop_interval"]
    figures = f"{result['metric']:<9} {result['reference']:.3f} {result['value']:.3f}  {low:6.3f} to {high:6.3f}"
    return f"{figures} {result['float_mac_share']:9.1%} {seconds:6.0f} {megabytes:7.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--ours", nargs="*", choices=OURS, default=list(OURS))
    parser.add_argument("--toolkit", nargs="*", choices=("normal", "kl", "mmse"), default=["normal", "kl"])
    parser.add_argument("--target", choices=("rknn", "edgetpu"), default="rknn")
    options = parser.parse_args()
    # Each mode's settings, and the task in which it quantizes.
    modes = {f"edgekiln {mode}": (OURS[mode], "quantize") for mode in options.ours}
    modes |= {f"toolkit {mode}": (f'rknn.quantizer = "{mode}"', "compile") for mode in options.toolkit}
    if options.target == "edgetpu":
        modes = {"edgekiln all-int8": ("edgetpu.optional = true", "quantize")}

    print(f"{'Model':<9}{'Mode':<18}Metric    Float Built    Drop, 95%      In float  CPU s Peak MB")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["EDGEKILN_CACHE"] = f"{scratch}/store"
        models.save(models.boxes_and_scores(), Path(scratch, "joined.onnx"))
        for model in options.models:
            for mode, how in modes.items():
                figures = measure(Path(scratch), options.corpus.resolve(), model, options.target, *how)
                print(f"{model:<9}{mode:<18}{figures}", flush=True)


if __name__ == "__main__":
    main()
