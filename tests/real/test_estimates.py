"""Holds Rockchip's estimated times to other people's measurements, and the cost model to the real compiler."""

import runpy
from statistics import median
from types import SimpleNamespace

import pytest

from kit.project import REPOSITORY
from toolchain.records.artifact import Artifact
from toolchain.targets.rknn.chips import CHIPS
from toolchain.targets.rknn.rates.formula import price
from toolchain.targets.rknn.speed import RK3588_ERROR, RK3588_RATES

logs = SimpleNamespace(**runpy.run_path(str(REPOSITORY / "benchmarks/rockchip_rates.py")))

MOBILENET_V2 = """
[models.net]
source = "{corpus}/models/mobilenet_v2_1.0_224_quant.tflite"
task = "classification"
input.resize = "crop"
validation = "val"
targets = ["rknn"]
rknn.chips = ["rk3588", "rk3566"]

[datasets.val]
source = "{corpus}/imagenet/validation"
limit = 8
"""


def test_the_rates_are_those_that_the_logs_give(corpus):
    assert logs.fitted_rates(corpus) == RK3588_RATES


def test_the_stated_error_covers_every_table_that_was_left_out_of_the_fit(corpus):
    errors = logs.unseen_errors(corpus)
    assert len(errors) == 5
    assert max(map(abs, errors.values())) <= RK3588_ERROR <= 0.15


def test_detectors_take_about_what_rockchip_has_measured(corpus):
    tables = logs.read_tables(corpus, whole=True)
    published = logs.rockchips_times(corpus)["rk3588"]
    for name, model in logs.TIMED_BY_ROCKCHIP.items():
        estimated = sum(price(row.layer, RK3588_RATES).cost for row in tables[name])
        assert estimated == pytest.approx(published[model], rel=RK3588_ERROR)


def test_a_chip_has_a_factor_only_if_rockchip_has_timed_it(corpus):
    measured = {chip: round(median(ratios), 2) for chip, ratios in logs.ratios_to_rk3588(corpus).items()}
    stated = {name: chip.speed.factor for name, chip in CHIPS.items() if chip.speed.factor}
    assert stated == measured | {"rk3588": 1}


@pytest.mark.thorough
def test_mobilenet_v2_is_estimated_at_about_rockchips_own_times(project, corpus):
    project.write("models.toml", MOBILENET_V2.format(corpus=corpus)).doit("compile")
    published = logs.rockchips_times(corpus)
    for chip in ("rk3588", "rk3566"):
        artifact = Artifact.read(project.stored(f"compile:rknn:net:{chip}", Artifact.FILE))
        assert artifact.estimated_ms == pytest.approx(published[chip]["mobilenetv2-12"], rel=0.15)
        assert 1.3 < artifact.float16_ms / artifact.estimated_ms < 2.2
