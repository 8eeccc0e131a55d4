"""The gate over recordings: what it counts, and what it holds a detector to."""

import numpy as np
import pytest

from kit.listening import SoundGate

TASKS = ["generic", "classification", "multilabel"]
RECORDINGS = 20
WINDOWS = 20


def probabilities(yes, seed=0):
    """Gives a confident detector's outputs for a table of its decisions."""
    doubt = np.random.default_rng(seed).uniform(0.001, 0.05, yes.shape)
    return np.where(yes, 1 - doubt, doubt)[..., None]


def speech(recordings=RECORDINGS):
    """Speech fills the first half of every other recording, and the second half of the rest."""
    first_half = np.arange(WINDOWS) < WINDOWS // 2
    return np.array([first_half if at % 2 else ~first_half for at in range(recordings)])


def wake_words(heard):
    """The first recordings each have a wake word, in one window."""
    yes = np.zeros((RECORDINGS, WINDOWS), bool)
    yes[:heard, 7] = True
    return yes


def flipped(yes, every):
    changed = yes.copy()
    changed.flat[:: every + 1] ^= True
    return changed


@pytest.mark.parametrize("task", TASKS)
def test_a_voice_detector_must_decide_alike_on_97_percent_at_both_volumes(tmp_path, task):
    gate = SoundGate(tmp_path, task, probabilities(speech()))
    close = probabilities(flipped(speech(), 66), seed=1)
    score = gate.score(close)
    assert (score.status, score.samples, score.windows, score.value) == ("passed", 20, 400, 0.985)

    loose = probabilities(flipped(speech(), 22), seed=1)
    assert gate.score(loose).accuracy == "lost"
    deaf = gate.score(close, quiet=loose)
    assert deaf.accuracy == "lost"
    assert "The worst is the agreement at a tenth of the volume." in deaf.failures[0]


@pytest.mark.parametrize("task", TASKS)
def test_agreeing_on_silence_does_not_pass_a_wake_word(tmp_path, task):
    gate = SoundGate(tmp_path, task, probabilities(wake_words(10)))
    assert gate.score(probabilities(wake_words(10), seed=1)).status == "passed"
    drowsy = gate.score(probabilities(wake_words(7), seed=1))
    assert drowsy.value > 0.99
    assert ": 0.82 where 0.9 is the least, measured on 10." in drowsy.failures[0]


@pytest.mark.parametrize("task", TASKS)
def test_recordings_that_hardly_wake_the_float_model_give_no_verdict(tmp_path, task):
    floats = probabilities(wake_words(2))
    (failure,) = SoundGate(tmp_path, task, floats).score(floats).failures
    assert "in only 2 of the 20 recordings" in failure
    assert "`scale = 32768`" in failure
    assert not any(word in failure for word in ("image", "picture", "color"))


def test_many_windows_of_few_recordings_are_little_evidence(tmp_path):
    gate = SoundGate(tmp_path, "multilabel", probabilities(speech(6)))
    score = gate.score(probabilities(speech(6), seed=1))
    assert score.status == "undecided"
    assert "undecided on 6 validation recordings" in score.failures[0]


@pytest.mark.parametrize(("task", "no", "yes"), [("classification", 0, 1), ("multilabel", [], [0])])
def test_a_file_has_a_wake_word_if_any_of_its_windows_does(tmp_path, task, no, yes):
    gate = SoundGate(tmp_path, task, probabilities(wake_words(10)), labels=[yes] * 10 + [no] * 10)
    right = probabilities(wake_words(10), seed=1)
    score = gate.score(right, allow_undecided=True)
    assert (score.reference, score.value, score.failures) == (1, 1, [])
    (failure,) = gate.score(right, quiet=probabilities(wake_words(5)), allow_undecided=True).failures
    assert "given again, at a tenth of the volume: 0.50" in failure


def test_a_file_of_several_classes_takes_the_mean_of_its_windows(tmp_path):
    classes = np.arange(RECORDINGS) % 3
    floats = np.eye(3)[classes][:, None].repeat(4, axis=1) * 0.7 + 0.1
    floats[:, 0] = np.roll(floats[:, 0], 1, axis=1)  # one window of four is wrong
    score = SoundGate(tmp_path, "classification", floats, labels=classes.tolist()).score(floats)
    assert (score.metric, score.value, score.status) == ("top1", 1, "passed")


@pytest.mark.parametrize(("task", "label"), [("classification", 1), ("multilabel", 0)])
def test_a_window_has_the_label_of_a_span_that_fills_half_of_it(tmp_path, task, label):
    spans = [[[0, 1.04, label]] if at % 2 else [[0.96, 2, label]] for at in range(RECORDINGS)]
    floats = probabilities(speech())
    gate = SoundGate(tmp_path, task, floats, spans=spans)
    assert gate.score(floats).reference == 1
    assert gate.score(probabilities(flipped(speech(), 22))).accuracy == "lost"


def test_a_model_of_whole_clips_is_judged_as_on_pictures_and_at_low_volume(tmp_path):
    floats = probabilities(np.arange(40)[:, None] % 2 == 0)
    gate = SoundGate(tmp_path, "classification", floats)
    turned = floats.copy()
    turned[0] = 0.45
    assert gate.score(turned).max_drop == 0.1
    assert gate.score(floats, quiet=floats * 0.3).accuracy == "lost"


@pytest.mark.parametrize("task", ["generic", "embedding"])
def test_values_that_drown_at_low_volume_fail(tmp_path, task):
    random = np.random.default_rng(0)
    floats = random.normal(size=(RECORDINGS, 4, 8))
    noise = random.normal(size=floats.shape)
    gate = SoundGate(tmp_path, task, floats)
    assert gate.score(floats + 0.001 * noise).status == "passed"
    assert gate.score(floats + 0.001 * noise, quiet=floats + noise).accuracy == "lost"


def test_an_own_metric_gets_each_window_with_its_spans_at_both_volumes(tmp_path):
    spans = [[[0, 1, "talk"]] if at % 2 else [[1, 2, "talk"]] for at in range(RECORDINGS)]
    floats = probabilities(speech())
    metric = "(ours['y'].item() > 0.5) == (label == ['talk'])"
    gate = SoundGate(tmp_path, "generic", floats, spans=spans, metric=metric)
    assert gate.score(floats).value == 1
    assert "in score, at a tenth of the volume" in gate.score(floats, quiet=floats / 3).failures[0]
