"""The parts of learning that need no PyTorch."""

import numpy as np
import pytest

from kit import models
from toolchain.onnx_graph.index import Index, giving, with_shapes
from toolchain.onnx_graph.runtime import Session
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.encodings import Encodings
from toolchain.quantize.workers.grids import Grid
from toolchain.quantize.workers.learning.distributions import Channels, Distribution, distributions
from toolchain.quantize.workers.learning.excitation import enlarged_excitations
from toolchain.quantize.workers.learning.kernels import rounded_kernel
from toolchain.quantize.workers.learning.refit import HARD_SWISH, SILU, Problem, refitted
from toolchain.quantize.workers.learning.scaling import Scaling, scaled
from toolchain.quantize.workers.swishes import live_ends, with_split_swishes
from toolchain.records.scheme import PORTABLE, QuantScheme


def normal(seed, means, deviations, count):
    """A row of values for each channel."""
    values = np.random.default_rng(seed).normal(means, deviations, (count, len(means)))
    return values.T.astype(np.float32)


def problem_of(activation, values, offset_cost):
    """Each channel matters equally, whatever its size, as after a batch normalisation."""
    sensitivity = 1 / activation.function(values).var(1)
    return Problem(
        activation=activation,
        inputs=Distribution(values=values, weights=np.full_like(values, 1 / values.shape[1])),
        sensitivity=sensitivity,
        rounding_sensitivity=sensitivity,
        rounds_input=True,
        offset_cost=offset_cost,
    )


def in_int8(activation, values, ceiling):
    read = Grid.spanning(activation.floor, ceiling).rounded(values).values
    return Grid.spanning(activation.lowest, ceiling).rounded(activation.function(read)).values


@pytest.mark.parametrize("offset_cost", [0.0, 0.01, 1.0])
@pytest.mark.parametrize("activation", [SILU, HARD_SWISH], ids=["SiLU", "hard-swish"])
def test_a_refit_lets_huge_and_tiny_channels_share_one_grid(activation, offset_cost):
    shape = {"means": [0, 0.3, 2, 0], "deviations": [30, 0.05, 0.5, 1]}
    refit = refitted(problem_of(activation, normal(0, **shape, count=2000), offset_cost))

    unseen = normal(1, **shape, count=2000)
    wanted = activation.function(unseen)
    plain = in_int8(activation, unseen, float(unseen.max()))
    stored = in_int8(activation, refit.before.stored(unseen.T), refit.ceiling)
    restored = (stored * refit.after.divisor + refit.after.offset).T

    def worst_error(result):
        return (np.sqrt(np.mean((result - wanted) ** 2, axis=1)) / wanted.std(1)).max()

    assert worst_error(plain) > 1
    assert worst_error(restored) < 0.1
    assert refit.after.offset.any() == (offset_cost < 1)


def test_a_refit_leaves_channels_that_are_even_about_where_they_are():
    refit = refitted(problem_of(SILU, normal(0, means=[0] * 4, deviations=[1.5] * 4, count=500), offset_cost=1.0))
    assert refit.before.divisor == pytest.approx(1, abs=0.1)
    assert refit.after.divisor == pytest.approx(1, abs=0.1)


def two_layers(seed):
    dice = np.random.default_rng(seed)
    nodes = [("Conv", "image first", "inner"), ("Conv", "inner second bias", "result")]
    constants = {"first": dice.normal(size=(4, 3, 1, 1)), "second": dice.normal(size=(2, 4, 3, 3)), "bias": np.ones(2)}
    return with_shapes(models.graph(nodes, {"image": [1, 3, 8, 8]}, {"result": [1, 2, 6, 6]}, constants))


@pytest.mark.parametrize("seed", range(3))
def test_the_layers_around_a_scaled_tensor_take_back_its_shares_and_offsets(seed):
    dice = np.random.default_rng(seed)
    model = two_layers(seed)
    scaling = Scaling(divisor=np.float32([0.1, -2, 1, 5]), offset=dice.normal(size=4).astype(np.float32))
    feed = {"image": dice.normal(size=(1, 3, 8, 8)).astype(np.float32)}
    changed = scaled(model, {"inner": scaling})
    assert Session(changed)(feed)["result"] == pytest.approx(Session(model)(feed)["result"], abs=1e-3)
    weights = Candidate(changed, Encodings.plain(changed.graph, {})).encodings.weights
    assert weights["inner_node"].bias == pytest.approx(scaling.stored(np.zeros(4)))


def test_two_scalings_join_into_one():
    dice = np.random.default_rng(0)
    first, second = (Scaling(divisor=dice.normal(size=4), offset=dice.normal(size=4)) for _ in range(2))
    true = dice.normal(size=(5, 4))
    assert first.then(second).stored(true) == pytest.approx(second.stored(first.stored(true)))


