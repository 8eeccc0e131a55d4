"""Learns a network of convolutions along one axis, in the learning toolchain, and prints its errors as JSON."""

import contextlib
import json
import sys

import numpy as np

from kit import models
from toolchain.onnx_graph.index import giving, with_shapes
from toolchain.onnx_graph.runtime import Session
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.encodings import Encodings
from toolchain.quantize.workers.learning.distillation import distilled
from toolchain.quantize.workers.learning.settings import Settings

SHAPE = [1, 4, 40]
SIZES = np.geomspace(0.01, 1, 6)


def uneven(dice):
    """Has channels of very different sizes around a depthwise layer, and then a SiLU and a residual sum."""
    nodes = [
        ("Conv", "x first", "wide", {"pads": [1, 1]}),
        ("Relu", "wide", "active"),
        ("Conv", "active depthwise", "smooth", {"group": 6, "pads": [1, 1]}),
        ("Conv", "smooth pointwise", "mixed"),
        ("Sigmoid", "mixed", "multiplier"),
        ("Mul", "mixed multiplier", "swish"),
        ("Add", "swish x", "sum"),
        ("Conv", "sum last", "y"),
    ]
    constants = {
        "first": dice.normal(size=(6, 4, 3)) * SIZES.reshape(6, 1, 1),
        "depthwise": dice.normal(size=(6, 1, 3)),
        "pointwise": dice.normal(size=(4, 6, 1)) / SIZES.reshape(1, 6, 1),
        "last": dice.normal(size=(2, 4, 1)),
    }
    return with_shapes(models.graph(nodes, {"x": SHAPE}, {"y": [1, 2, 40]}, constants))


def answers(model, feed, name="y"):
    return np.stack([each[name] for each in Session(model).outputs_for(feed)])


def errors():
    dice = np.random.default_rng(0)
    model = uneven(dice)
    feed = [{"x": dice.uniform(-1, 1, SHAPE).astype(np.float32)} for _ in range(40)]
    seen = feed[:32]
    unseen = feed[32:]
    ranges = {"x": (-1, 1)}
    for node in model.graph.node:
        values = answers(giving(model, node.output), seen, node.output[0])
        ranges[node.output[0]] = float(values.min()), float(values.max())
    plain = Candidate(model, Encodings.plain(model.graph, ranges))
    wanted = answers(model, unseen)

    def error(candidate):
        return float(np.sqrt(np.mean((answers(candidate.quantized(), unseen) - wanted) ** 2) / wanted.var()))

    return {"before": error(plain), "after": error(distilled(plain, seen, set(), Settings()))}


with contextlib.redirect_stdout(sys.stderr):
    found = errors()
print(json.dumps(found))
