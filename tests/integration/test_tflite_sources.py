"""TFLite files with variables or with int8 weights alone, before and after they are rewritten, both in LiteRT."""

import json
import os
import subprocess

import pytest

from kit.project import REPOSITORY, python_of
from toolchain.sources.environments import TENSORFLOW


@pytest.fixture(scope="module")
def rewritten():
    command = [python_of(TENSORFLOW), "-P", REPOSITORY / "tests/kit/rewrite_tflite.py"]
    return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(REPOSITORY)}))


@pytest.mark.parametrize(
    ("case", "initial"),
    [
        ("resource variables", {"delay": [2], "sum": [1, 2, 3]}),
        ("lstm step", {"t1/state": None, "t1/state_1": None}),
        ("rnn", {"t1/state": None}),
        ("svdf", {"t1/state": None}),
        ("lstm sequence", {}),
        ("lstm sequence by time", {}),
    ],
)
def test_explicit_state_gives_the_sources_stream(rewritten, case, initial):
    found = rewritten[case]
    assert found["initial"] == initial
    assert found["is_plain"]
    assert found["error"] < 1e-5


def test_a_streaming_layer_without_a_plain_form_is_refused_by_name(rewritten):
    refusal = rewritten["lstm step with peepholes"]["refusal"]
    assert "UNIDIRECTIONAL_SEQUENCE_LSTM" in refusal
    assert "peepholes" in refusal


@pytest.mark.parametrize("case", ["one scale", "a scale for each channel", "labelled unsigned", "lookup"])
def test_a_dynamic_range_file_becomes_a_float_model(rewritten, case):
    assert rewritten[case]["is_plain"]
    assert rewritten[case]["error"] < 0.03  # The source rounds each layer's input to 8 bits.
