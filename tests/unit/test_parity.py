"""A converted model is stood in for by the int8 graph itself: run another way, or with a fault put in."""

import numpy as np
import pytest
from onnx import ValueInfoProto

from kit import models
from toolchain.onnx_graph.index import copy_of, replace_all, with_shapes
from toolchain.onnx_graph.runtime import Session
from toolchain.quantize.workers.encodings import Encodings
from toolchain.quantize.workers.qdq import write_qdq
from toolchain.targets.workers.parity import first_divergence

DEPTH = 12
FEED = [{"x0": np.random.default_rng(seed).normal(0, 1, (1, 8, 8, 8)).astype(np.float32)} for seed in range(4)]
NAMES = [f"x{layer + 1}" for layer in range(DEPTH)]


def tensors(model):
    opened = copy_of(model)
    replace_all(opened.graph.output, [ValueInfoProto(name=name) for name in NAMES])
    return list(map(Session(opened), FEED))


def chain(*, widened=1.0, wrong_layer=None):
    random = np.random.default_rng(0)
    weights = {f"w{layer}": random.normal(0, 72**-0.5, (8, 8, 3, 3)) for layer in range(DEPTH)}
    nodes = [("Conv", f"x{at} w{at}", f"x{at + 1}", {"pads": [1] * 4}) for at in range(DEPTH)]
    if wrong_layer:
        nodes[wrong_layer - 1][3]["pads"] = [0, 0, 2, 2]
    model = with_shapes(models.graph(nodes, {"x0": [1, 8, 8, 8]}, {NAMES[-1]: [1, 8, 8, 8]}, weights))
    seen = [inputs | inner for inputs, inner in zip(FEED, tensors(model), strict=True)]
    peaks = {name: widened * max(float(np.abs(each[name]).max()) for each in seen) for name in seen[0]}
    return write_qdq(model, Encodings.plain(model.graph, {name: (-peak, peak) for name, peak in peaks.items()}))


def test_rounding_that_is_quite_unrelated_is_no_parting():
    outputs = list(map(Session(chain(widened=1.1)), FEED))
    assert first_divergence(chain(), FEED, outputs, lambda: pytest.fail("asked for inner tensors")) is None


def test_the_first_wrong_layer_is_named():
    wrong = chain(wrong_layer=5)
    outputs = list(map(Session(wrong), FEED))
    assert "the node 'x5_node' (Conv): 'x5' is off by" in str(
        first_divergence(chain(), FEED, outputs, lambda: tensors(wrong))
    )
    assert first_divergence(chain(), FEED, outputs).layer == "x12_node"


@pytest.mark.parametrize("spoil", [lambda y: y * np.nan, lambda y: y[:, :4], np.zeros_like])
def test_outputs_that_are_lost_part(spoil):
    outputs = [{"x12": spoil(each["x12"])} for each in map(Session(chain()), FEED)]
    assert first_divergence(chain(), FEED, outputs).how.startswith("'x12' ")
