"""Good outputs, spoiled in many ways: the gate refuses each, and lets rounding noise pass."""

from functools import cache

import pytest

from kit.spoiling import ANY_TASK, SUBJECTS, Gate, gate
from toolchain.kinds.base import installed_kinds
from toolchain.validate.workers import interval

NAMES = {each.__name__: cache(each) for each in SUBJECTS}


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr(interval, "RESAMPLES", 10)  # no verdict here goes by the interval


def test_every_task_is_spoiled_in_eight_ways_or_more():
    subjects = [make() for make in NAMES.values()]
    assert {each.task for each in subjects} == set(installed_kinds())
    assert all(len(ANY_TASK) + len(each.spoilers) >= 8 for each in subjects)


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("name", NAMES)
def test_rounding_noise_passes(tmp_path, name, labelled):
    subject = NAMES[name]()
    score = gate(tmp_path, subject, subject.rounded(), labelled=labelled, allow_undecided=True)  # some have 16 samples
    assert (score["failures"], score["accuracy"]) == ([], "kept") and score["checks"]


@pytest.mark.parametrize(("name", "labelled"), [*((name, True) for name in NAMES), ("embeddings", False)])
def test_spoiled_outputs_are_refused_whatever_the_metric_says(tmp_path, name, labelled):
    subject = NAMES[name]()
    prepared = Gate(tmp_path, subject, labelled=labelled)
    scores = {how: prepared.score(subject.spoiled(how), max_drop=1) for how in (*ANY_TASK, *subject.spoilers)}
    assert [how for how, score in scores.items() if score["accuracy"] != "lost" or not score["failures"]] == []
