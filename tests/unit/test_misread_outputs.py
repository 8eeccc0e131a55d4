"""Outputs that a task could take for something else: the verdict is fair, or the message names the cause."""

import numpy as np
import pytest

from toolchain.errors import BuildError
from toolchain.kinds.base import reading_of
from toolchain.kinds.generic.workers.metric import score
from toolchain.kinds.workers.metric import Case, MetricInput
from toolchain.kinds.workers.reader import reader_for
from toolchain.records.contract import Contract, Input, Picture
from toolchain.records.dataset import Sample


def reader(task, decoder=None, width=192, height=192):
    picture = Picture(width, height, "rgb", "stretch", 1.0, "bilinear", False, "center", 0)
    contract = Contract([Input("image", [1, 3, height, width], "float32", False, picture)], [])
    return reader_for(contract, {}, reading_of(task, decoder))


def agreement_over(pairs):
    cases = [Case({"y": ours}, {"y": theirs}, Sample("x", "x", ""), None) for ours, theirs in pairs]
    return score(MetricInput(cases, lambda: (each.reference for each in cases), False, None, None, {})).headline


def generic_agreement(ours, theirs):
    return agreement_over([(ours, theirs)])


def test_generic_counts_the_class_numbers_that_differ():
    classes = np.zeros((100, 100), np.int64)
    classes[20:70, 20:60] = 15
    frayed = classes.copy()
    frayed[20, 20:60] = 0
    assert generic_agreement(frayed, classes) == pytest.approx(0.98)
    assert generic_agreement(frayed.astype(np.float32), classes.astype(np.float32)) < 0.9
    assert generic_agreement(np.zeros_like(classes), classes) == 0
    assert generic_agreement(np.roll(classes, 10, axis=0), classes) < 0.7


@pytest.mark.parametrize(
    ("where", "passes"),
    [
        (lambda classes, dice: dice.random(classes.shape) < 0.05, True),
        (lambda classes, dice: classes == 15, False),
        (lambda classes, dice: np.indices(classes.shape)[0] == 19, False),
        (lambda classes, dice: np.indices(classes.shape)[1] == 3, False),
    ],
    ids=["scattered", "a class", "a row", "a column"],
)
def test_a_small_share_of_whole_numbers_may_differ_only_if_no_part_is_lost(where, passes):
    dice = np.random.default_rng(0)
    maps = dice.integers(1, 16, (16, 20, 20))
    agreement = agreement_over((np.where(where(each, dice), 0, each), each) for each in maps)
    assert (agreement > 0.9) == passes


@pytest.mark.parametrize("shape", [(), (1,)])
def test_a_classifiers_number_may_change_now_and_then(shape):
    numbers = np.random.default_rng(0).integers(1, 30, 100)
    changed = np.where(np.arange(100) % 20, numbers, numbers + 500)
    pairs = [(np.full(shape, ours), np.full(shape, theirs)) for ours, theirs in zip(changed, numbers, strict=True)]
    assert agreement_over(pairs) == pytest.approx(0.95)


def test_generic_still_takes_whole_numbers_that_are_near_for_amounts():
    pixels = np.full((10, 10), 200, np.uint8)
    assert generic_agreement(pixels + 2, pixels) == pytest.approx(0.99)


@pytest.mark.parametrize("shape", [(1, 1, 17, 3), (1, 33, 3), (1, 2, 100, 1)])
def test_a_list_of_keypoints_is_no_segmentation(shape):
    with pytest.raises(BuildError, match=r'(?s)is no segmentation.*task = "pose"'):
        reader("segmentation").verify([{"y": np.zeros(shape, np.float32)}])


@pytest.mark.parametrize("shape", [(1, 192, 192), (1, 21, 24, 24), (1, 2, 2, 5), (1, 4, 8, 48)])
def test_maps_of_any_coarseness_are(shape):
    maps = reader("segmentation")
    maps.verify([{"y": np.zeros(shape, np.float32)}])
    assert maps.class_scores({"y": np.zeros(shape, np.float32)}).size == np.prod(shape)
