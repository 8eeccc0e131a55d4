"""Each remedy, on a model made to need it."""

import numpy as np
import pytest

from kit import models
from kit.project import VALIDATING
from toolchain.quantize.nodes import LEARNING

CONTEST = "the best calibrator for each tensor"
WITHOUT_LEARNING = '[models.net.quantize]\neffort = "fast"\n'


def kept(result):
    return [each["remedy"] for each in result["recovery"]["remedies"] if each["kept"]]


def test_a_good_result_gets_only_the_free_remedies_and_a_small_set_is_called_so(colours):
    assert "Too few to decide this gate" in colours.doit("build").text
    result = colours.results()["net", "onnx-int8"]
    assert (result["drop_interval"], result["decisive"]) == ([0, round(3 / VALIDATING, 4)], False)
    assert [each["remedy"] for each in result["recovery"]["remedies"]] == [CONTEST, "correcting biases"]
    assert result["recovery"]["loss"] <= result["recovery"]["loss_bound"] <= result["recovery"]["good_loss"]


def test_a_good_result_neither_learns_nor_installs_for_it(colours):
    colours.variables[LEARNING.variable] = str(colours / "no-python")
    assert "learn:net" not in colours.doit("build").built


def test_a_method_of_the_users_stands_where_it_is_good(colours):
    colours.append('[models.net.quantize]\nmethod = "minmax"').doit("build")
    plain = colours.results()["net", "onnx-int8"]["recovery"]
    assert (plain["remedies"], list(plain["calibrators"])) == ([], ["minmax"])


def test_equalisation_saves_a_model_without_a_float_layer(colours):
    models.save(models.lopsided(), colours / "net.onnx")
    colours.edit('["onnx"]', '["rknn"]').append("[targets.rknn]\nall_int8 = true").doit("build")
    result = colours.results()["net", "rknn-rk3588"]
    assert (result["value"], result["float_layers"]) == (1, []) and "equalising 2 layers" in kept(result)


def test_float_layers_come_last_and_keep_to_the_budget(colours):
    models.save(models.lopsided("Elu"), colours / "net.onnx")  # which no equalisation passes through
    text = colours.append(WITHOUT_LEARNING + "float_budget = 0.001").doit("build", ok=False).text
    assert "The int8 layers that lose most: " in text and "wide_node" in text and "flattens to one value" in text
    colours.edit("0.001", "0.1").doit("build")
    result = colours.results()["net", "onnx-int8"]
    assert result["value"] == 1 and 0 < result["float_mac_share"] <= 0.1
    assert kept(result)[-1].endswith("in float")

    # From the cheapest point, fallback goes on along the stored front, and searches nothing again.
    cheapest, *dearer = (point["name"] for point in result["front"]["points"])
    colours.append(f'point.onnx = "{cheapest}"').edit('source = "net.onnx"', 'source = "net.onnx"\nfallback = true')
    built = colours.doit("build").built
    assert not [task for task in built if task.startswith(("calibrate", "quantize", "learn", "front"))]
    result = colours.results()["net", "onnx-int8"]
    assert result["point"] in dearer and (result["precision"], result["value"]) == ("int8", 1)


@pytest.mark.parametrize(("all_int8", "remedy"), [("false", "joining outputs in float"), ("true", "splitting outputs")])
def test_scores_survive_beside_boxes(colours, all_int8, remedy):
    models.save(models.boxes_and_scores(), colours / "net.onnx")
    colours.edit('task = "classification"\n', "").edit('labels = "labels.csv"\n', "").edit('["onnx"]', '["rknn"]')
    colours.append(f'[targets.rknn]\nprecision = "int8"\nall_int8 = {all_int8}').doit("build")
    result = colours.results()["net", "rknn-rk3588"]
    assert kept(result)[0] == remedy and set(kept(result)[1:]) <= {CONTEST, "correcting biases"}
    assert result["details"]["error of joined, axis 1, 2 small channels from 4"]["value"] < 0.03
    assert (
        ("net/rknn-rk3588/net.tail.onnx" in result["files"]) == (result["float_layers"] == []) == (all_int8 == "true")
    )


@pytest.mark.parametrize("wider", [0, 3])
def test_smoothing_survives_rockchips_toolkit(colours, wider):
    outlier = np.eye(16)[0]
    weights = np.random.default_rng(0).normal(size=(16, 16)) * (1 + wider * outlier)
    nodes = [("Reshape", "image shape", "tokens"), ("MatMul", "tokens first", "product")]
    nodes += [("Add", "product bias", "dense"), ("LayerNormalization", "dense scale shift", "y")]
    constants = {"shape": np.array([1, 192, 16]), "first": weights, "bias": 1000 * outlier}
    constants |= {"scale": 100 * (1 - outlier) + outlier, "shift": 6 * (1 - outlier)}
    models.save(
        models.graph(nodes, {"image": [1, 3, 32, 32]}, {"y": [1, 192, 16]}, constants, 17), colours / "net.onnx"
    )
    colours.edit('task = "classification"\n', "").edit('labels = "labels.csv"\n', "").edit('["onnx"]', '["rknn"]')
    colours.append('[targets.rknn]\nprecision = "int8"').doit("build")
    result = colours.results()["net", "rknn-rk3588"]
    assert "smoothing the outputs of 1 layers" in kept(result) and result["float_mac_share"] == 0
    assert (result["compilation"]["route"], result["compilation"]["setbacks"]) == ("hybrid", [])
