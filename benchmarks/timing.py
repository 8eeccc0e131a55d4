"""How true `doit bench` is: beside a bare onnxruntime loop, and beside itself.

Usage: .venv/bin/python benchmarks/timing.py CORPUS [--runs 8]
docs/reference/measurements.md describes the corpus.
"""

import argparse
import json
import subprocess
import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
import onnxruntime
from costs import DOIT

from toolchain.bench import history
from toolchain.bench.comparison import compare

PROJECT = """
datasets.coco = { source = "@/coco/calibration", limit = 12 }
bench = { threads = 1, modes = "sync", warmup = 3, repetitions = 10 }

[models.yolox]
source = "@/models/yolox_nano.onnx"
calibration = "coco"
input.preset = "yolox"
quantize.recover = false
"""


def bare_loop(file):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    (spec,) = session.get_inputs()
    feed = {spec.name: np.random.default_rng(0).uniform(0, 255, spec.shape).astype(np.float32)}
    seconds = []
    for _ in range(53):
        started = perf_counter()
        session.run(None, feed)
        seconds.append(perf_counter() - started)
    return 1000 * median(seconds[3:])


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--runs", type=int, default=8)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bare = []
        (folder / "models.toml").write_text(PROJECT.replace('"@/', json.dumps(f"{options.corpus.resolve()}/")[:-1]))
        for _ in range(options.runs):
            subprocess.run([*DOIT, "bench"], cwd=folder, stdout=subprocess.DEVNULL, check=True)
            bare.append(bare_loop(folder / "artifacts/yolox/onnx-int8/yolox.onnx"))
        runs = history.read(folder / "bench-history.jsonl")

    ours = [entry for run in runs for entry in run.timed if entry.variant == "onnx-int8"]
    ratios = [entry.median_ms / ms for entry, ms in zip(ours, bare, strict=True)]
    print(f"bench over a bare loop: {median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f}")
    verdicts = Counter(pair.verdict for old, new in pairwise(runs) for pair in compare(old, new))
    print(f"an unchanged file against its last run: {dict(verdicts)}")
    print(f"cores that other programs used: {median(entry.others_cores for entry in ours):.1f}")


if __name__ == "__main__":
    main()
