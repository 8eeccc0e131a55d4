"""How the keys of a join are laid over its recipe."""

from types import SimpleNamespace

import pytest

from toolchain.errors import BuildError
from toolchain.pipelines.requests import OWN_VALIDATION
from toolchain.pipelines.workers.recipes import Pair, Settling, settle_join
from toolchain.records.contract import Contract, Input, Picture


@pytest.fixture
def settle(tmp_path):
    (tmp_path / "labels.txt").write_text("person\nCar\n")

    def settled(*, points=0, task="classification", decoder="yolov8", **chosen):
        answer = {"box": [0, 0, 9, 9]} | ({"keypoints": [[1, 1, 1]] * points} if points else {})
        picture = Picture(100, 50, "rgb", "stretch", 1, "bilinear", False, "center", 0)
        request = SimpleNamespace(
            pipeline="p",
            stage="b",
            parent=SimpleNamespace(name="a"),
            class_names=tmp_path / "labels.txt",
            chosen=chosen,
        )
        return Settling(request, Pair(answer=answer, decoder=decoder, task=task, picture=picture)).settled()[1]

    return settled


def test_keys_change_only_their_own_part_of_a_recipe(settle):
    join = settle(points=7, decoder="mediapipe", margin=1, classes=["car", 0])
    assert (join.crop, join.shift, join.margin, join.classes) == ("rotated", (0, -0.5), 1, [0, 1])


def test_a_template_is_in_shares_of_the_input(settle):
    join = settle(points=17, keypoints=[5, 6], template=[[0.25, 0.5], [0.75, 0.5]])
    assert (join.crop, join.template) == ("aligned", [[25, 25], [75, 25]])


def test_a_face_detector_without_its_keypoints_must_be_meant(settle):
    with pytest.raises(BuildError, match='task = "pose"'):
        settle(decoder="scrfd", task="embedding")
    assert settle(decoder="scrfd", task="embedding", crop="box").crop == "box"
    assert settle(decoder="ultraface", task="embedding").crop == "box"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"angle": 90}, "`angle` in .pipelines.p.join.b. has no effect on box crops"),
        ({"classes": ["cars"]}, "Did you mean 'Car'"),
        ({"crop": "arcface"}, "need keypoints that a lacks: it gives 0"),
        ({"crop": "rotated", "points": 5, "keypoints": [0, 5]}, "it gives 5"),
        ({"crop": "rotated", "points": 5}, "need 2 different keypoints"),
        ({"crop": "rotated", "points": 5, "keypoints": [1, 1]}, "need 2 different keypoints"),
        ({"crop": "aligned", "points": 5}, "need a `template`"),
        ({"template": [[0, 0], [1, 1]], "points": 5}, "need 2 different keypoints"),
    ],
)
def test_keys_that_do_not_fit_the_models_are_refused(settle, given, message):
    with pytest.raises(BuildError, match=message):
        settle(**given)


def test_a_stage_that_takes_no_image_is_refused(tmp_path):
    Contract([Input("x", [1, 40], "float32", False, None)], []).save(tmp_path)
    request = SimpleNamespace(pipeline="p", stage="b", parent=None, contract=tmp_path / Contract.FILE)
    with pytest.raises(BuildError, match="b does not take one image"):
        settle_join(tmp_path, request)


def test_a_first_stage_with_a_second_input_is_refused(tmp_path):
    picture = Picture(8, 8, "rgb", "stretch", 1, "bilinear", False, "center", 0)
    image = Input("image", [1, 3, 8, 8], "float32", False, picture)
    memory = Input("memory", [1, 40], "float32", False, None)
    Contract([image, memory], []).write(tmp_path / "first.json")
    Contract([image], []).write(tmp_path / "later.json")
    request = SimpleNamespace(
        pipeline="p",
        stage="b",
        parent=SimpleNamespace(name="a"),
        contract=tmp_path / "later.json",
        files={OWN_VALIDATION + Contract.FILE: tmp_path / "first.json"},
    )
    with pytest.raises(BuildError, match=r"a has several inputs \(image, memory\)"):
        settle_join(tmp_path, request)
