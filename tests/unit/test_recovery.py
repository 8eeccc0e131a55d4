"""The int8 graph, and each remedy on a model made to need it."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from kit import models
from toolchain.onnx_graph.activations import activations
from toolchain.onnx_graph.cost import float_mac_share
from toolchain.onnx_graph.index import Index, with_shapes
from toolchain.onnx_graph.runtime import Session
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.encodings import Encodings
from toolchain.quantize.workers.learning.budget import Budget
from toolchain.quantize.workers.learning.settings import Settings, UnlearnableError
from toolchain.quantize.workers.observer import Observer
from toolchain.quantize.workers.qdq import write_qdq
from toolchain.quantize.workers.range_choice import OURS, ChosenRange, range_choosers
from toolchain.quantize.workers.refitting import with_corrected_biases
from toolchain.quantize.workers.remedies import equalisation, smoothing
from toolchain.quantize.workers.statistics import gather
from toolchain.quantize.workers.swishes import swish_inputs, with_split_swishes
from toolchain.records.scheme import PORTABLE

FEED = [{"image": np.random.default_rng(seed).uniform(-1, 1, (1, 3, 32, 32)).astype(np.float32)} for seed in range(4)]

RANDOM = np.random.default_rng(0)


def studied(model, feed=FEED):
    model = with_shapes(model)
    tensors = [name for node in model.graph.node for name in node.output]
    seen = list(activations(model, tensors, feed))
    extremes = {
        name: (min(0, *(each[name].min() for each in seen)), max(each[name].max() for each in seen)) for name in seen[0]
    }
    return model, extremes, gather(model, extremes, feed, len(feed), histograms=extremes)


def assert_same_in_float(changed, model, sample=FEED[0]):
    for name, expected in Session(model)(sample).items():
        np.testing.assert_allclose(Session(changed)(sample)[name], expected, atol=1e-4 * np.abs(expected).max())


def evenness(statistics):
    reach = np.maximum(statistics.channels.high, -statistics.channels.low)
    return reach.min() / reach.max()


@pytest.mark.parametrize("activation", ["Relu", "LeakyRelu", "SiLU", "HardSwish"])
def test_equalisation_leaves_the_float_outputs_as_they_were(activation):
    model, extremes, statistics = studied(models.lopsided(activation))
    gated = swish_inputs(model.graph)
    assert len(gated) == (activation in ("SiLU", "HardSwish"))
    candidate = with_split_swishes(Candidate(model, Encodings.plain(model.graph, extremes)), gated)
    evened, _, after = studied(
        equalisation.equalised(candidate, equalisation.Equaliser(candidate, Observer(FEED, {})).all_divisors()).floats
    )
    assert_same_in_float(evened, model)
    assert evenness(after["active"]) > 30 * evenness(statistics["active"])


@pytest.mark.parametrize("seed", range(4))
def test_equalisation_passes_through_squeeze_and_excite(seed):
    random = np.random.default_rng(seed)
    sizes = np.geomspace(0.02, 1, 8)[:, None, None, None]
    shapes = {"down": (2, 8, 1, 1), "up": (8, 2, 1, 1), "out": (4, 8, 1, 1)}
    constants = {name: random.normal(size=shape) for name, shape in shapes.items()}
    nodes = [("Conv", "image w", "wide"), ("Relu", "wide", "active"), ("GlobalAveragePool", "active", "mean")]
    nodes += [("Conv", "mean down", "few"), ("Conv", "few up", "many"), ("HardSigmoid", "many", "gate")]
    nodes += [("Mul", "active gate", "excited"), ("Conv", "excited out", "y")]
    constants["w"] = random.normal(size=(8, 3, 3, 3)) * sizes
    model, extremes, statistics = studied(
        models.graph(nodes, {"image": [1, 3, 32, 32]}, {"y": [1, 4, 30, 30]}, constants)
    )
    plain = Candidate(model, Encodings.plain(model.graph, extremes))
    many = [{"image": random.uniform(-1, 1, (1, 3, 32, 32)).astype(np.float32)} for _ in range(48)]
    shares = equalisation.Equaliser(plain, Observer(many, {})).all_divisors()
    evened, _, after = studied(equalisation.equalised(plain, shares).floats)
    assert_same_in_float(evened, model)
    assert evenness(after["active"]) > 3.5 * evenness(statistics["active"])  # a dense reader takes half, less headroom


@pytest.mark.parametrize("seed", range(4))
def test_smoothing_tames_outlier_channels_and_leaves_the_float_outputs_as_they_were(seed):
    random = np.random.default_rng(seed)
    outliers = np.array([40, 1, 1, 1, 1, 1, 1, 1.0])
    constants = {"scale": outliers, "shift": 3 * outliers, "w": random.normal(size=(8, 8)) * outliers[:, None]}
    constants |= {"b": random.normal(size=8), "ones": np.ones(8), "zeros": np.zeros(8)}
    nodes = [("LayerNormalization", "x scale shift", "normal"), ("Gemm", "normal w b", "dense", {"transB": 1})]
    nodes += [("LayerNormalization", "dense ones zeros", "y")]
    feed = [{"x": random.normal(size=(16, 8)).astype(np.float32)} for _ in range(4)]
    model = models.graph(nodes, {"x": [16, 8]}, {"y": [16, 8]}, constants, opset=17)
    model, extremes, statistics = studied(model, feed)
    edit = smoothing.Edit(Candidate(model, Encodings.plain(model.graph, extremes)))
    (layer,) = edit.dense_layers()
    assert edit.leads_to_float("dense")
    edit.fold(
        edit.normalisation_before(layer),
        layer,
        smoothing.Smoothing.for_channels(statistics["normal"].channels, -np.inf, 0.5),
    )
    smoothed, extremes, after = studied(edit.candidate().floats, feed)
    assert evenness(after["normal"]) > 4 * evenness(statistics["normal"])

    edit = smoothing.Edit(Candidate(smoothed, Encodings.plain(smoothed.graph, extremes)))
    edit.restore_after(*edit.dense_layers(), smoothing.Smoothing.for_channels(after["dense"].channels, -np.inf, 1))
    smoothed, _, after = studied(edit.candidate().floats, feed)
    assert evenness(after["dense_node/smoothed"]) > 10 * evenness(statistics["dense"])
    assert_same_in_float(smoothed, model, feed[0])


def test_ranges_ignore_what_silu_flattens_and_never_clip_an_output():
    nodes = [("Mul", "image k", "wide"), ("Sigmoid", "wide", "gate"), ("Mul", "wide gate", "active")]
    nodes = [*nodes, ("Conv", "active w", "y")]
    constants = {"k": [50.0], "w": np.eye(3)[..., None, None]}
    model, _, statistics = studied(models.graph(nodes, {"image": [1, 3, 32, 32]}, {"y": [1, 3, 32, 32]}, constants))
    choosers = range_choosers(model, statistics, PORTABLE.steps)
    low, high = choosers["wide"].ours
    assert -10 < low < -3 and high == pytest.approx(50, abs=0.1) and "y" not in choosers


def test_the_range_with_least_error_wins_and_a_tie_goes_to_the_rival():
    nodes = [("Conv", "image w", "inner"), ("Conv", "inner w", "y")]
    constants = {"w": np.eye(3)[..., None, None]}
    model, _, statistics = studied(models.graph(nodes, {"image": [1, 3, 32, 32]}, {"y": [1, 3, 32, 32]}, constants))
    chooser = range_choosers(model, statistics, PORTABLE.steps)["inner"]
    poor = {"clipping": (-0.5, 0.5), "wasteful": (-4, 4)}
    assert chooser.best_of(poor) == ChosenRange(calibrator=OURS, range=(-1, 1))
    assert chooser.best_of(poor | {"minmax": (-1, 1)}).calibrator == "minmax"


@pytest.mark.parametrize("between", ["Sigmoid", "Tanh", "Exp", "Relu"])
def test_no_range_is_cut_short_on_the_way_to_an_output(between):
    """One value in thousands is large, as one cell of a detector's holds an object."""
    nodes = [("Conv", "image w", "features"), ("Conv", "features w", "logits"), (between, "logits", "scores")]
    nodes += [("Flatten", "scores", "row"), ("Concat", "row row", "y", {"axis": 1})]
    model = models.graph(nodes, {"image": [1, 3, 32, 32]}, {"y": [1, 6144]}, {"w": np.eye(3)[..., None, None]})
    model, _, statistics = studied(model)
    assert set(range_choosers(model, statistics, PORTABLE.steps)) == {"features"}


