"""Masks that are made only inside their boxes, or on the model's own grid, are those of the plain recipe."""

from dataclasses import replace

import numpy as np
import pytest

from toolchain.board.answers import Scene
from toolchain.board.tensors import Stored
from toolchain.kinds.instance_segmentation.board.answers import masks
from toolchain.kinds.instance_segmentation.board.masks import with_logits
from toolchain.kinds.segmentation.board.answers import regions
from toolchain.records.contract import Picture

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