def excited(seed, gate="HardSigmoid", reader="Conv"):
    """Squeeze-and-excite, whose gate stays near 0.02, 0.1 and 0.5, and is wide open for the last channel."""
    dice = np.random.default_rng(seed)
    nodes = [
        ("Conv", "image first", "x"),
        ("GlobalAveragePool", "x", "pooled"),
        ("Conv", "pooled squeeze levels", "logits"),
        (gate, "logits", "gate"),
        ("Mul", "x gate", "product"),
        (reader, "product second", "result"),
    ]
    constants = {
        "first": dice.normal(size=(4, 3, 1, 1)),
        "squeeze": 0.02 * dice.normal(size=(4, 4, 1, 1)),
        "levels": np.array([-2.4, -2.0, 0.0, 3.0]),
        "second": dice.normal(size=(4, 4, 1, 1) if reader == "Conv" else (1, 4, 1, 1)),
    }
    model = with_shapes(models.graph(nodes, {"image": [1, 3, 8, 8]}, {"result": [1, 4, 8, 8]}, constants))
    feed = {"image": dice.normal(size=(1, 3, 8, 8)).astype(np.float32)}
    gates = Session(giving(model, ["gate"]))(feed)["gate"].ravel()
    channels = Channels(low=gates, high=gates, mean=gates, deviation=0 * gates, to_noise=gates, to_shift=gates)
    return model, feed, {"gate": channels}


@pytest.mark.parametrize("seed", range(3))
def test_an_enlarged_gate_uses_its_range_and_leaves_the_outputs_as_they_were(seed):
    model, feed, channels = excited(seed)
    (scalings,) = enlarged_excitations(model.graph, channels)
    changed = scaled(model, scalings)
    assert Session(changed)(feed)["result"] == pytest.approx(Session(model)(feed)["result"], abs=1e-4)
    assert channels["gate"].high.min() < 0.03
    assert Session(giving(changed, ["gate"]))(feed)["gate"].min() > 0.5


@pytest.mark.parametrize("choices", [{"gate": "Sigmoid"}, {"reader": "Add"}])
def test_a_gate_stays_as_it_is_if_no_layer_could_take_its_factors_back(choices):
    model, _, channels = excited(0, **choices)
    assert not list(enlarged_excitations(model.graph, channels))


def test_a_channel_before_an_opened_gate_is_dead_beyond_its_own_size_and_sign():
    dice = np.random.default_rng(0)
    nodes = [("Conv", "image first", "x"), ("HardSwish", "x", "active"), ("Conv", "active second", "result")]
    constants = {"first": dice.normal(size=(3, 3, 1, 1)), "second": dice.normal(size=(2, 3, 1, 1))}
    model = with_shapes(models.graph(nodes, {"image": [1, 3, 8, 8]}, {"result": [1, 2, 8, 8]}, constants, opset=14))
    floats = with_split_swishes(Candidate(model, Encodings.plain(model.graph, {})), ["x"]).floats
    scaling = Scaling(divisor=np.float32([1, 0.25, -0.5]), offset=np.zeros(3, np.float32))
    changed = scaled(floats, {"x": scaling, "active": scaling})

    feed = {"image": 3 * dice.normal(size=(1, 3, 8, 8)).astype(np.float32)}
    assert Session(changed)(feed)["result"] == pytest.approx(Session(model)(feed)["result"], abs=1e-4)
    floors, ceilings = live_ends("x", Index(changed.graph))
    assert floors == pytest.approx([-3, -12, -np.inf])
    assert ceilings == pytest.approx([np.inf, np.inf, 6])


def test_a_distribution_keeps_each_channels_mean_and_deviation():
    model = two_layers(0)
    feed = [{"image": np.random.default_rng(seed).normal(1, size=(1, 3, 8, 8)).astype(np.float32)} for seed in range(4)]
    rows = np.concatenate([Session(model)(each)["result"].reshape(2, -1) for each in feed], axis=1)
    unused = np.zeros(2)
    channels = Channels(
        low=rows.min(1), high=rows.max(1), mean=rows.mean(1), deviation=rows.std(1), to_noise=unused, to_shift=unused
    )
    found = distributions(model, {"result": channels}, feed)["result"]
    assert found.mean_of(found.values) == pytest.approx(rows.mean(1), abs=0.01)
    assert found.deviation == pytest.approx(rows.std(1), rel=0.03)


@pytest.mark.parametrize("scheme", [PORTABLE, QuantScheme(per_channel=False, weight_bits=7)])
def test_each_window_of_a_rounded_kernel_keeps_its_sum(scheme):
    kernel = np.random.default_rng(0).normal(size=(6, 4, 5, 5)).astype(np.float32)
    found = rounded_kernel(kernel, output_axis=0, scheme=scheme)
    errors = (found.values - kernel) / found.grid.beside(found.grid.scale, kernel)
    assert np.abs(errors.sum((2, 3))).max() < 0.501
    assert np.abs(errors).max() < 1
    assert np.abs(found.integers).max() == scheme.largest_weight