def test_bias_correction_removes_the_shift_of_rounded_weights():
    weights = np.full((1, 3, 3, 3), 0.003)  # each rounds to zero beside the large one
    weights[0, 0, 0, 0] = 1
    feed = [{"image": each["image"] + 2} for each in FEED]
    model = models.graph([("Conv", "image w", "y")], {"image": [1, 3, 32, 32]}, {"y": [1, 1, 30, 30]}, {"w": weights})
    model, extremes, _ = studied(model, feed)
    plain = Candidate(model, Encodings.plain(model.graph, extremes))
    shifts = [
        (Session(each.quantized())(feed[0])["y"] - Session(model)(feed[0])["y"]).mean()
        for each in (plain, with_corrected_biases(plain, Observer(feed, {}), ["y_node"]))
    ]
    assert shifts == pytest.approx([-26 * 0.003 * 2, 0], abs=0.01)


def busy_graph():
    """SiLU, a residual, a constant operand, pooling, a transposed convolution and a matrix product."""
    shapes = {"w": (4, 3, 3, 3), "b": (4,), "k": (1, 4, 1, 1), "up": (8, 4, 2, 2), "m": (16, 5)}
    constants = {name: RANDOM.normal(0, 0.3, shape) for name, shape in shapes.items()}
    constants["w"][0] *= 1e-9  # a dead channel, whose bias would overflow int32
    nodes = [
        ("Conv", "x w b", "c", {"pads": [1] * 4}),
        ("Sigmoid", "c", "s"),
        ("Mul", "c s", "silu"),
        ("Add", "silu k", "shifted"),
        ("MaxPool", "shifted", "pooled", {"kernel_shape": [3, 3], "pads": [1] * 4}),
        ("Concat", "silu pooled", "both", {"axis": 1}),
        ("ConvTranspose", "both up", "grown", {"strides": [2, 2]}),
        ("MatMul", "grown m", "y"),
    ]
    return with_shapes(models.graph(nodes, {"x": [1, 3, 8, 8]}, {"y": [1, 4, 16, 5], "silu": [1, 4, 8, 8]}, constants))


