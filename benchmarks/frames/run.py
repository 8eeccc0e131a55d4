"""All that a bundle does for a 1080p frame but the network, beside a lean program that gives the same answers.

Usage: .venv/bin/python benchmarks/frames/run.py CORPUS FOLDER
The first run builds the bundles in FOLDER, which takes some minutes. Later runs only time them. In place of the
runtime, both sides are handed the outputs that the network gave for that frame. Times are CPU time, on one thread.
"""

import argparse
import json
import runpy
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import cv2
import numpy as np
import onnxruntime
from builds import SIDE, build, network_of
from lean import HEIGHT, WIDTH, Lean

FRAMES = 16
ROUNDS = 7
STRAY_PIXELS = 0.001  # the share of a mask that may differ, since the two round differently
EXTRA_COLUMNS = {"detection": 0, "pose": 51, "instance_segmentation": 32}
# Other forms of a BGR frame, each with its `color`.
FORMS = {
    "frame[..., ::-1]": lambda frame: (frame[..., ::-1], "rgb"),
    "BGRA": lambda frame: (cv2.cvtColor(frame, cv2.COLOR_BGR2BGRA), "bgra"),
    "I420": lambda frame: (cv2.cvtColor(frame, cv2.COLOR_BGR2YUV_I420), "i420"),
}


class Replay:
    """Stands in for rknn-toolkit-lite2 and for onnxruntime's `run`."""

    outputs = None
    fed = None

    def inference(self, inputs):
        (Replay.fed,) = inputs
        return Replay.outputs

    def run(self, names, feed):
        return Replay.inference(self, feed.values())

    def load_rknn(self, path):
        return 0

    def init_runtime(self, core_mask):
        return 0


def milliseconds(programs, outputs):
    """Times each program on each frame, by turns. Gives for each the mean over the frames of the median round."""
    spent = np.empty((ROUNDS, len(programs), len(outputs)))
    for turn, which, frame in np.ndindex(spent.shape):
        Replay.outputs = outputs[frame]
        started = time.process_time()
        programs[which](frame)
        spent[turn, which, frame] = time.process_time() - started
    return 1000 * np.median(spent, axis=0).mean(axis=1)


def count_same_answers(model, lean, frames, outputs):
    """Stops unless both feed the same values and give the same answers."""
    count = 0
    for frame, Replay.outputs in zip(frames, outputs, strict=True):
        ours = model(frame, color="bgr")
        fed = Replay.fed
        theirs = lean(frame)
        np.testing.assert_array_equal(fed, Replay.fed)
        for one, other in zip(*(sorted(each, key=place) for each in (ours, theirs)), strict=True):
            for key in other.keys() - {"mask"}:
                np.testing.assert_allclose(one[key], other[key], atol=0.01)
            if "mask" in other:
                assert (one["mask"] != other["mask"]).sum() <= 2 + STRAY_PIXELS * other["mask"].sum()
        count += len(ours)
    return count


def place(answer):
    return answer["class_id"], round(answer["score"], 4), sum(answer["box"])


def measure(folder, bundle, entry, frames):
    task = entry["task"]
    lean = Lean(
        lambda pixels: Replay().inference([pixels]),
        [each["shape"] for each in entry["outputs"]],
        side=SIDE,
        task=task,
        classes=1 if task == "pose" else 80,
        extra=EXTRA_COLUMNS[task],
        takes_floats=entry["inputs"][0]["dtype"] == "float32",
    )
    model = runpy.run_path(str(bundle / "predict.py"))["load"](bundle, entry["name"])
    network = network_of(folder, bundle, entry)
    jobs = [model.stages.prepare(model.stages.read(frame, "bgr")) for frame in frames]
    outputs = [network(job.runs[0][entry["inputs"][0]["name"]][0]) for job in jobs]

    with mock.patch.object(onnxruntime.InferenceSession, "run", Replay.run):
        found = count_same_answers(model, lean, frames, outputs)
        ours, theirs = milliseconds([lambda at: model(frames[at], color="bgr"), lambda at: lean(frames[at])], outputs)
        variant = json.loads((bundle / "manifest.json").read_text())["variant"]
        head = "cut" if "host_tail" in entry else "in the model"
        print(
            f"{task:22} {variant:13} head {head:13} {found / len(frames):4.1f} objects: "
            f"{ours:5.2f} ms, lean {theirs:5.2f}, ratio {ours / theirs:.2f}"
        )
        if task == "detection" and variant.startswith("rknn"):
            for name, convert in FORMS.items():
                given = [convert(frame) for frame in frames]
                (ours,) = milliseconds([lambda at, given=given: model(given[at][0], color=given[at][1])], outputs)
                print(f"    given as {name}: {ours:.2f} ms")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    folder = options.folder.resolve()
    if not (folder / "unpacked").exists():
        build(options.corpus.resolve(), folder)

    cv2.setNumThreads(1)
    sys.modules["rknnlite"] = sys.modules["rknnlite.api"] = SimpleNamespace(RKNNLite=Replay)
    photographs = sorted((options.corpus / "coco/people/images").iterdir())[:FRAMES]
    frames = [cv2.resize(cv2.imread(str(path)), (WIDTH, HEIGHT)) for path in photographs]
    for bundle in sorted((folder / "unpacked").iterdir(), reverse=True):
        for entry in json.loads((bundle / "manifest.json").read_text())["models"]:
            measure(folder, bundle, entry, frames)


if __name__ == "__main__":
    main()
