"""How a pipeline cuts objects out, against the formulas of the models' makers, and how answers come back."""

import math

import cv2
import numpy as np
import pytest

from toolchain.board.answers import as_json, in_words
from toolchain.board.crops import Join, crop_of, cut_out, placed
from toolchain.board.drawing import Canvas
from toolchain.board.frames import Frame, as_frame
from toolchain.board.imaging import Pillow
from toolchain.board.joining import follow, least_score
from toolchain.pipelines.workers.recipes import ARCFACE, Pair, recipe, usual_recipe
from toolchain.pipelines.workers.replay import on_board
from toolchain.records.contract import Picture

WIDTH = 200
HEIGHT = 160
PIXELS = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8), (0, 0), 1.5)
BOX = Join(parent="a", crop="box", width=32, height=64, min_score=0.25)


def found(box=(40, 30, 90, 100), points=(), **keys):
    answer = {"label": "thing", "class_id": 0, "score": 0.9, "box": list(map(float, box)), **keys}
    return answer | {"keypoints": [[x, y, 1.0] for x, y in points]} if len(points) else answer


def pair(answer, task, decoder=None, size=(112, 112)):
    picture = Picture(*size, "rgb", "stretch", 1, "bilinear", False, "center", 0)
    return Pair(answer=answer, decoder=decoder, task=task, picture=picture)


def usual(*given, **named):
    both = pair(*given, **named)
    return on_board(recipe(usual_recipe(both), both, "a"))


def cut(answer, join, frame=None):
    return cut_out(frame or Frame(PIXELS, "rgb"), crop_of(answer, join, WIDTH, HEIGHT), join).rgb()


def corners_of(crop):
    return crop.in_frame(np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * [crop.width, crop.height])


def turned(points, degrees, centre=(100, 80)):
    return (
        np.array([[z.real, z.imag] for z in np.array(points) @ [1, 1j] * np.exp(1j * math.radians(degrees))]) + centre
    )


@pytest.mark.parametrize(
    ("answer", "task", "decoder", "expected"),
    [
        (found(), "classification", "yolov8", "box"),
        (found(points=np.ones((5, 2))), "embedding", "scrfd", "arcface"),
        (found(points=np.ones((5, 2))), "classification", "yunet", "box"),
        (found(points=np.ones((17, 2))), "embedding", "yolov8", "box"),
        (found(points=np.ones((6, 2))), "embedding", "mediapipe", "arcface"),
        (found(points=np.ones((6, 2))), "pose", "mediapipe", "face-mesh"),
        (found(points=np.ones((6, 2))), "classification", "mediapipe", "box"),
        (found(points=np.ones((7, 2))), "pose", "mediapipe", "hand"),
        (found(points=np.ones((4, 2))), "pose", "mediapipe", "body"),
        (found(points=np.ones((4, 2))), "text_recognition", "yolov8", "outline"),
        (found(corners=np.ones((4, 2))), "text_recognition", "db", "outline"),
    ],
)
def test_two_models_choose_their_crop(answer, task, decoder, expected):
    assert usual_recipe(pair(answer, task, decoder)) == expected


@pytest.mark.parametrize("seed", range(10))
def test_a_face_is_aligned_by_the_least_squares_similarity(seed):
    random = np.random.default_rng(seed)
    points = turned((np.array(ARCFACE) - 56) * random.uniform(0.3, 1.5), random.uniform(-180, 180))
    points += random.normal(0, 2, (5, 2))
    rows = [row for x, y in points for row in ([x, -y, 1, 0], [y, x, 0, 1])]
    a, b, right, down = np.linalg.lstsq(np.array(rows), np.ravel(ARCFACE))[0]
    expected = cv2.warpAffine(PIXELS, np.array([[a, -b, right], [b, a, down]]), (112, 112))
    answer = found(points=points)
    assert np.abs(cut(answer, usual(answer, "embedding")).astype(int) - expected).max() <= 1


def test_the_face_template_follows_the_input():
    answer = found(points=ARCFACE)
    assert np.allclose(usual(answer, "embedding", size=(96, 112)).template, np.array(ARCFACE) - [8, 0])
    assert np.allclose(usual(answer, "embedding", size=(224, 224)).template, np.array(ARCFACE) * 2)


@pytest.mark.parametrize("degrees", [0, 35, 90, 180, 250])
def test_a_hand_is_cut_as_mediapipe_cuts_it(degrees):
    points = turned([[0, 10], [0, 0], [0, -10], *[[0, 0]] * 4], degrees)
    answer = found(box=(90, 65, 110, 95), points=points)
    crop = crop_of(answer, usual(answer, "pose", "mediapipe", (224, 224)), WIDTH, HEIGHT)
    upright = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * 2.6 * 30 / 2 + [0, -0.5 * 30]
    assert (crop.width, crop.height) == (224, 224)
    assert np.allclose(corners_of(crop), turned(upright, degrees))


def test_a_body_is_cut_about_its_hips():
    answer = found(points=turned([[0, 0], [0, -40], [0, 0], [0, 0]], 20))
    crop = crop_of(answer, usual(answer, "pose", "mediapipe", (256, 256)), WIDTH, HEIGHT)
    assert np.allclose(corners_of(crop), turned(np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * 50, 20))


@pytest.mark.parametrize("degrees", [-75, -50, -10, 0, 30, 60, 90, 95])
@pytest.mark.parametrize("order", [[0, 1, 2, 3], [2, 3, 0, 1], [3, 2, 1, 0], [1, 3, 0, 2]])
def test_a_line_of_text_is_upright_whatever_the_order_of_its_corners(degrees, order):
    corners = turned([[-40, -8], [40, -8], [40, 8], [-40, 8]], degrees)
    answer = found(corners=corners[order].tolist())
    crop = crop_of(answer, usual(answer, "text_recognition"), WIDTH, HEIGHT)
    assert (crop.width, crop.height) == (80, 16)
    assert np.allclose(corners_of(crop), corners)


