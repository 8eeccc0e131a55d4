"""Each remedy, on a model made to need it."""

import numpy as np
import pytest

from kit import models
from toolchain.graphs.activations import activations
from toolchain.graphs.index import with_shapes
from toolchain.graphs.runtime import Session
from toolchain.quantize.qdq import Recipe
from toolchain.quantize.recovery import equalisation, joins
from toolchain.quantize.recovery.bias import with_corrected_biases
from toolchain.quantize.recovery.candidate import Candidate
from toolchain.quantize.recovery.losses import is_better
from toolchain.quantize.recovery.ranges import least_error_ranges
from toolchain.quantize.recovery.statistics import gather

FEED = [{"image": np.random.default_rng(seed).uniform(-1, 1, (1, 3, 32, 32)).astype(np.float32)} for seed in range(4)]


def studied(model, feed=FEED):
    model = with_shapes(model)
    tensors = [name for node in model.graph.node for name in node.output]
    seen = list(activations(model, tensors, feed))
    extremes = {
        name: (min(0, *(each[name].min() for each in seen)), max(each[name].max() for each in seen)) for name in seen[0]
    }
    return model, extremes, gather(model, extremes, feed)


def kept(result):
    return [each["remedy"] for each in result["recovery"]["remedies"] if each["kept"]]


@pytest.mark.parametrize("activation", ["Relu", "LeakyRelu", "SiLU", "HardSwish"])
def test_equalisation_leaves_the_float_outputs_as_they_were(activation):
    model, _, statistics = studied(models.lopsided(activation))
    sites = list(equalisation.sites(model))
    assert [site.gated for site in sites] == [activation in ("SiLU", "HardSwish"), False]
    evened, _, after = studied(equalisation.equalised(model, sites, statistics))
    np.testing.assert_allclose(
        Session(evened)(FEED[0])["logits"], Session(model)(FEED[0])["logits"], rtol=1e-4, atol=1e-6
    )
    assert after["active"].channel_high.min() > 30 * statistics["active"].channel_high.min()


def test_ranges_ignore_what_silu_flattens_and_never_clip_an_output():
    nodes = [("Mul", "image k", "wide"), ("Sigmoid", "wide", "gate"), ("Mul", "wide gate", "active")]
    nodes, constants = [*nodes, ("Conv", "active w", "y")], {"k": [50.0], "w": np.eye(3)[..., None, None]}
    model, _, statistics = studied(models.graph(nodes, {"image": [1, 3, 32, 32]}, {"y": [1, 3, 32, 32]}, constants))
    ranges = least_error_ranges(model, statistics)
    assert -10 < ranges["wide"][0] < -3 and ranges["wide"][1] == pytest.approx(50, abs=0.1)
    assert "y" not in ranges


@pytest.mark.parametrize("between", ["Sigmoid", "Tanh", "Exp", "Relu"])
def test_no_range_is_cut_short_on_the_way_to_an_output(between):
    """One value in thousands is large, as one cell of a detector's holds an object."""
    nodes = [("Conv", "image w", "features"), ("Conv", "features w", "logits"), (between, "logits", "scores")]
    nodes += [("Flatten", "scores", "row"), ("Concat", "row row", "y", {"axis": 1})]
    model = models.graph(nodes, {"image": [1, 3, 32, 32]}, {"y": [1, 6144]}, {"w": np.eye(3)[..., None, None]})
    model, _, statistics = studied(model)
    assert set(least_error_ranges(model, statistics)) == {"features"}


def test_bias_correction_removes_the_shift_of_rounded_weights():
    weights = np.full((1, 3, 3, 3), 0.003)  # each rounds to zero beside the large one
    weights[0, 0, 0, 0] = 1
    feed = [{"image": each["image"] + 2} for each in FEED]
    model = models.graph([("Conv", "image w", "y")], {"image": [1, 3, 32, 32]}, {"y": [1, 1, 30, 30]}, {"w": weights})
    model, extremes, statistics = studied(model, feed)
    plain = Candidate(model, Recipe(extremes))
    shifts = [
        (Session(each.quantized())(feed[0])["y"] - Session(model)(feed[0])["y"]).mean()
        for each in (plain, with_corrected_biases(plain, statistics))
    ]
    assert shifts == pytest.approx([-26 * 0.003 * 2, 0], abs=0.01)


def test_recovery_goes_on_after_the_outputs_were_split():
    model, extremes, _ = studied(models.boxes_and_scores())
    parted = joins.split_before(Candidate(model, Recipe(extremes)), joins.mixed_joins(model, extremes))
    assert set(gather(parted.floats, extremes, FEED)) == {"image", "boxes", "raw", "scores"}


def test_a_good_result_is_left_alone_and_a_small_set_is_called_so(colours):
    assert "Too few to decide this gate" in colours.doit("build").text
    result = colours.results()["net", "onnx-int8"]
    assert (result["recovery"]["remedies"], result["drop_interval"], result["decisive"]) == ([], [0, 0], False)


def test_equalisation_saves_a_model_without_a_float_layer(colours):
    models.save(models.lopsided(), colours / "net.onnx")
    colours.edit('["onnx"]', '["rknn"]').append("[targets.rknn]\nall_int8 = true").doit("build")
    result = colours.results()["net", "rknn-rk3588"]
    assert (result["value"], result["float_layers"]) == (1, []) and "equalising 2 layers" in kept(result)


def test_float_layers_come_last_and_keep_to_the_budget(colours):
    models.save(models.lopsided("Elu"), colours / "net.onnx")  # which no equalisation passes through
    text = colours.append("[models.net.quantize]\nfloat_budget = 0.001").doit("build", ok=False).text
    assert "The int8 layers that lose most: " in text and "wide_node" in text and "flattens to one value" in text
    colours.edit("0.001", "0.1").doit("build")
    result = colours.results()["net", "onnx-int8"]
    assert result["value"] == 1 and 0 < result["float_mac_share"] <= 0.1
    assert kept(result)[-1].endswith("in float")


@pytest.mark.parametrize(("all_int8", "remedy"), [("false", "joining outputs in float"), ("true", "splitting outputs")])
def test_scores_survive_beside_boxes(colours, all_int8, remedy):
    models.save(models.boxes_and_scores(), colours / "net.onnx")
    colours.edit('task = "classification"\n', "").edit('labels = "labels.csv"\n', "").edit('["onnx"]', '["rknn"]')
    colours.append(f"[targets.rknn]\nall_int8 = {all_int8}").doit("build")
    result = colours.results()["net", "rknn-rk3588"]
    assert kept(result) == [remedy]
    assert result["details"]["error of joined, axis 1, 2 small channels from 4"]["value"] < 0.03
    assert (
        ("net/rknn-rk3588/net.tail.onnx" in result["files"]) == (result["float_layers"] == []) == (all_int8 == "true")
    )


def test_a_small_step_counts_where_the_loss_is_near_its_end():
    """MobileNetV3 has several faults, each of which ruins it alone."""
    steps = [(1, 1), (0.98, 0.97), (0.5, 0.495), (0.1, 0.095), (0.1, 0.097)]
    assert [is_better(after, before, 0.04) for before, after in steps] == [False, True, False, True, False]
