"""How many more frames `model.stream` gives than one frame at a time, on three stand-in cores of an RK3588.

Usage: .venv/bin/python benchmarks/stream.py [BUNDLE] [--model NAME] [--small]
Each run of the network sleeps for 15 ms. All else is a bundle's own code, on 1080p frames. Without a BUNDLE, the model
letterboxes to 640 and has next to nothing to decode. That is the hard case, since a stream also hides the host's work.
An unpacked rknn-rk3588 BUNDLE is answered with the outputs of its self-test. With --small, the frames and the input
are 64 x 64, so that a busy host does not hide how well the cores are fed.
"""

import argparse
import sys
import tempfile
from itertools import repeat
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from kit.npu import Npu, rknn_bundle
from toolchain.board.bundles import load

NETWORK = 0.015  # seconds
FRAMES = 100  # one at a time. The stream gets three times as many, so that both take about as long
ROUNDS = 5
PIXELS = {
    "name": "x",
    "dtype": "uint8",
    "image": {
        "width": 640,
        "height": 640,
        "color": "rgb",
        "resize": "letterbox",
        "interpolation": "bilinear",
        "antialias": False,
    },
}


def known_outputs(bundle, entry):
    if "file" not in entry["self_test"]:
        return [np.zeros(each["shape"], np.float32) for each in entry["outputs"]]
    with np.load(bundle / entry["self_test"]["file"]) as known:
        return [known[f"output{at}_sample0"] for at in range(len(entry["outputs"]))]


def frames_per_second(answers):
    started = perf_counter()
    count = sum(1 for _ in answers)
    return count / (perf_counter() - started)


def compare(bundle, name, shape):
    npu = Npu("rk3588", seconds=NETWORK)
    sys.modules.update(npu.modules)
    frame = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    with load(bundle, name) as model:
        outputs = known_outputs(bundle, model.entry)
        npu.work = lambda inputs: outputs
        ratios = []
        for _ in range(ROUNDS):
            alone = frames_per_second(model(frame, color="bgr") for _ in range(FRAMES))
            streamed = frames_per_second(model.stream(repeat(frame, 3 * FRAMES), color="bgr"))
            ratios.append(streamed / alone)
            print(f"one at a time {alone:.1f}, streamed {streamed:.1f} frames per second: {ratios[-1]:.2f} times")
    print(f"Median: {median(ratios):.2f} times, with up to {npu.most_busy} cores busy at once.")
    print(f"Three cores that never wait would give {3 / NETWORK:.0f} frames per second.")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("bundle", type=Path, nargs="?")
    parser.add_argument("--model")
    parser.add_argument("--small", action="store_true")
    options = parser.parse_args()
    shape = (1080, 1920, 3)
    if options.small:
        shape = (64, 64, 3)
        PIXELS["image"].update(width=64, height=64)
    with tempfile.TemporaryDirectory() as folder:
        compare(options.bundle or rknn_bundle(Path(folder), inputs=[PIXELS]), options.model, shape)


if __name__ == "__main__":
    main()