def test_a_box_is_whole_pixels_of_the_picture():
    assert np.array_equal(cut(found(), BOX), PIXELS[30:100, 40:90])
    assert np.array_equal(cut(found(box=(0, 0, 50, 20)), BOX._replace(margin=0.1)), PIXELS[:22, :55])


@pytest.mark.parametrize(("border", "mode"), [("black", "constant"), ("edge", "edge")])
def test_a_box_that_keeps_the_aspect_is_filled_beyond_the_picture(border, mode):
    pixels = cut(found(box=(0, 0, 40, 40)), BOX._replace(keep_aspect=True, border=border))
    assert np.array_equal(pixels, np.pad(PIXELS[:60, :40], ((20, 0), (0, 0), (0, 0)), mode))


@pytest.mark.parametrize("join", [BOX, BOX._replace(crop="rotated", keypoints=[0, 1])])
def test_a_frame_in_any_order_of_colours_gives_the_same_crop(join):
    answer = found(points=[[50, 40], [70, 55]])
    bgra = cv2.cvtColor(PIXELS, cv2.COLOR_RGB2BGRA)
    assert np.array_equal(cut(answer, join, as_frame(bgra, "bgra")), cut(answer, join))
    gray = PIXELS[..., 0].copy()
    assert np.array_equal(cut(answer, join, as_frame(gray, "gray"))[..., 1], cut(answer, join)[..., 0])


@pytest.mark.parametrize(
    ("answer", "join"),
    [
        (found(box=(5, 5, 5, 50)), BOX),
        (found(box=(math.nan, 5, 50, 50)), BOX),
        (found(points=[[9, 9], [9, 9]]), BOX._replace(crop="rotated")),
        (found(points=[[9, 9], [9, 9]]), BOX._replace(crop="aligned", template=[[0, 0], [5, 5]])),
        (found(points=[[9, 9], [9, math.inf]]), BOX._replace(crop="aligned", template=[[0, 0], [5, 5]])),
        (found(corners=[[9, 9]] * 4), BOX._replace(crop="outline")),
        (found(corners=[[0, 0], [1e6, 0], [1e6, 1e6], [0, 1e6]]), BOX._replace(crop="outline")),
    ],
)
def test_an_object_without_a_sound_shape_has_no_crop(answer, join):
    assert crop_of(answer, join, WIDTH, HEIGHT) is None


def test_what_is_found_in_a_turned_crop_comes_back_to_its_place():
    pixels = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    pixels[58:63, 68:73] = 255
    answer = found(points=[[50, 40], [70, 55]])
    join = BOX._replace(crop="rotated", margin=0.2)
    mask = cut(answer, join, Frame(pixels, "rgb"))[..., 0] > 127
    y, x = np.argwhere(mask).mean(0)
    inner = found(box=(x - 2, y - 2, x + 2, y + 2), points=[[x, y]], mask=mask)
    back = placed(inner, crop_of(answer, join, WIDTH, HEIGHT), WIDTH, HEIGHT)
    assert np.allclose(back["keypoints"], [[70, 60, 1]], atol=0.5)
    assert np.allclose(np.reshape(back["box"], (2, 2)).mean(0), [70, 60], atol=0.5)
    assert np.allclose(np.argwhere(back["mask"]).mean(0), [60, 70], atol=0.5)


def test_a_join_takes_only_the_objects_that_it_asks_for():
    objects = [
        found(score=0.6),
        found(class_id=1),
        found(box=(0, 0, 9, 50)),
        found(score=0.4),
        found(),
        found(score=0.7),
    ]
    join = BOX._replace(classes=[0], min_size=10, min_score=0.5, max_crops=2)
    answers = follow(objects, {"b": join}, lambda _, crops: [[{"text": "x"}]] * len(crops), width=WIDTH, height=HEIGHT)
    assert [len(each["b"]) for each in answers] == [0, 0, 0, 0, 1, 1]


def test_a_third_stage_is_cut_from_the_whole_picture():
    joins = {"plate": BOX, "text": BOX._replace(parent="plate"), "make": BOX}
    corners = {}

    def look(stage, crops):
        corners[stage] = [each.corner for each in crops]
        return [[found(box=(5, 6, 25, 16)) if stage == "plate" else {"text": stage, "score": 1.0}] for _ in crops]

    (car,) = follow([found()], joins, look, width=WIDTH, height=HEIGHT)
    assert corners == {"plate": [40 + 30j], "text": [45 + 36j], "make": [40 + 30j]}
    assert as_json(car)["plate"] == [found(box=(45, 36, 65, 46), text=[{"text": "text", "score": 1.0}])]
    assert in_words(car).splitlines() == [
        "thing  0.90  box 40,30 to 90,100",
        "    plate: thing  0.90  box 45,36 to 65,46",
        "        text: 'text'  1.00",
        "    make: 'make'  1.00",
    ]
    canvas = Canvas(np.zeros((HEIGHT, WIDTH, 3), np.uint8), Pillow())
    canvas.paint([car])
    assert canvas.pixels[46, 55].any()
    assert canvas.pixels.shape[0] == HEIGHT


def test_no_object_is_handed_on_that_is_weaker_than_those_of_the_gate():
    joins = {"b": BOX._replace(min_score=0.6), "c": BOX._replace(min_score=0.1, parent="b")}
    assert [least_score(stage, joins) for stage in "abc"] == [0.6, 0.1, 0.25]
    assert [least_score(stage, joins, 0.3) for stage in "abc"] == [0.6, 0.3, 0.3]
