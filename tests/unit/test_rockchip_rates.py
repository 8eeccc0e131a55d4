"""The time of a Rockchip NPU's layer, the fitting of its rates, and the file that holds a board's."""

import json
from dataclasses import replace

import numpy as np
import pytest

from kit import models
from kit.rockchip import SLOW_BOARD, board_table, varied_layers
from toolchain.errors import BuildError
from toolchain.records.artifact import ChipMapping, Estimates
from toolchain.records.bench import Timed
from toolchain.targets.rknn.chips import CHIPS
from toolchain.targets.rknn.profiling import layer_times
from toolchain.targets.rknn.rates.boards import BoardRates, fit_to_board, speed_of
from toolchain.targets.rknn.rates.fit import TimedLayer, error_of, fit_rates
from toolchain.targets.rknn.rates.formula import price
from toolchain.targets.rknn.rates.layer import Layer, shapes_in
from toolchain.targets.rknn.speed import RK3588_RATES, Rates
from toolchain.targets.rknn.workers.layers import Table
from toolchain.targets.rknn.workers.timing.estimate import with_times

ONES = Rates(**dict.fromkeys(RK3588_RATES.to_json(), 1.0))
COMMON = ("layer_us", "int8_us_per_kilocycle", "float16_us_per_kilocycle", "traffic_us_per_kb", "lookup_ns_per_value")


def row(op, inputs, result, *, dtype="INT8", device="NPU", cycles=0, read_kb=0):
    (shape,) = shapes_in(result)
    return Layer(
        op, dtype, device, f"{op}:it", npu_cycles=cycles, inputs=shapes_in(inputs), result=shape, read_kb=read_kb
    )


MAP = "(1,32,32,32)"  # of 32 KB in int8
DENSE = f"{MAP},(32,32,3,3)"


@pytest.mark.parametrize(
    ("layer", "microseconds", "reason"),
    [
        (row("ConvRelu", DENSE, MAP, cycles=90_000, read_kb=40), 90, "multiplying"),
        (row("Conv", DENSE, MAP, cycles=200_000, dtype="FLOAT16"), 200, "multiplying, in float16"),
        (
            row("Conv", "(1,3,64,64),(32,3,3,3)", MAP, cycles=90_000),
            90,
            "multiplying, where 3 input channels cost as much as 32",
        ),
        (row("Add", f"{MAP},{MAP}", MAP, read_kb=64), 96, "memory traffic"),
        (row("Split", MAP, "(1,16,32,32)", read_kb=32), 64, "memory traffic"),
        (row("ConvExSwish", f"{MAP},(16,32,1,1)", "(1,16,32,32)"), 32.768, "looking up its activation function"),
        (row("ConvHardSwish", f"{MAP},(1,32,3,3)", MAP), 65.536, "looking up its activation function"),
        (row("exDataConvert", MAP, MAP, dtype="FLOAT16"), 32.768, "converting between int8 and float16"),
        (row("exSoftmax13", MAP, MAP), 32.768, "its softmax, which is slow on the NPU"),
        (
            row("exSDPAttention", "(2,32,1,400),(2,32,1,100)", "(2,32,1,400)"),
            80,
            "its softmax, which is slow on the NPU",
        ),
        (row("Transpose", MAP, MAP, device="CPU", read_kb=500), 500, "running on the CPU"),
        (row("Conv", "(1,16,1,1),(16,16,1,1)", "(1,16,1,1)", cycles=64), 0.064, "the fixed cost of starting a layer"),
    ],
)
def test_a_layer_takes_a_fixed_time_and_the_slowest_of_its_needs(layer, microseconds, reason):
    priced = price(layer, ONES)
    assert priced.cost == pytest.approx((1 + microseconds) / 1000)
    assert priced.reason == reason


