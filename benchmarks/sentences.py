"""How well MiniLM's embeddings survive a default build, on sentences that the build never saw.

Usage: .venv/bin/python benchmarks/sentences.py SENTENCES FOLDER
SENTENCES has one in each line. The first 100 calibrate, the next 60 validate, and the released files then run on the
rest. The float embeddings come from transformers, which is given each sentence whole and unpadded.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from costs import DOIT, REPOSITORY, cost

sys.path.append(str(REPOSITORY / "tests"))
from kit.project import Project
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.keys.hashes import sha256_of
from toolchain.engine.paths import store_folder
from toolchain.sources.environments import TORCH

CALIBRATING = 100
VALIDATING = 60
MODEL_FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
RUNS = {"onnx-int8": "infer:onnx:minilm", "rknn-rk3588": "infer:rknn:minilm:rk3588"}

PROJECT = """
datasets.calibration.source = "calibration.txt"
datasets.validation.source = "validation.txt"
targets.rknn.chips = ["rk3588"]

[models.minilm]
source = "hf://sentence-transformers/all-MiniLM-L6-v2"
task = "embedding"
targets = ["onnx", "rknn"]
calibration = "calibration"
validation = "validation"
"""
EMBED = """
import json, sys
import torch, transformers
model = transformers.AutoModel.from_pretrained(sys.argv[1]).eval()
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
with torch.no_grad():
    states = [model(**tokenizer(each, return_tensors="pt")).last_hidden_state for each in json.load(sys.stdin)]
print(json.dumps([each[0].mean(0).tolist() for each in states]))
"""


def float_embeddings(project, sentences):
    model = project / "float"
    model.mkdir(exist_ok=True)
    for name in MODEL_FILES:
        (model / name).unlink(missing_ok=True)
        (model / name).symlink_to(project.stored("fetch:minilm", name))
    printed = subprocess.check_output([TORCH.python, "-c", EMBED, model], input=json.dumps(sentences), text=True)
    return np.array(json.loads(printed))


def compiled_files(project):
    return {path: sha256_of(path) for path in (project / "artifacts/minilm").glob("*/minilm.*")}


def cosines(ours, theirs):
    return (ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("sentences", type=Path)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    sentences = options.sentences.read_text().splitlines()
    unseen = sentences[CALIBRATING + VALIDATING :]

    project = Project(options.folder.resolve(), store_folder()).write("models.toml", PROJECT)
    project.write("calibration.txt", "\n".join(sentences[:CALIBRATING]))
    project.write("validation.txt", "\n".join(sentences[CALIBRATING : CALIBRATING + VALIDATING]))
    print(f"The build: {cost([DOIT[0], 'build'], project.root)}")
    results = project.results()
    released = compiled_files(project)

    project.write("validation.txt", "\n".join(unseen))
    cost([DOIT[0], *RUNS.values()], project.root)
    assert released
    assert compiled_files(project) == released
    floats = float_embeddings(project, unseen)
    for variant, task in RUNS.items():
        rows = TensorFile(project.stored(task, "outputs.bin"))
        found = cosines(np.concatenate([row["embedding"] for row in rows]), floats)
        precision = results["minilm", variant]["precision"]
        print(f"{variant}, in {precision}: mean cosine {found.mean():.5f}, least {found.min():.5f}, of {len(found)}")


if __name__ == "__main__":
    main()
