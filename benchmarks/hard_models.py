"""The CPU time of quantizing three models that plain int8 ruins, for the rk3588 with default settings.

Usage: .venv/bin/python benchmarks/hard_models.py CORPUS [--beside CHECKOUT] [--models NAME ...]
That is calibration, the search and learning. Each model is imported, and its images decoded, before the timing starts.
"""

import argparse
import json
import tempfile
from pathlib import Path

from costs import THIS, add_beside_option, total

TOOLCHAINS = ("base", "torch", "neural-compressor", "learning")
PROJECT = """\
[datasets]
imagenet = { source = "@/imagenet/calibration" }
imagenet-few = { source = "@/imagenet/validation", limit = 4 }
coco = { source = "@/coco/calibration" }
coco-few = { source = "@/coco/validation/images", limit = 4 }

[models.net]
targets = ["rknn"]
"""
CLASSIFIER = 'task = "classification"\ncalibration = "imagenet"\nvalidation = "imagenet-few"\n'
DETECTOR = 'task = "detection"\ncalibration = "coco"\nvalidation = "coco-few"\n'
MODELS = {
    "mobilenetv3-small": CLASSIFIER + 'source = "hf://timm/mobilenetv3_small_100.lamb_in1k"\n',
    "efficientnet-b0": CLASSIFIER + 'source = "hf://timm/tf_efficientnet_b0.ns_jft_in1k"\n',
    "yolox-nano": DETECTOR + 'source = "@/models/yolox_nano.onnx"\ninput.preset = "yolox"\n',
}


def quantizing(checkout, name, corpus):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "models.toml").write_text((PROJECT + MODELS[name]).replace('"@/', json.dumps(f"{corpus}/")[:-1]))
        checkout.doit(folder, "samples", "probe")
        return checkout.doit(folder, "quantize")


def print_row(name, ours, theirs=None):
    beside = f" {theirs.cpu:.0f} | {ours.cpu / theirs.cpu:.2f} |" if theirs else ""
    print(f"| {name} | {ours.cpu:.0f} |{beside}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    add_beside_option(parser)
    options = parser.parse_args()
    checkouts = list(filter(None, (THIS, options.beside)))
    for checkout in checkouts:
        checkout.prepare(*TOOLCHAINS)

    headings = ["Model", "CPU s", *(["The other checkout", "Ratio"] if options.beside else [])]
    print(f"| {' | '.join(headings)} |\n|{' --- |' * len(headings)}")
    rows = []
    for name in options.models:
        rows.append([quantizing(checkout, name, options.corpus.resolve()) for checkout in checkouts])
        print_row(name, *rows[-1])
    print_row("All", *map(total, zip(*rows, strict=True)))


if __name__ == "__main__":
    main()
