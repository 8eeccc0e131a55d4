"""The channel axis comes from the graph, so the remedies serve convolutions along any number of axes."""

import numpy as np
import pytest

from kit import models
from toolchain.onnx_graph.channels import channel_axes
from toolchain.onnx_graph.index import with_shapes
from toolchain.onnx_graph.runtime import Session
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.encodings import Encodings
from toolchain.quantize.workers.observer import Observer
from toolchain.quantize.workers.refitting import with_corrected_biases
from toolchain.quantize.workers.remedies.equalisation import Equaliser, equalised
from toolchain.quantize.workers.statistics import gather


def measured(model, feed):
    tensors = ["x", *(name for node in model.graph.node for name in node.output)]
    return gather(model, tensors, feed, len(feed), histograms=())


def candidate_of(model, feed):
    ranges = {name: each.extremes for name, each in measured(model, feed).items()}
    return Candidate(model, Encodings.plain(model.graph, ranges))


def test_the_axis_follows_the_layers_and_not_the_rank():
    nodes = [
        ("Conv", "x w", "convolved"),
        ("Relu", "convolved", "active"),
        ("Transpose", "active", "turned", {"perm": [0, 2, 1]}),
        ("Unsqueeze", "turned axes", "map"),
        ("MatMul", "map m", "dense"),
        ("Tanh", "dense", "y"),
    ]
    constants = {"w": np.ones((5, 2, 1)), "m": np.ones((5, 3)), "axes": [1]}
    model = with_shapes(models.graph(nodes, {"x": [1, 2, 9]}, {"y": [1, 1, 9, 3]}, constants))
    expected = {"x": 1, "convolved": 1, "active": 1, "turned": 2, "map": 3, "dense": 3, "y": 3}
    assert channel_axes(model.graph) == expected
    statistics = measured(model, [{"x": np.ones((1, 2, 9), np.float32)}])
    assert [len(statistics[name].channels.mean) for name in ("x", "active", "turned", "y")] == [2, 5, 5, 3]


@pytest.mark.parametrize("axes", [1, 3])
@pytest.mark.parametrize("groups", [1, 8])
def test_equalisation_evens_out_convolutions_along_any_number_of_axes(axes, groups):
    random = np.random.default_rng(axes)
    sizes = np.geomspace(0.02, 1, 8).reshape([-1, 1] + [1] * axes)
    constants = {
        "w": random.normal(size=[8, 8] + [3] * axes) * sizes,
        "v": random.normal(size=[8, 8 // groups] + [1] * axes),
    }
    nodes = [("Conv", "x w", "wide"), ("Relu", "wide", "active"), ("Conv", "active v", "y", {"group": groups})]
    shape = [1, 8] + [10] * axes  # it leaves 8 places too, so a wrong axis would raise nothing
    model = with_shapes(models.graph(nodes, {"x": shape}, {"y": [1, 8] + [8] * axes}, constants))
    feed = [{"x": random.normal(size=shape).astype(np.float32)} for _ in range(16)]
    candidate = candidate_of(model, feed)
    evened = equalised(candidate, Equaliser(candidate, Observer(feed, {})).all_divisors()).floats

    np.testing.assert_allclose(Session(evened)(feed[0])["y"], Session(model)(feed[0])["y"], rtol=1e-3, atol=1e-4)
    before = measured(model, feed)["active"].channels.high
    after = measured(evened, feed)["active"].channels.high
    assert after.min() / after.max() > 3 * before.min() / before.max()


def test_the_bias_of_a_convolution_along_one_axis_is_corrected():
    weights = np.full((1, 3, 3), 0.003)  # each rounds to zero beside the large one
    weights[0, 0, 0] = 1
    means = np.array([0.5, 1, 2], np.float32).reshape(1, 3, 1)
    feed = [{"x": np.random.default_rng(seed).uniform(-0.1, 0.1, (1, 3, 999)).astype("f") + means} for seed in range(4)]
    model = with_shapes(models.graph([("Conv", "x w", "y")], {"x": [1, 3, 999]}, {"y": [1, 1, 997]}, {"w": weights}))
    plain = candidate_of(model, feed)

    def shift(candidate):
        return (Session(candidate.quantized())(feed[0])["y"] - Session(model)(feed[0])["y"]).mean()

    assert shift(plain) == pytest.approx(-0.003 * (2 * 0.5 + 3 * 1 + 3 * 2), abs=0.003)
    assert shift(with_corrected_biases(plain, Observer(feed, {}), ["y_node"])) == pytest.approx(0, abs=0.003)
