"""Each decoder, on outputs that were made from known objects by its makers' formulas."""

import numpy as np
import pytest

from tests.unit.test_heads import FAMILIES
from toolchain.board.decoding import Settings
from toolchain.errors import BuildError
from toolchain.kinds.base import installed_kinds, reading_of
from toolchain.kinds.detection.board.suppression import overlaps, suppressed
from toolchain.kinds.pose import single
from toolchain.kinds.text_recognition.board.decoders import text_of
from toolchain.kinds.workers.reader import reader_for
from toolchain.records.contract import Contract, Input, Output, Picture
from toolchain.records.source import Metadata, Preprocessing, Signature, SourceInput
from toolchain.starter.guesses import guess_task

WIDTH = 64
HEIGHT = 32
CELLS = 42
BOX = [12, 4, 28, 20, 0.72, 1]  # centre (20, 12), 16 x 16, in the cell at row 1 and column 2 of stride 8
LOGIT = np.log(0.72 / 0.28)
OFF = -20


def reader(name, task="detection", size=(WIDTH, HEIGHT), **settings):
    picture = Picture(*size, "rgb", "letterbox", 1.0, "bilinear", False, "center", 114)
    contract = Contract([Input("x", [1, 3, *size[::-1]], "float32", False, picture)], [])
    return reader_for(contract, {}, reading_of(task, name, {"min_score": 0.2} | settings))


def placed(shape, where, values, fill=0.0):
    array = np.full(shape, fill, float)
    array[where] = values
    return array


