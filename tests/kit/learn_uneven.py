"""Run by the learning toolchain: prints the error of a network with uneven channels, before and after learning."""

import contextlib
import json
import sys
from dataclasses import replace

import numpy as np

from kit import models
from toolchain.onnx_graph.index import giving, with_shapes
from toolchain.onnx_graph.runtime import Session
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.encodings import Encodings
from toolchain.quantize.workers.learning.distillation import distilled
from toolchain.quantize.workers.learning.settings import Settings
from toolchain.records.scheme import PORTABLE, Fusion

SHAPE = [1, 3, 16, 16]
SIZES = np.array([30, 10, 0.05, 0.1, 1, 1])
FUSED = (Fusion(first=("Conv", "Sigmoid"), then=("SiLU",)),)
CASES = {
    "portable": {},
    "fused": {"scheme": replace(PORTABLE, fusions=FUSED)},
    "symmetric": {"scheme": replace(PORTABLE, symmetric=True)},
    "weights per tensor": {"scheme": replace(PORTABLE, per_channel=False)},
    "a float layer": {"float_nodes": ["result_node"]},
}


def uneven(dice):
    """The second layer undoes the first one's sizes, as a folded batch normalisation does."""
    nodes = [
        ("Conv", "image first", "x"),
        ("Sigmoid", "x", "gate"),
        ("Mul", "x gate", "active"),
        ("Conv", "active second", "mixed"),
        ("Add", "mixed image", "sum"),
        ("Conv", "sum third", "result"),
    ]
    constants = {
        "first": dice.normal(size=(6, 3, 1, 1)) * SIZES.reshape(6, 1, 1, 1),
        "second": dice.normal(size=(3, 6, 1, 1)) / SIZES.reshape(1, 6, 1, 1),
        "third": dice.normal(size=(2, 3, 1, 1)),
    }
    return with_shapes(models.graph(nodes, {"image": SHAPE}, {"result": [1, 2, 16, 16]}, constants))


def answers(model, feed, name="result"):
    return np.stack([each[name] for each in Session(model).outputs_for(feed)])


def outcome(**choices):
    dice = np.random.default_rng(0)
    model = uneven(dice)
    feed = [{"image": dice.uniform(-1, 1, SHAPE).astype(np.float32)} for _ in range(32)]
    seen = feed[:24]
    unseen = feed[24:]
    ranges = {"image": (-1, 1)}
    for node in model.graph.node:
        values = answers(giving(model, node.output), seen, node.output[0])
        ranges[node.output[0]] = float(values.min()), float(values.max())
    plain = Candidate(model, Encodings.plain(model.graph, ranges, **choices))
    # So little memory that some samples join only for the last layers.
    learned = distilled(plain, seen, {"image"}, Settings(memory=1_500_000))

    wanted = answers(model, unseen)

    def error(candidate):
        return float(np.sqrt(np.mean((answers(candidate.quantized(), unseen) - wanted) ** 2) / wanted.var()))

    def layers(candidate):
        return [(node.name, node.name in candidate.encodings.integer_nodes) for node in candidate.floats.graph.node]

    return {"before": error(plain), "after": error(learned), "same_layers": layers(learned) == layers(plain)}


with contextlib.redirect_stdout(sys.stderr):
    outcomes = {name: outcome(**choices) for name, choices in CASES.items()}
print(json.dumps(outcomes))
