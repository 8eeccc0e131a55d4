"""Benchmarks of the Edge TPU and MemryX targets, with stand-ins for their compilers and devices."""

import pytest

from kit.bench import runs
from kit.project import python_of
from kit.sshd import table
from kit.standins import HERE, StandIn
from toolchain.sources.environments import TENSORFLOW

QUICK = "[bench]\nrounds = 2\nwarmup = 1\nrepetitions = 2\n"


@pytest.fixture
def colours(colours, plain_build):
    """No test here asks whether the steps of a plain build run."""
    return colours.warmed_by(plain_build)


def test_co_compiled_models_are_timed_against_separate_ones(colours, tmp_path):
    compiler = StandIn(tmp_path / "bin", "edgetpu_compiler")
    model = (colours.edit('["onnx"]', '["edgetpu"]') / "models.toml").read_text().partition("[models.net]")[2]
    colours.variables["EDGEKILN_EDGETPU_COMPILER"] = str(compiler.path)
    colours.append(f"[models.twin]{model.replace('models.net', 'models.twin')}")
    colours.append(f'[targets.edgetpu]\ngroups = [["net", "twin"]]\n{QUICK}')
    colours.append('sharing.pair = { models = ["net", "twin"], devices = "coral", switch_every = 1 }')
    keys = {"python": python_of(TENSORFLOW), "variables": {"PYTHONPATH": HERE / "coral"}, "validates": False}
    colours.append(table("coral", address="local", runs="edgetpu", unit="usb:0", **keys))
    colours.doit("bench:sharing:pair:edgetpu:switch-1*")

    assert sorted([word for word in call if word.endswith(".tflite")] for call in compiler.calls) == [
        ["net.tflite"],
        ["net.tflite", "twin.tflite"],
        ["twin.tflite"],
    ]
    entries = runs(colours)[0]["entries"]
    assert sorted((each["setup"], each["model"], each["status"]) for each in entries) == [
        (setup, name, "measured") for setup in ("co-compiled", "separate") for name in ("net", "twin")
    ]
    assert len({digest for each in entries for digest in each["files"].values()}) > 2
    assert {each["toolchains"]["edgetpu_compiler"]["version"] for each in entries} == {"16.0.384591198"}


def test_a_batch_is_queued_on_a_runtime_that_takes_one_sample(colours, tmp_path):
    sdk = StandIn(tmp_path / "bin", "mx_nc")
    colours.variables["EDGEKILN_MX_NC"] = str(sdk.path)
    colours.edit('["onnx"]', '["memryx"]\nmemryx.allow_network = true').append(f"{QUICK}batches = 3")
    colours.append(table("mx3", address="local", runs="memryx", python=sdk.folder / "python")).doit("bench")
    entries = runs(colours)[0]["entries"]
    assert {(each["variant"], each["mode"], each["batching"], each["accuracy"]["evidence"]) for each in entries} == {
        *(("memryx", mode, "queued", "device") for mode in ("sync", "pipelined")),
        *(("float", mode, "compiled", "host") for mode in ("sync", "pipelined")),
    }
