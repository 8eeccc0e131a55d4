"""The loss at which recovery stops must be one that the gate accepts."""

import numpy as np
import pytest

from toolchain.kinds.base import installed_kinds, reading_of
from toolchain.kinds.workers.decisions import TWO_ANSWERS
from toolchain.kinds.workers.reader import reader_for
from toolchain.records.codec import Symbol
from toolchain.records.contract import Contract, Input, Output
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