def maps(*parts):
    """For each stride, a map for each part: its values in the object's cell, and those elsewhere."""
    return {
        f"{stride}.{at}": np.full((1, len(own), HEIGHT // stride, WIDTH // stride), float(fill))
        if stride > 8
        else placed((1, len(own), 4, 8), np.s_[0, :, 1, 2], own, fill)
        for stride in (8, 16, 32)
        for at, (own, fill) in enumerate(parts)
    }


def distances(*sides):
    return np.concatenate([40 * np.eye(16)[side] for side in sides]), 0


def yolov8(*more, unit=(1, 1)):
    return {
        "y": placed(
            (1, 6 + len(more), CELLS), np.s_[0, :, 10], [*np.divide([20, 12, 16, 16], unit * 2), 0.1, 0.72, *more]
        )
    }


def yunet():
    values = {"cls": [0.9], "obj": [0.576], "bbox": [0.5, 0.5, np.log(2), np.log(2)], "kps": [0.25, 0.75] * 5}
    return {
        f"{kind}_{stride}": placed((1, cells, len(own)), np.s_[0, 10:11], own)
        for kind, own in values.items()
        for stride, cells in ((8, 32), (16, 8), (32, 2))
    }


YOLOX_ROW = [0.5, 0.5, np.log(2), np.log(2), 0.9, 0.1, 0.8]
YOLOV5_CELL = [0] * 7 + [0.5, 0.5, np.sqrt(16 / 16) / 2, np.sqrt(16 / 30) / 2, 0.9, 0.1, 0.8] + [0] * 7
ROCKCHIP = maps(distances(1, 1, 1, 1), ([0.1, 0.72], 0), ([0.82], 0))
QUERY_BOXES = placed((1, 5, 4), np.s_[0, 3], [20 / 64, 12 / 32, 16 / 64, 16 / 32])
SSD = {
    "boxes": np.array([[[4 / 32, 12 / 64, 20 / 32, 28 / 64], [0, 0, 1, 1]]]),
    "classes": np.array([[1.0, 0]]),
    "scores": np.array([[0.72, 0.5]]),
    "count": np.array([1.0]),
}
DETECTORS = [
    ("yolox", {"y": placed((1, CELLS, 7), np.s_[0, 10], YOLOX_ROW)}),
    (
        "yolov5",
        {"y": placed((1, 126, 7), np.s_[0, :2], [[20, 12, 16, 16, 0.9, 0.1, 0.8], [21, 12, 16, 16, 0.8, 0.1, 0.8]])},
    ),
    ("yolov8", yolov8()),
    ("yolov8", yolov8(unit=(WIDTH, HEIGHT))),
    ("yolo11", {"y": yolov8()["y"].transpose(0, 2, 1)}),
    ("ssd", SSD),
    ("ssd", dict(reversed(SSD.items()))),
    ("end2end", {"y": placed((1, 300, 6), np.s_[0, 0], BOX)}),
    ("end2end", {"y": placed((1, 300, 6), np.s_[0, 0], np.divide(BOX, [64, 32, 64, 32, 1, 1]))}),
    ("yolox-maps", maps((YOLOX_ROW, 0))),
    ("yolov5-maps", maps((YOLOV5_CELL, 0))),
    ("yolov8-maps", ROCKCHIP),
    ("yolov8-maps", {name: each.transpose(0, 2, 3, 1) for name, each in ROCKCHIP.items()}),
    ("yolov8-maps", maps(([1, 1, 1, 1], 0), ([OFF, LOGIT], OFF))),
    ("detr", {"logits": placed((1, 5, 3), np.s_[0, 3], [OFF, LOGIT, 0], [OFF, OFF, 0]), "pred_boxes": QUERY_BOXES}),
    ("rtdetr", {"logits": placed((1, 5, 4), np.s_[0, 3, 1], LOGIT, OFF), "pred_boxes": QUERY_BOXES}),
    ("rtdetr", {"y": np.dstack([QUERY_BOXES, placed((1, 5, 3), np.s_[0, 3, 1], 0.72)])}),
    ("rtdetr", {"y": np.dstack([QUERY_BOXES, placed((1, 5, 2), np.s_[0, 3], [0.72, 1])])}),
]


@pytest.mark.parametrize(("name", "outputs"), DETECTORS)
def test_each_decoder_finds_the_same_box(name, outputs):
    assert reader(name).decode(outputs).ravel() == pytest.approx(BOX)
    assert len(reader(name, min_score=0.73).decode(outputs)) == 0


@pytest.mark.parametrize(("name", "outputs"), [each for each in DETECTORS if "yolo" in each[0]] + [("yunet", yunet())])
def test_outputs_that_fit_no_grid_are_refused(name, outputs):
    with pytest.raises(BuildError, match=f"The {name} decoder cannot read .* 96 x 96 input"):
        reader(name, size=(96, 96)).decode(outputs)


def test_detrs_class_for_no_object_is_not_taken_for_one_of_rt_detrs():
    with pytest.raises(BuildError, match="DETR's for no object"):
        reader("rtdetr").verify([{"logits": np.tile([-5.0, -5, 4], (1, 5, 1)), "pred_boxes": QUERY_BOXES}])


def signature(outputs, **noted):
    image = SourceInput("x", [1, 3, HEIGHT, WIDTH], "float32", False, [1, 3, HEIGHT, WIDTH], None)
    shapes = [Output(name, list(value.shape), "float32") for name, value in outputs.items()]
    return Signature([image], shapes, {}, 0, 0, False, 1, Preprocessing(), metadata=Metadata(**noted))


@pytest.mark.parametrize("at", [0, 1, 2, 5, 7, 9, 10, 11, 12, 13, 14])
def test_shapes_tell_the_decoder(at):
    name, outputs = DETECTORS[at]
    assert guess_task(signature(outputs)) == ("detection", name)


def test_the_grid_tells_the_axes_of_a_table_apart():
    many = placed((1, 4 + 601, 525), np.s_[0, [0, 1, 2, 3, 4 + 600], 9], [20, 12, 16, 16, 0.72])
    assert reader("yolov8", size=(160, 160)).decode({"y": many}).ravel() == pytest.approx([*BOX[:5], 600])


@pytest.mark.parametrize("name", ["yolox", "yolov5", "yolov8"])
@pytest.mark.parametrize("size", [(640, 640), (640, 480), (320, 320)])
def test_finished_boxes_are_not_taken_for_a_table(name, size):
    with pytest.raises(BuildError, match='`decoder = "end2end"` fits'):
        reader(name, size=size).verify([DETECTORS[7][1]])


def test_a_box_counts_for_each_class_as_ultralytics_scores_it():
    assert reader("yolov8", min_score=0.05).decode(yolov8())[:, 4:].tolist() == [[0.72, 1], [0.1, 0]]
    assert len(reader("yolov8", min_score=0.05, multi_label=False).decode(yolov8())) == 1


@pytest.mark.parametrize("seed", range(5))
def test_suppression_in_blocks_equals_the_plain_loop(seed):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 60, (700, 2))
    rows = np.column_stack(
        [corners, corners + random.uniform(15, 30, (700, 2)), np.linspace(1, 0, 700), random.integers(3, size=700)]
    )
    clashes = ((rows[:, 5:] == rows[:, 5]) & (overlaps(rows, rows) > 0.65)).tolist()
    chosen = []
    for at in range(len(rows)):
        if not any(clashes[earlier][at] for earlier in chosen):
            chosen.append(at)
    kept = rows[chosen]
    assert len(kept) > 150
    for most in (50, 1000):
        assert np.array_equal(suppressed(rows, Settings(max_boxes=most)), kept[:most])


POSE = [18, 14, 0.9, 22, 8, 0.3]
POSES = [
    ("yolov8", yolov8(*POSE), {"classes": 2}, POSE),
    ("yolov8", yolov8(*np.divide(POSE, [64, 32, 1] * 2), unit=(WIDTH, HEIGHT)), {"classes": 2}, POSE),
    ("yolov8", yolov8(18, 14, 22, 8, 20, 9), {"classes": 2, "keypoints": 3}, [18, 14, 1, 22, 8, 1, 20, 9, 1]),
    ("end2end", {"y": placed((1, 300, 12), np.s_[0, 0], BOX + POSE)}, {}, POSE),
    (
        "yolov8-maps",
        maps(([*distances(1, 1, 1, 1)[0], OFF, LOGIT], OFF))
        | {"k": placed((1, 2, 3, CELLS), np.s_[0, :, :, 10], np.reshape(POSE, (2, 3)))},
        {},
        POSE,
    ),
]


@pytest.mark.parametrize(("name", "outputs", "settings", "points"), POSES)
def test_keypoints_follow_the_box(name, outputs, settings, points):
    assert reader(name, "pose", **settings).decode(outputs).ravel() == pytest.approx(BOX + points)


def test_faces_with_their_landmarks():
    assert reader("yunet", "pose").decode(yunet()).ravel() == pytest.approx([*BOX[:5], 0, *[18, 14, 1] * 5])
    blaze = {
        "boxes": placed((1, 112, 6), np.s_[0, 21], [0, 0, 16, 16, -2, 2]),
        "y": placed((1, 112, 1), np.s_[0, 21], LOGIT, OFF),
    }
    assert reader("mediapipe", "pose").decode(blaze).ravel() == pytest.approx([*BOX[:5], 0, 18, 14, 1])
    assert [guess_task(signature(each)) for each in (yunet(), blaze)] == [("pose", "yunet"), ("pose", "mediapipe")]


def test_classes_are_not_taken_for_keypoints():
    with pytest.raises(BuildError, match="the keypoints do not lie at their boxes"):
        reader("yolov8", "pose").verify([{"y": placed((1, 8, CELLS), np.s_[0, :, 10], [50, 22, 6, 6, 0.9, 0, 0, 0.1])}])


PROTOTYPES = np.random.default_rng(0).normal(size=(1, 2, 8, 16))


@pytest.mark.parametrize(
    ("name", "outputs"),
    [
        ("yolov8", yolov8(2, -1) | {"p": PROTOTYPES}),
        ("yolov8", {"p": PROTOTYPES.transpose(0, 2, 3, 1)} | yolov8(2, -1)),
        ("end2end", {"y": placed((1, 300, 8), np.s_[0, 0], [*BOX, 2, -1]), "p": PROTOTYPES}),
        ("yolov8-maps", maps(distances(1, 1, 1, 1), ([0.1, 0.72], 0), ([0.82], 0), ([2, -1], 0)) | {"p": PROTOTYPES}),
        ("yolov5-maps", maps((YOLOV5_CELL, 0), ([0, 0, 2, -1, 0, 0], 0)) | {"p": PROTOTYPES}),
    ],
)
def test_a_mask_is_a_sum_of_prototypes(name, outputs):
    mask = 2 * PROTOTYPES[0, 0] - PROTOTYPES[0, 1]
    (row,) = reader(name, "instance_segmentation").decode(outputs)
    assert row[:6] == pytest.approx(BOX)
    assert row[6:].reshape(mask.shape)[1:5, 3:7] == pytest.approx(mask[1:5, 3:7], abs=1e-5)  # inside the box


@pytest.mark.parametrize(
    ("name", "outputs"),
    [
        ("yolov8", {"y": placed((1, 7, CELLS), np.s_[0, :, 10], [20, 16, 24, 16, 0.1, 0.72, np.pi / 2])}),
        ("end2end", {"y": placed((1, 300, 7), np.s_[0, 0], [20, 16, 24, 16, 0.72, 1, np.pi / 2])}),
        ("yolov8-maps", maps(([*distances(1, 1, 2, 1)[0], OFF, LOGIT], OFF)) | {"a": np.full((1, 1, CELLS), 0.75)}),
    ],
)
def test_a_rotated_box_has_corners(name, outputs):
    corners = [28, 4, 28, 28, 12, 28, 12, 4]
    assert reader(name, "obb").decode(outputs).ravel() == pytest.approx([12, 4, 28, 28, 0.72, 1, *corners])


def test_the_core_of_a_line_is_grown_back():
    chances = placed((1, 1, HEIGHT, WIDTH), np.s_[..., 12:19, 14:45], 0.9)
    chances[..., 2:9, 2:9], chances[..., 28, 10:50] = 0.5, 0.9  # too faint, and too thin
    growth = 1.5 * 30 * 6 / (2 * (30 + 6))
    left = 14 - growth
    top = 12 - growth
    right = 44 + growth
    bottom = 18 + growth
    row = [left, top, right, bottom, 0.9, 0, left, top, right, top, right, bottom, left, bottom]
    assert reader("db", "text_detection", min_score=0.6).decode({"y": chances}).ravel() == pytest.approx(row)


@pytest.mark.parametrize(("blank", "path"), [(0, [1, 1, 0, 1, 3, 2, 2, 0]), (-1, [0, 0, 3, 0, 2, 1, 1, 3])])
@pytest.mark.parametrize("as_given", [lambda y: y[None], lambda y: 9 * y[:, None], lambda y: y.T[None]])
def test_ctc_drops_repeats_and_blanks(blank, path, as_given):
    found = reader("ctc", "text_recognition", alphabet="a\né", blank=blank).decode({"y": as_given(np.eye(4)[path])})
    assert text_of(found, "a\né") == "aa é"


def test_an_alphabet_of_another_length_is_refused():
    with pytest.raises(BuildError, match="each of the alphabet's 2 symbols"):
        reader("ctc", "text_recognition", alphabet="a\nb").decode({"y": np.zeros((1, 9, 7))})


def test_every_decoder_is_tried_here():
    tried = {name for name, *_ in (*DETECTORS, *POSES)} | {"yunet", "mediapipe", "db", "ctc"}
    tried |= single.FAMILIES.keys()  # in test_single_pose.py
    tried |= {name for name, *_ in FAMILIES.values()} | {"custom"}
    tried |= installed_kinds()["image_to_image"].decoders.keys()  # in that task's own tests
    assert tried == {name for kind in installed_kinds().values() for name in kind.decoders}
