"""Runs in the RKNN toolchain, as the receiver of a bundle who has the simulator in place of a board.

The simulator loads no .rknn file. So the network is built again, and must export to the very bytes in the bundle.
Arguments: the unpacked bundle, the four files that it was compiled from, and the images.
"""

import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np

from toolchain.records.files import ModelFiles
from toolchain.targets.rknn.requests import Approach, ForChip
from toolchain.targets.rknn.workers import patches
from toolchain.targets.rknn.workers.network import Network
from toolchain.targets.rknn.workers.toolkit import Built

bundle, encodings, contract, samples, extremes, *images = map(Path, sys.argv[1:])
(model,) = json.loads((bundle / "manifest.json").read_text())["models"]
files = {"encodings.onnx": encodings, "contract.json": contract, "samples.bin": samples, "extremes.json": extremes}
how = model["compilation"]
request = ForChip(model=ModelFiles(files), calibration=files, chip=model["runtime"]["chip"], config=how["config"])
network = Network.read(request)
patches.skip_surveys = lambda _: None  # so the equal bytes also show that the build's shortcut changes nothing
built = Built(network, Approach(how["route"], how["disabled_rules"], how["float_nodes"]), to_export=True)
built.export(Path("again.rknn"))
assert Path("again.rknn").read_bytes() == (bundle / model["file"]).read_bytes()
simulator = built._rknn
simulator.init_runtime()


def as_the_manifest_says(path, spec):
    rule = spec["image"]
    pixels = cv2.imread(str(path))
    assert (rule["resize"], rule["anchor"], rule["interpolation"]) == ("letterbox", "center", "bilinear")
    assert spec["normalization"]["baked_in"] and not rule["antialias"]
    ratio = min(rule["width"] / pixels.shape[1], rule["height"] / pixels.shape[0])
    width = round(pixels.shape[1] * ratio)
    height = round(pixels.shape[0] * ratio)
    left = (rule["width"] - width) // 2
    top = (rule["height"] - height) // 2
    canvas = np.full(spec["shape"], rule["pad"], spec["dtype"])
    canvas[0, top : top + height, left : left + width] = cv2.resize(pixels, (width, height))
    return canvas if rule["color"] == "bgr" else canvas[..., ::-1].copy()


(spec,) = model["inputs"]
layout = [spec["layout"].lower()]
np.save(
    "outputs.npy", [simulator.inference([as_the_manifest_says(each, spec)], data_format=layout)[0] for each in images]
)


class RKNNLite:
    def load_rknn(self, path):
        return 0 if Path(path) == bundle / model["file"] else -1

    def init_runtime(self, core_mask):
        return 0

    def inference(self, inputs):
        return simulator.inference(inputs, data_format=["nhwc"])

    def get_sdk_version(self):
        return "RKNN VERSION:\n  API: 2.3.2 (0123456789@2026-01-01T00:00:00)\n  DRV: 0.9.8\n"

    def release(self):
        pass


sys.modules["rknnlite"] = sys.modules["rknnlite.api"] = SimpleNamespace(RKNNLite=RKNNLite)
sys.argv = ["selftest.py"]
runpy.run_path(str(bundle / "selftest.py"), run_name="__main__")