@pytest.mark.parametrize("seed", range(3))
def test_a_fit_finds_a_boards_rates_through_noise_and_a_few_wild_layers(seed):
    random = np.random.default_rng(seed)
    layers = varied_layers(seed, count=150)
    table = [TimedLayer(each, 1000 * price(each, SLOW_BOARD).cost * random.normal(1, 0.02)) for each in layers]
    table[:3] = [replace(each, microseconds=each.microseconds + 300) for each in table[:3]]
    fitted = fit_rates([table], RK3588_RATES)
    for name in COMMON:
        assert getattr(fitted, name) == pytest.approx(getattr(SLOW_BOARD, name), rel=0.1), name
    assert abs(error_of(table, fitted)) < 0.01
    assert fitted.cpu_us_per_kb > 1.3 * RK3588_RATES.cpu_us_per_kb  # no layer says so, but the whole board is slow


def test_a_table_is_read_whichever_columns_its_chip_has_and_each_time_is_a_median():
    rows = """\
1 InputOperator UINT8 CPU \\ (1,3,8,8) 0/0/0 4 \\ 0.0%/0.0%/0.0% 0 InputOperator:x
2 ConvRelu UINT8 NPU (1,3,8,8),(4,3,3,3) (1,4,8,8) 1/2/2 {} 4.3/0.0/0.0 100.0%/0.0%/0.0% 12 Conv:first one
3 Conv INT8 NPU (1,4,8,8),(1,4,3,3),... (1,4,8,8) 1/2/2 30 2.47 0% 7 Conv:2
4 Add INT8 NPU (1,4,8,8),(1,4,8,8) (1,4,8,8) 0/0/0 40                 8
5 Mul INT8 NPU (1,4,8,8),(1,4,8,8) (1,4,8,8) 0/0/0 50 Mul:last
"""
    layers = layer_times([rows.format(time) for time in (20, 5000, 22)])
    assert [(each["name"], each["ms"], each["read_kb"]) for each in layers] == [
        ("InputOperator:x", 0.004, 0),
        ("Conv:first one", 0.022, 12),
        ("Conv:2", 0.03, 7),
        ("Add", 0.04, 8),
        ("Mul:last", 0.05, None),
    ]


def timing(layers, *, profiling_us=0):
    """What `doit bench` notes of these layers on the slow board."""
    whole = sum(price(each, SLOW_BOARD).cost for each in layers)
    return Timed(
        model="net",
        variant="rknn-rk3566-int8",
        built_for={"name": "rknn", "chip": "rk3566"},
        setup="",
        mode="sync",
        files={"net.rknn": str(hash(tuple(layers)))},
        profile={"layers": layer_times([board_table(layers, profiling_us=profiling_us)])},
        **dict.fromkeys(("median_ms", "p90_ms", "p99_ms"), whole),
        **dict.fromkeys(("spread", "per_second"), 1.0),
        **dict.fromkeys(("rounds_ms", "rounds_per_second"), (1.0,)),
    )


def test_a_boards_rates_leave_out_what_profiling_costs_and_state_their_error():
    first, second = (timing(varied_layers(seed, count=80), profiling_us=100) for seed in (0, 1))
    fitted = fit_to_board([first, second, first])
    assert (fitted.chip, fitted.files, fitted.layers) == ("rk3566", 2, 160)
    assert fitted.rates.layer_us == pytest.approx(SLOW_BOARD.layer_us, rel=0.1)
    assert fitted.error < 0.03
    assert "own RK3566 board. It was within" in fitted.speed.basis

    alone = fit_to_board([first]).speed
    assert (alone.error, alone.rough, alone.factor) == (None, False, 1)
    assert "its error on other models is unknown" in alone.basis


@pytest.mark.parametrize("profile", [{"error": "no"}, {"layers": []}, timing(varied_layers(0, count=3)).profile])
def test_too_little_is_fitted_to_nothing(profile):
    assert fit_to_board([replace(timing(varied_layers(0, count=20)), profile=profile)]) is None


