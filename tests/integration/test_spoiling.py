"""Good outputs, spoiled in many ways: the gate refuses each, and lets rounding noise pass."""

from functools import cache

import numpy as np
import pytest

from kit.restoring import TASK, Exam, jittered, noisy, scene, smoothed
from kit.spoiling import ANY_TASK, SUBJECTS, Gate, gate
from toolchain.kinds.base import installed_kinds
from toolchain.validate.workers import interval

NAMES = {each.__name__: cache(each) for each in SUBJECTS}
# A picture is judged against its input, so its spoilers work on a model's outputs one by one.
OF_PICTURES = {
    "NaN": lambda y: y * np.nan,
    "constant": lambda y: np.full_like(y, 0.5),
    "darker": lambda y: 0.9 * y,
    "shifted": lambda y: np.roll(y, 2, axis=3),
    "mirrored": lambda y: y[..., ::-1],
    "swapped colours": lambda y: y[:, ::-1],
    "one colour lost": lambda y: y * np.reshape([1, 1, 0], (3, 1, 1)),
    "clipped": lambda y: y.clip(max=0.7),
    "banded": lambda y: np.round(8 * y) / 8,
}


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr(interval, "RESAMPLES", 10)  # no verdict here goes by the interval


def test_every_task_is_spoiled_in_eight_ways_or_more():
    subjects = [make() for make in NAMES.values()]
    assert {each.task for each in subjects} | {TASK} == set(installed_kinds())
    assert all(len(ANY_TASK) + len(each.spoilers) >= 8 for each in subjects)
    assert len(OF_PICTURES) >= 8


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


@pytest.mark.parametrize("labelled", [True, False])
def test_spoiled_pictures_are_refused_and_rounding_noise_passes(tmp_path, labelled):
    clean = [scene(seed) for seed in range(16)]
    exam = Exam(tmp_path, [noisy(each, seed) for seed, each in enumerate(clean)], clean if labelled else None)
    assert exam.score(smoothed, jittered(smoothed, 0.5)).failures == []
    for how, spoil in OF_PICTURES.items():
        assert exam.score(smoothed, lambda x, spoil=spoil: spoil(smoothed(x))).accuracy == "lost", how
