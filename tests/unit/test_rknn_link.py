"""Timing a board through rknn_server, with a stand-in for the toolkit."""

import importlib
import sys

import numpy as np
import pytest

from kit import models
from kit.standins import HERE
from toolchain.board.agent.timing import profile_of

PIXELS = [np.zeros((1, 32, 32, 3), np.uint8)]


@pytest.fixture
def connect(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(HERE / "toolkit")
    monkeypatch.setenv("BOARD_MODEL", str(models.save(models.classifier(), tmp_path / "net.onnx")))
    (tmp_path / "net.rknn").write_bytes(b"RKNN")

    def runtime(chip, serial):
        monkeypatch.setenv("ANDROID_SERIAL", serial)
        link = importlib.import_module("toolchain.targets.rknn.link")
        return link.Runtime(tmp_path, {"file": "net.rknn", "runtime": {"chip": chip}})

    yield runtime
    for name in ("rknn", "rknn.api", "toolchain.targets.rknn.link"):
        sys.modules.pop(name, None)


def test_a_large_chip_tells_its_own_times(connect):
    board = connect("rk3588", "phone")
    assert board.time(PIXELS, 2) == [0.0015, 0.0015]
    assert "clock" not in board.describe()
    layer = profile_of(board)["layers"][1]
    assert layer.items() >= {"name": "Conv:first", "op": "ConvRelu", "on": "NPU", "ms": 1.99}.items()


def test_a_small_chip_is_timed_from_here_and_is_asked_for_no_layers(connect):
    board = connect("rv1106", "cam1")
    assert len(board.time(PIXELS, 3)) == 3
    assert board.describe()["clock"] == "host"
    profile = profile_of(board)
    assert (profile["layers"], profile["memory"]["total_memory"]) == ([], 3030)


def test_a_profile_that_fails_costs_nothing_else(connect, monkeypatch):
    def refuse(*_, **__):
        raise ValueError("Traceback\nno memory query")

    board = connect("rk3588", "phone")
    monkeypatch.setattr(sys.modules["rknn.api"].RKNN, "eval_memory", refuse)
    assert profile_of(board) == {"error": "no memory query"}
    assert board.time(PIXELS, 1) == [0.0015]


def test_the_rk2118_has_no_link(connect):
    with pytest.raises(RuntimeError, match="no link to an rk2118"):
        connect("rk2118", "cam1")
