"""What follows a user's decoder, MediaPipe's mean of boxes, and keypoints in another unit than their boxes."""

from dataclasses import replace

import numpy as np
import pytest

from toolchain.board.interpreter import Interpreter
from toolchain.kinds.base import installed_kinds, reading_of
from toolchain.kinds.workers import reader as readers
from toolchain.records.contract import Contract, Input, Picture

PICTURE = Picture(64, 64, "rgb", "stretch", 1.0, "bilinear", False, "center", 0)
CONTRACT = Contract([Input("x", [1, 3, 64, 64], "float32", False, PICTURE)], [])
# The first two overlap by 0.6, and the third is the first's twin.
BOXES = np.array([[0, 0, 16, 10, 0.8, 0], [4, 0, 20, 10, 0.9, 0], [0, 0, 16, 10, 0.7, 0], [40, 40, 50, 50, 0.3, 1]])


def both_sides(monkeypatch, task, decode, keys):
    """The scores that the gate reads, which a bundle must give too."""
    monkeypatch.setattr(readers, "load_function", lambda *_: decode)
    reader = readers.reader_for(CONTRACT, {}, reading_of(task, "mine:decode", keys))
    suppress = type(reader).SUPPRESSION
    entry = {
        "settings": reader.settings._asdict(),
        "own_decoder": "mine:decode",
        "suppression": f"{suppress.__module__}:{suppress.__name__}",
        "answers": installed_kinds()[task].answers,
    }
    answers = Interpreter(entry, PICTURE, [], lambda _: decode)({}, 64, 64, min_score=0)
    scores = reader.decode({})[:, 4].tolist()
    assert [each["score"] for each in answers] == scores
    return scores


@pytest.mark.parametrize(
    ("keys", "scores"),
    [
        ({}, [0.9, 0.8, 0.3]),
        ({"max_overlap": 0.5}, [0.9, 0.3]),
        ({"max_overlap": 1}, [0.9, 0.8, 0.7, 0.3]),
        ({"min_score": 0.5}, [0.9, 0.8]),
        ({"max_boxes": 1}, [0.9]),
    ],
)
def test_a_users_boxes_follow_the_decode_keys(monkeypatch, keys, scores):
    assert both_sides(monkeypatch, "detection", lambda outputs, width, height, other=7: BOXES, keys) == scores


@pytest.mark.parametrize("task", ["detection", "obb", "pose", "text_detection", "instance_segmentation"])
def test_a_users_decoder_may_find_nothing(monkeypatch, task):
    assert both_sides(monkeypatch, task, lambda *_: [], {}) == []


@pytest.mark.parametrize(("task", "scores"), [("obb", [0.9, 0.8]), ("text_detection", [0.8, 0.9])])
def test_slanted_boxes_are_not_dropped_for_their_upright_ones(monkeypatch, task, scores):
    crossing = [[0, 0, 40, 40, 0.8, 0, 0, 2, 2, 0, 40, 38, 38, 40], [0, 0, 40, 40, 0.9, 0, 38, 0, 40, 2, 2, 40, 0, 38]]
    assert both_sides(monkeypatch, task, lambda *_: crossing, {}) == scores


def test_a_users_decoder_that_asks_for_the_settings_gets_them(monkeypatch):
    def decode(outputs, width, height, settings):
        return [[0, 0, 9, 9, settings.classes / 8, 0]]

    assert both_sides(monkeypatch, "detection", decode, {"classes": 4}) == [0.5]


def pose_reader(decoder, side, **settings):
    picture = replace(PICTURE, width=side, height=side)
    contract = Contract([Input("x", [1, 3, side, side], "float32", False, picture)], [])
    return readers.reader_for(contract, {}, reading_of("pose", decoder, settings))


@pytest.mark.parametrize("min_score", [0.01, 0.5, 0.8])
def test_mediapipes_boxes_are_averaged_by_score_whatever_is_shown(min_score):
    rows = np.zeros((1, 896, 6))
    chances = np.full((1, 896, 1), 1e-6)
    rows[0, :3] = [[10, 10, 20, 20, 0, 0], [15, 10, 20, 20, 5, 0], [0, 10, 20, 20, 50, 0]]  # from 4, 4 and 12, 4
    chances[0, :3, 0] = 0.9, 0.6, 0.4
    outputs = {"boxes": rows, "scores": np.log(chances / (1 - chances))}
    found = pose_reader("mediapipe", 128, min_score=min_score).decode(outputs)
    np.testing.assert_allclose(found, [[6, 4, 26, 24, 0.9, 0, 6, 4, 1]])


@pytest.mark.parametrize("box_unit", [1, 64])
@pytest.mark.parametrize("point_unit", [1, 64])
def test_boxes_and_keypoints_each_have_their_own_unit(box_unit, point_unit):
    table = np.zeros((1, 8, 84))
    table[0, :, 5] = [*np.divide([30, 30, 20, 20], box_unit), 0.9, *np.divide([25, 35], point_unit), 1]
    finished = np.array([[[*np.divide([20, 20, 40, 40], box_unit), 0.9, 0, *table[0, 5:, 5]]]])
    for decoder, output in (("yolov8", table), ("end2end", finished)):
        found = pose_reader(decoder, 64).decode({"y": output})
        np.testing.assert_allclose(found, [[20, 20, 40, 40, 0.9, 0, 25, 35, 1]])