def ranges_of(model, feed):
    exposed = onnx.ModelProto.FromString(model.SerializeToString())
    exposed.graph.output.extend(model.graph.value_info)
    return {name: (float(value.min()), float(value.max())) for name, value in (feed | Session(exposed)(feed)).items()}


@pytest.mark.parametrize("options", [{}, {"per_channel": False}, {"symmetric": True}])
def test_every_tensor_between_int8_operators_has_a_scale(options):
    model = busy_graph()
    feed = {"x": RANDOM.normal(size=(1, 3, 8, 8)).astype(np.float32)}
    quantized = write_qdq(
        model, Encodings.plain(model.graph, ranges_of(model, feed), scheme=replace(PORTABLE, **options))
    )
    onnx.checker.check_model(quantized, full_check=True)
    index = Index(quantized.graph)
    for node in quantized.graph.node:
        if not node.op_type.endswith("Linear"):
            assert {index.producer[name].op_type for name in node.input} == {"DequantizeLinear"}
            assert [reader.op_type for reader in index.consumers[node.output[0]]] == ["QuantizeLinear"]
    assert index.constant("c_node/operand1/scale").size == (4 if options.get("per_channel", True) else 1)
    assert (index.constant("c/zero_point") == 0) == options.get("symmetric", False)
    for name, expected in Session(model)(feed).items():
        assert np.linalg.norm(Session(quantized)(feed)[name] - expected) < 0.05 * np.linalg.norm(expected)


def test_float_share_counts_multiply_adds():
    model = with_shapes(models.classifier())
    feed = {"image": np.ones((1, 3, 32, 32), np.float32)}
    mixed = write_qdq(model, Encodings.plain(model.graph, ranges_of(model, feed), float_nodes={"conv1_node"}))
    assert float_mac_share(mixed) == pytest.approx(3 / (3 + 8), abs=1e-3)


def test_what_learning_cannot_afford_is_known_without_pytorch():
    model, extremes, _ = studied(models.classifier())
    candidate = Candidate(model, Encodings.plain(model.graph, extremes))
    assert Budget.for_candidate(candidate, Settings()) == Budget(samples=400, at_once=4)
    with pytest.raises(UnlearnableError, match="would need more than"):
        Budget.for_candidate(candidate, Settings(memory=1000))
    with pytest.raises(UnlearnableError, match="could afford only 0 samples"):
        Budget.for_candidate(candidate, Settings(work=1))
