"""Builds generated networks as the models of one project, and judges what each target makes of them."""

import json
import re
from dataclasses import dataclass

import numpy as np
import onnx
from PIL import Image

from kit.generator.networks import network

RIGHT = "right"
REFUSED = "refused by name"
WRONG = "wrong values"
CRASHED = "failed without a name"
TARGETS = ("onnx", "rknn", "edgetpu")
# A target may lose this much more than onnxruntime does in int8, which may lose what the default gate allows.
SLACK = 0.02
TIMES = 2
MOST_LOST = 0.1

SETTINGS = """\
datasets.calibration.source = "calibration"
datasets.validation.source = "validation"
targets.rknn.chips = ["{chip}"]
targets.edgetpu.optional = true
targets.onnx.all_int8 = true
"""
MODEL = """
[models.seed{seed}]
source = "seed{seed}.onnx"
calibration = "calibration"
validation = "validation"
input.preset = "unit"
targets = {targets}
quantize.effort = "{effort}"
"""


@dataclass(frozen=True)
class Verdict:
    seed: int
    target: str
    outcome: str
    detail: str

    @property
    def is_sound(self):
        return self.outcome in (RIGHT, REFUSED)


def write_project(folder, seeds, targets, chip="rk3588", effort="normal"):
    """The target onnx is always among them, with no layer in float, as the measure of what int8 costs."""
    dice = np.random.default_rng(0)
    for name, count in (("calibration", 16), ("validation", 5)):
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            Image.fromarray(dice.integers(0, 256, (12, 12, 3), np.uint8)).save(folder / name / f"{number}.png")
    for seed in seeds:
        onnx.save(network(seed), folder / f"seed{seed}.onnx")
    listed = json.dumps(list(dict.fromkeys(["onnx", *targets])))
    models = "".join(MODEL.format(seed=seed, targets=listed, effort=effort) for seed in seeds)
    (folder / "models.toml").write_text(SETTINGS.format(chip=chip) + models)


def verdicts(folder):
    """After `doit validate`."""
    results = json.loads((folder / "artifacts/report.json").read_text())["results"]
    steps = json.loads((folder / "artifacts/last-run.json").read_text())["steps"]
    failures = {step["task"]: step["reason"] for step in steps if step["status"] == "failed"}
    lost = {each["model"]: 1 - each["value"] for each in results if each["target"] == "onnx" and each["value"]}
    for result in results:
        name = result["model"]
        target = result["target"]
        model = onnx.load(folder / f"{name}.onnx")
        if result["value"] is None:
            detail = failures.get(result["reason"].partition(": ")[0], result["reason"]).partition("\nLog: ")[0]
            outcome = REFUSED if _names_a_node(detail, model) else CRASHED
        else:
            allowed = MOST_LOST if target == "onnx" else SLACK + TIMES * lost.get(name, 0)
            outcome = RIGHT if 1 - result["value"] <= allowed else WRONG
            detail = f"lost {1 - result['value']:.3f}, and onnxruntime {lost.get(name, 1):.3f}"
        yield Verdict(int(name.removeprefix("seed")), target, outcome, f"{model.doc_string}: {detail}")


def _names_a_node(message, model):
    """In quotes, as edgekiln's own messages do. Import may have added to the name."""
    return any(re.search(rf"'{node.name}\b", message) for node in model.graph.node)
