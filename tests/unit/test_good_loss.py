"""How much loss the quantizer accepts."""

import numpy as np
import pytest

from toolchain.kinds.base import installed_kinds, reading_of
from toolchain.kinds.workers.decisions import TWO_ANSWERS
from toolchain.kinds.workers.reader import reader_for
from toolchain.records.codec import Symbol
from toolchain.records.contract import Contract, Input, Output
from toolchain.records.front import Front, Point
from toolchain.records.sound import Sound

SOUND = Sound(rate=16000, window=512, hop=512)


def good_loss(task, *, scores, sound):
    given = Input(name="x", shape=[1, 512], dtype="float32", channels_last=False, sound=sound)
    contract = Contract(inputs=[given], outputs=[Output(name="y", shape=[1, scores], dtype="float32")])
    floats = [{"y": row} for row in np.random.default_rng(0).random((8, 1, scores), np.float32)]
    loss = Symbol(installed_kinds()[task].loss).load()
    return loss(reader_for(contract, {}, reading_of(task)), floats).good


@pytest.mark.parametrize(("task", "scores"), [("classification", 1), ("classification", 2), ("multilabel", 1)])
def test_a_yes_or_no_along_recordings_is_recovered_as_far_as_its_gate_demands(task, scores):
    assert good_loss(task, scores=scores, sound=SOUND) <= TWO_ANSWERS.usual_drop
    assert good_loss(task, scores=scores, sound=None) > TWO_ANSWERS.usual_drop
    assert good_loss(task, scores=5, sound=SOUND) > TWO_ANSWERS.usual_drop


@pytest.mark.parametrize(("int8_ms", "chosen"), [(9.9, "float16"), (9.7, "int8")])
def test_a_loss_that_nobody_measured_is_not_risked_for_under_2_percent(int8_ms, chosen):
    front = Front(
        unit="ms",
        good_loss=None,
        points=[Point(name="int8", precision="int8", cost=int8_ms)],
        unquantized=Point(name="float16", precision="float16", cost=10.0),
    )
    assert front.best(may_be_float=True).name == chosen