@pytest.fixture
def rates_file(tmp_path):
    BoardRates(chip="rv1106", files=1, layers=20, rates=SLOW_BOARD).write(path := tmp_path / "rates.json")
    return path


def test_a_file_of_rates_serves_its_own_chip_alone(rates_file):
    own = speed_of("rv1106", [rates_file, rates_file])
    assert own.factor == 1
    assert own.pricing.settings == SLOW_BOARD.to_json() | {"block_bytes": 16}
    assert own.pricing.name != CHIPS["rv1106"].pricing.name
    assert speed_of("rk3588", [rates_file]) == CHIPS["rk3588"].speed

    other = rates_file.with_name("other.json")
    other.write_text(rates_file.read_text(), encoding="utf-8-sig")
    with pytest.raises(BuildError, match=r"rates\.json and .*other\.json, are for the same chip"):
        speed_of("rv1106", [rates_file, other])


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"layer_us": 25', '"layer_us": 0', "`layer_us` is 0, and must be a number above 0"),
        ('"layer_us": 25', '"layer_us": NaN', "`layer_us` is nan"),
        ('"layer_us": 25', '"layer_us": "25"', "in `layer_us`, '25' is not float"),
        ('"layer_us"', '"layers_us"', "may mean `layer_us`"),
        ('"schema": 1', '"schema": 2', "in `schema`"),
        ("rv1106", "rk9", "the chip 'rk9' is unknown"),
        ("}}", "}", "line 2"),
    ],
)
def test_a_bad_file_of_rates_is_named_with_its_fault_and_a_cure(rates_file, old, new, complaint):
    rates_file.write_text(rates_file.read_text().replace(old, new))
    with pytest.raises(BuildError) as caught:
        speed_of("rk3588", [rates_file])
    assert all(part in str(caught.value) for part in ("rates.json", complaint, "doit bench"))


def test_a_missing_file_of_rates_is_an_error(tmp_path):
    with pytest.raises(BuildError, match=r"gone\.json, the `rates` of rknn, cannot be read: No such file"):
        speed_of("rk3588", [tmp_path / "gone.json"])


def test_chips_whose_npus_are_as_wide_share_one_pricing():
    assert len({json.dumps(chip.pricing.to_json()) for chip in CHIPS.values()}) == 2
    assert CHIPS["rk3576"].pricing == CHIPS["rk3588"].pricing
    assert CHIPS["rk3562"].pricing == CHIPS["rk3566"].pricing == CHIPS["rv1106"].pricing


def times_on(chip, *, cycles_by=1, floats=None):
    layers = [replace(each, npu_cycles=cycles_by * each.npu_cycles) for each in varied_layers(0, count=30)]
    table = Table(layers, Estimates(0, None, None))
    return with_times(ChipMapping(), table, chip=chip, speed=CHIPS[chip].speed, floats=floats)


def test_another_chip_is_scaled_from_the_rk3588_whatever_its_own_cycles():
    own = times_on("rk3588")
    other = times_on("rk3576", cycles_by=4)
    assert other.estimated_ms == pytest.approx(CHIPS["rk3576"].speed.factor * own.estimated_ms, abs=0.01)
    assert (own.timing.rough, own.timing.error) == (False, 0.12)
    assert (other.timing.rough, other.timing.error) == (True, None)
    costs = [each.cost for each in other.timing.costliest]
    assert len(costs) == 10 and costs == sorted(costs, reverse=True)


def test_float16_is_priced_from_the_graph_unless_it_is_what_was_built():
    built = times_on("rk3588")
    assert built.float16_ms == built.estimated_ms
    assert 0 < times_on("rk3588", floats=models.classifier()).float16_ms < 0.2 < built.estimated_ms


@pytest.mark.parametrize("chip", ["rv1106", "rv1126b", "rk2118"])
def test_a_chip_that_nobody_has_timed_gets_no_figure(chip):
    assert times_on(chip) == ChipMapping()
