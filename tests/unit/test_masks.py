"""Masks that are made only inside their boxes, or on the model's own grid, are those of the plain recipe."""

from dataclasses import replace

import numpy as np
import pytest

from toolchain.board.answers import Scene
from toolchain.board.classes import Form
from toolchain.board.interpreter import Interpreter
from toolchain.board.tensors import Outputs, Stored
from toolchain.kinds.base import installed_kinds, reading_of
from toolchain.kinds.instance_segmentation.board.answers import masks
from toolchain.kinds.instance_segmentation.board.masks import with_logits
from toolchain.kinds.segmentation.board.answers import regions
from toolchain.kinds.workers.reader import reader_for
from toolchain.records.contract import Contract, Input, Picture

PICTURE = Picture(64, 48, "rgb", "letterbox", 0.8, "bilinear", False, "center", 114)


def scene_of(random):
    width, height = random.integers(9, 300, 2).tolist()
    return Scene(width, height, replace(PICTURE, resize=random.choice(["letterbox", "stretch", "crop"])))


def bilinear(positions, cells):
    return (1 - np.abs((positions - 0.5).clip(0, cells - 1)[:, None] - np.arange(cells))).clip(min=0)


@pytest.mark.parametrize("seed", range(20))
def test_a_mask_is_the_whole_enlarged_grid_cut_off_at_its_box(seed):
    random = np.random.default_rng(seed)
    scene = scene_of(random)
    prototypes = Stored(random.integers(-128, 128, (8, 12, 16), np.int8), scale=0.03, zero_point=-7)
    corners = np.sort(random.uniform(-10, 74, (6, 2, 2)), axis=1).reshape(6, 4)
    corners[0] = 20, 20, 20, 20
    weights = random.normal(size=(6, 8))
    rows = np.column_stack([corners, np.ones(6), np.zeros(6), weights])

    answers = masks(with_logits(rows, prototypes, 64, 48), scene)

    down, across = map(bilinear, scene.grid_positions(12, 16), (12, 16))
    for answer, grid in zip(answers, np.tensordot(weights, prototypes.real(prototypes.values), 1), strict=True):
        logits = down @ grid @ across.T
        left, top, right, bottom = map(round, answer["box"])
        expected = np.zeros((scene.height, scene.width), bool)
        expected[top:bottom, left:right] = logits[top:bottom, left:right] > 0
        assert answer["mask"].dtype == bool
        assert (answer["mask"] == expected)[np.abs(logits) > 0.002].all()


@pytest.mark.parametrize("seed", range(20))
def test_each_pixel_has_the_class_of_the_cell_under_it(seed):
    random = np.random.default_rng(seed)
    scene = scene_of(random)
    logits = random.normal(size=(1, 90, 12, 16))
    rows, columns = (np.floor(each).astype(int) for each in scene.grid_positions(12, 16))
    is_covered = ((rows >= 0) & (rows < 12))[:, None] & (columns >= 0) & (columns < 16)
    classes = np.where(is_covered, logits[0].argmax(0)[np.ix_(rows % 12, columns % 16)], -1)

    answers = regions(logits, scene)

    assert [each["class_id"] for each in answers] == np.unique(classes[is_covered]).tolist()
    assert all((each["mask"] == (classes == each["class_id"])).all() for each in answers)


@pytest.mark.parametrize("classes", [2, 21, 300])
@pytest.mark.parametrize("channels_last", [False, True])
def test_a_pixels_class_is_the_first_of_the_best_and_nan_counts_as_zero(classes, channels_last):
    scores = np.random.default_rng(0).integers(-3, 3, (classes, 9, 7)).astype(np.float32)
    scores[-1, 0, 0] = np.inf
    scores = scores.transpose(1, 2, 0).copy().transpose(2, 0, 1) if channels_last else scores
    expected = scores.argmax(0)
    np.testing.assert_array_equal(Form.LOGITS.answer(scores), expected)
    scores[scores == 0] = np.nan
    np.testing.assert_array_equal(Form.LOGITS.answer(scores), expected)


@pytest.mark.parametrize("classes", [1, 5])
def test_a_runtimes_integers_give_the_masks_of_their_real_values(classes):
    spec = {
        "name": "y",
        "shape": [1, classes, 12, 16],
        "dtype": "int8",
        "quantization": {"scale": 0.1, "zero_point": 50},
    }
    outputs = Outputs({"outputs": [spec]}, [np.random.default_rng(0).integers(-128, 128, spec["shape"], np.int8)])
    contract = Contract([Input("x", [1, 3, 48, 64], "float32", False, PICTURE)], [])
    settings = reader_for(contract, {}, reading_of("segmentation", None, {})).settings_for([dict(outputs)])
    assert bool(settings.ranks_only) == (classes > 1)

    entry = {"settings": settings._asdict(), "answers": installed_kinds()["segmentation"].answers}
    answers = Interpreter(entry, PICTURE, [])(outputs, 100, 70)
    np.testing.assert_equal(answers, regions(outputs["y"], Scene(100, 70, PICTURE, settings=settings)))
