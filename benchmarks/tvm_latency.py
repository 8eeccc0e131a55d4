"""TVM's host files beside onnxruntime on the same threads: the time of one run, and the largest difference.

Usage: .venv/bin/python benchmarks/tvm_latency.py CORPUS [--models yolox ...] [--threads 1 2] [--precision float16]
docs/reference/measurements.md describes the corpus. One thread is timed in CPU time, and more by the clock.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
BIN = Path(sys.executable).parent
ROUNDS = 7
RUNS = 9
FILES = ("artifact.json", "model.onnx", "contract.json", "samples.bin")

DATASETS = """
[datasets]
imagenet = { source = "@/imagenet/validation", limit = 32 }
coco = { source = "@/coco/validation/images", limit = 32 }
"""
MODELS = {
    "resnet18": 'source = "hf://timm/resnet18.a1_in1k"\nvalidation = "imagenet"',
    "yolox": 'source = "@/models/yolox_nano.onnx"\nvalidation = "coco"\ninput.preset = "yolox"',
    "vww": 'source = "@/models/vww_96.h5"\nvalidation = "coco"\ninput.preset = "unit"',
    "resnet50": 'source = "hf://timm/resnet50.a1_in1k"\nvalidation = "imagenet"',
    "vit": 'source = "hf://google/vit-base-patch16-224"\nvalidation = "imagenet"',
}


def build(folder, corpus, model, precision, trials):
    """The files that `compare` reads."""
    from toolchain.engine.paths import store_folder
    from toolchain.engine.scheduling.staleness import Staleness
    from toolchain.engine.store.artifacts import ArtifactsFolder
    from toolchain.engine.store.local import Store
    from toolchain.project_graph import ProjectGraph

    text = f'{DATASETS}[models.{model}]\ntargets = "tvm"\ntvm.precision = "{precision}"\n{MODELS[model]}\n'
    (folder / "models.toml").write_text(text.replace('"@/', json.dumps(f"{corpus}/")[:-1]))
    quietly = {"cwd": folder, "stdout": subprocess.DEVNULL, "check": True}
    if trials:
        subprocess.run([BIN / "edgekiln", "tune", "--trials", str(trials)], **quietly)
    subprocess.run([BIN / "doit", "-f", REPOSITORY / "dodo.py", "-d", ".", "compile", "samples"], **quietly)
    variant = ProjectGraph.load(folder).candidates[0].variant
    staleness = Staleness(Store(store_folder()), ArtifactsFolder(folder / "artifacts"))
    nodes = (variant.subject.floats, variant.subject.validation.samples, variant.compiled)
    files = {name: path for node in nodes for name, path in staleness.forecast(node).result.files.items()}
    return [folder / "artifacts" / model / variant.name, *map(files.get, FILES)]


def compare(dist, artifact, model, contract, samples):
    """Runs in the tvm toolchain."""
    import numpy as np
    import onnxruntime

    from toolchain.board.tensors import prepare
    from toolchain.data.workers.feed import Feed
    from toolchain.data.workers.tensor_file import TensorFile
    from toolchain.records.contract import Contract
    from toolchain.targets.tvm.runtime import Runtime

    facts = json.loads(artifact.read_text())
    options = onnxruntime.SessionOptions()
    runtime = Runtime(dist, facts)
    options.intra_op_num_threads = threads = runtime.describe()["threads"]
    session = onnxruntime.InferenceSession(model.read_bytes(), options, providers=["CPUExecutionProvider"])

    error = 0
    for record, feed in zip(TensorFile(samples), Feed(samples, Contract.read(contract)), strict=True):
        inputs = prepare(facts, record)
        pairs = zip(runtime.run(inputs), session.run(None, feed), strict=True)
        error = max(error, *(np.abs(ours - theirs).max() for ours, theirs in pairs))

    def milliseconds(run):
        time.sleep(0.3 * (threads > 1))  # until the other's threads have stopped spinning
        clock = time.perf_counter if threads > 1 else time.process_time
        times = []
        for _ in range(RUNS):
            started = clock()
            run()
            times.append(clock() - started)
        return 1e3 * statistics.median(times)

    sides = (lambda: runtime.run(inputs), lambda: session.run(None, feed))
    ours, theirs = map(statistics.median, zip(*(map(milliseconds, sides) for _ in range(ROUNDS)), strict=True))
    print(f"| {dist.parent.name} | {threads} | {ours:.3g} | {theirs:.3g} | {ours / theirs:.2f} | {error:.1e} |")


def main():
    from toolchain.targets.tvm.environment import TVM

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["resnet18", "yolox", "vww"])
    parser.add_argument("--threads", nargs="+", default=["1"])
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--trials", type=int, default=0, help="tunes first, with this many for each kernel")
    chosen = parser.parse_args()
    print(
        "| Model | Threads | TVM, ms | onnxruntime, ms | Ratio | Largest difference |\n" + "|---" * 6 + "|", flush=True
    )
    for model in chosen.models:
        with tempfile.TemporaryDirectory() as folder:
            files = build(Path(folder), chosen.corpus.resolve(), model, chosen.precision, chosen.trials)
            for threads in chosen.threads:
                variables = {"PYTHONPATH": str(REPOSITORY), "TVM_NUM_THREADS": threads, "ORT_DISABLE_TELEMETRY": "1"}
                subprocess.run([TVM.python, __file__, "--compare", *files], env=os.environ | variables, check=True)


if __name__ == "__main__":
    compare(*map(Path, sys.argv[2:])) if sys.argv[1:2] == ["--compare"] else main()
