"""Models that give one pose: each family's outputs are written here as its makers' training targets are."""

import json

import numpy as np
import pytest

from toolchain.board.decoding import Settings
from toolchain.board.drawing import Canvas
from toolchain.board.imaging import Pillow
from toolchain.config.schema import Model
from toolchain.errors import BuildError
from toolchain.kinds.base import installed_kinds, reading_of
from toolchain.kinds.choice import fitting_decoder
from toolchain.kinds.pose import single
from toolchain.kinds.pose.board.single import one_pose
from toolchain.kinds.pose.workers.difference import differences_for
from toolchain.kinds.pose.workers.loss import loss_for
from toolchain.kinds.pose.workers.metric import score
from toolchain.kinds.pose.workers.movement import poses_follow
from toolchain.kinds.pose.workers.similarity import sigmas_for
from toolchain.kinds.workers.metric import Case, MetricInput
from toolchain.kinds.workers.reader import reader_for
from toolchain.records.contract import Contract, Input, Output, Picture
from toolchain.records.dataset import Sample
from toolchain.records.source import Preprocessing, Signature, SourceInput

WIDTH = 192
HEIGHT = 256
SIZE = np.array([WIDTH, HEIGHT])


def reader(decoder, **settings):
    picture = Picture(WIDTH, HEIGHT, "rgb", "letterbox", 1.0, "bilinear", False, "center", 0)
    contract = Contract([Input("image", [1, 3, HEIGHT, WIDTH], "float32", False, picture)], [])
    return reader_for(contract, {}, reading_of("pose", decoder, settings))


def pose(seed, count=17):
    """Gives x, y and a confidence for each keypoint."""
    dice = np.random.default_rng(seed)
    return np.column_stack([dice.uniform(0.15, 0.85, (count, 2)) * SIZE, dice.uniform(0.5, 0.95, count)])


def logit(chances):
    chances = np.clip(chances, 1e-4, 1 - 1e-4)
    return np.log(chances / (1 - chances))


def gaussians(centres, rows, columns, sigma=2.0):
    down, across = np.indices((rows, columns))
    squares = (across - centres[:, 0, None, None]) ** 2 + (down - centres[:, 1, None, None]) ** 2
    return np.exp(-squares / (2 * sigma**2))


def peaking_at(maps, confidences):
    axes = tuple(range(1, maps.ndim))
    return maps / maps.max(axes, keepdims=True) * np.expand_dims(confidences, axes)


def channels_last(maps):
    return maps.transpose(1, 2, 0)[None]


def movenet(points):
    return {"y": (points / [WIDTH, HEIGHT, 1])[None, None, :, [1, 0, 2]]}


def heatmaps(points):
    return {"y": peaking_at(gaussians(points[:, :2] / 4, 64, 48), points[:, 2])[None]}


def unbiased_heatmaps(points):
    return {"y": channels_last(peaking_at(gaussians(points[:, :2] / SIZE * [47, 63], 64, 48), points[:, 2]))}


def posenet(points):
    heat = logit(peaking_at(gaussians(points[:, :2] / 16, 16, 12, sigma=0.7), points[:, 2]))
    down, across = 16 * np.indices((16, 12))
    offsets = np.concatenate([points[:, 1, None, None] - down, points[:, 0, None, None] - across])
    return {"joins": np.zeros((1, 16, 12, 64)), "offsets": channels_last(offsets), "heat": channels_last(heat)}


def simcc(points):
    def bins(axis):
        return peaking_at(np.exp(-((np.arange(2 * SIZE[axis]) - 2 * points[:, axis, None]) ** 2) / 50), points[:, 2])

    return {"b": bins(1)[None], "a": bins(0)[None]}


def with_depth(points):
    return np.column_stack([points[:, :2], np.linspace(-20, 20, len(points))])


def hand(points):
    return {"a": with_depth(points).reshape(1, -1), "b": [[0.9]], "handed": [[0.1]], "world": np.zeros((1, 63))}


def face(points):
    return {"a": with_depth(points).reshape(1, 1, 1, -1), "b": logit([[[[0.9]]]])}


def body(points):
    """Its coordinates are three pixels off, and its heatmaps are right."""
    every = np.vstack([points, points[:6]])
    rows = np.column_stack([with_depth(every) + 3, logit(every[:, 2]), np.zeros(39)])
    heat = logit(gaussians(every[:, :2] / 4, 64, 48, sigma=0.8))
    return {"a": rows.reshape(1, -1), "b": [[0.9]], "mask": np.zeros((1, 256, 192, 1)), "heat": channels_last(heat)}


# By decoder: the outputs for a pose, its keypoints, the pixels by which they may be off, and any score of its own.
FAMILIES = {
    "movenet": (movenet, 17, 0.01, None),
    "heatmaps": (heatmaps, 17, 1.01, None),
    "heatmaps-udp": (unbiased_heatmaps, 17, 0.01, None),
    "posenet": (posenet, 17, 0.01, None),
    "simcc": (simcc, 17, 0.26, None),
    "mediapipe-hand": (hand, 21, 0.01, 0.9),
    "mediapipe-face": (face, 468, 0.01, 0.9),
    "mediapipe-pose": (body, 33, 0.1, 0.9),
    "landmarks": (lambda points: {"y": (points[:, :2] / SIZE).reshape(1, -1)}, 98, 0.01, 1),
    "landmarks-scored": (lambda points: {"y": (points / [WIDTH, HEIGHT, 1])[None]}, 5, 0.01, None),
    "landmarks-centred": (lambda points: {"y": (2 * points[:, :2] / SIZE - 1).reshape(1, -1)}, 106, 0.01, 1),
    "landmarks-pixels": (lambda points: {"y": points[None, :, :2]}, 68, 0.01, 1),
}


def outputs_of(decoder, points):
    return {name: np.asarray(values, np.float32) for name, values in FAMILIES[decoder][0](points).items()}


def samples_of(decoder, count=4):
    return [outputs_of(decoder, pose(seed, FAMILIES[decoder][1])) for seed in range(count)]


def test_every_family_is_tried_here():
    assert FAMILIES.keys() == single.FAMILIES.keys()


@pytest.mark.parametrize("decoder", FAMILIES)
def test_a_pose_is_read_back_by_the_gate_and_by_the_board(decoder):
    _, count, slack, own_score = FAMILIES[decoder]
    gate = reader(decoder)
    gate.verify(samples_of(decoder))
    shipped = Settings(**json.loads(json.dumps(gate.settings_for(samples_of(decoder))._asdict())))
    for seed in range(4, 8):
        points = pose(seed, count)
        outputs = outputs_of(decoder, points)
        (row,) = gate.decode(outputs)
        found = row[6:].reshape(-1, 3)
        assert found[:, :2] == pytest.approx(points[:, :2], abs=slack)
        assert row[:4] == pytest.approx([*found[:, :2].min(0), *found[:, :2].max(0)])
        assert row[4] == pytest.approx(own_score or points[:, 2].mean(), abs=1e-4)
        assert found[:, 2] == pytest.approx(points[:, 2] if own_score is None or count == 33 else 1, abs=1e-4)
        assert np.array_equal(one_pose(outputs, WIDTH, HEIGHT, shipped), [row])
        assert one_pose(outputs, WIDTH, HEIGHT, shipped._replace(min_score=1.01)).shape == (0, len(row))


def test_a_peak_moves_a_quarter_of_a_cell_unless_it_is_at_the_edge():
    cells = np.array([[10.3, 20.0], [9.7, 20.4], [1.3, 20.3], [47.0, 62.7]])
    (row,) = reader("heatmaps").decode({"y": gaussians(cells, 64, 48)[None]})
    assert row[6:].reshape(-1, 3)[:, :2].tolist() == [[41, 80], [39, 81], [4, 80], [188, 252]]


def test_the_last_stage_is_read_and_a_background_map_is_left_out():
    points = pose(0)
    maps = np.concatenate([heatmaps(points)["y"], np.ones((1, 1, 64, 48))], axis=1)
    (row,) = reader("heatmaps", keypoints=17).decode({"first": np.zeros_like(maps), "last": maps})
    assert row[6:].reshape(-1, 3) == pytest.approx(points, abs=1.01)


def test_the_box_leaves_out_keypoints_that_are_not_seen():
    points = pose(0)
    points[3] = [1, 1, 0.1]
    (row,) = reader("movenet").decode(movenet(points))
    assert row[:2] == pytest.approx(np.delete(points, 3, axis=0)[:, :2].min(0))


@pytest.mark.parametrize("decoder", ["landmarks", "landmarks-centred", "landmarks-pixels"])
def test_coordinates_in_another_unit_are_refused_and_the_right_decoder_is_named(decoder):
    for wrong in {"landmarks", "landmarks-centred", "landmarks-pixels"} - {decoder}:
        with pytest.raises(BuildError, match=f'`decoder = "{decoder}"` fits'):
            reader(wrong).verify(samples_of(decoder))


def test_a_detectors_decoder_names_the_one_that_fits():
    with pytest.raises(BuildError, match='`decoder = "movenet"` fits'):
        reader("yolov8").verify(samples_of("movenet"))


def test_a_segmenters_maps_are_no_heatmaps():
    maps = np.zeros((1, 17, 64, 48), np.float32)
    maps[:, 0] = 1
    maps[:, :2, 20:50, 10:30] = np.reshape([0, 1], (2, 1, 1))
    with pytest.raises(BuildError, match="not at one small peak"):
        reader("heatmaps").verify([{"y": maps}])


def signature(shapes):
    shape = [1, 3, HEIGHT, WIDTH]
    return Signature(
        inputs=[SourceInput("image", shape, "float32", False, shape, None)],
        outputs=[Output(name, list(each), "float32") for name, each in shapes.items()],
        operators={},
        parameters=0,
        macs=0,
        quantized=False,
        float_mac_share=1,
        preprocessing=Preprocessing(),
    )


@pytest.mark.parametrize("decoder", [name for name, each in single.FAMILIES.items() if each.is_telling])
def test_telling_shapes_name_their_decoder(decoder):
    shapes = {name: values.shape for name, values in samples_of(decoder, 1)[0].items()}
    assert installed_kinds()["pose"].fits(signature(shapes)) == decoder


@pytest.mark.parametrize("shape", [(1, 1000), (1, 128), (1, 21, 64, 48), (1, 17, HEIGHT, WIDTH), (1, HEIGHT, WIDTH, 3)])
def test_classes_embeddings_masks_and_pictures_do_not_look_like_a_pose(shape):
    assert not installed_kinds()["pose"].fits(signature({"y": shape}))


def test_heatmaps_are_not_read_until_their_kind_is_named():
    model = Model(source="pose.onnx", task="pose", validation="people")
    with pytest.raises(BuildError, match="heatmaps, heatmaps-udp can each have these outputs"):
        fitting_decoder("net", model, signature({"y": (1, 17, 64, 48)}))
    with pytest.raises(BuildError, match="Their shapes allow heatmaps, heatmaps-udp"):
        fitting_decoder("net", model, signature({"y": (1, 14, 64, 48)}))


def test_what_the_pose_does_not_show_is_compared_by_value():
    samples = samples_of("mediapipe-hand")
    picked = reader("mediapipe-hand").compared_values(samples)(samples[0])
    assert picked.keys() == {"handed", "world", "a without x and y"}
    assert picked["a without x and y"] == pytest.approx(np.linspace(-20, 20, 21))
    assert reader("movenet").compared_values(samples_of("movenet"))(samples_of("movenet")[0]) == {}


def measured(ours, theirs, labels=None):
    gate = reader("movenet")
    sample = Sample("x", "x", "", (2 * WIDTH, 2 * HEIGHT))
    rows = zip(ours, theirs, labels or [None] * len(ours), strict=True)
    cases = [Case(movenet(built), movenet(floats), sample, label) for built, floats, label in rows]
    measure = score(MetricInput(cases, list, bool(labels), gate.picture, gate.decode, {}, settings=gate.settings))
    assert measure.weighted(np.ones(len(cases))) == pytest.approx(measure.headline)
    return measure


def label_for(points, crowd=False):
    keypoints = np.column_stack([2 * points[:, :2], np.full(len(points), 2)]).ravel().tolist()
    return [0, 0, 300, 400, 0, crowd, {"keypoints": keypoints, "area": 40_000}]


def failed(measure):
    return [each.name for each in measure.checks if not each.passed]


POSES = [pose(seed) for seed in range(40)]


def test_any_labelled_person_will_do_and_a_picture_without_one_does_not_count():
    labels = [[label_for(pose(100 + at)), label_for(each)] for at, each in enumerate(POSES)]
    labels[0] = []
    labels[1] = [label_for(pose(99), crowd=True)]
    measure = measured(POSES, POSES, labels)
    assert measure.scores == pytest.approx({"oks": 1, "keypoint_ar": 1})
    assert measure.doubt is None


def test_pictures_of_nobody_do_not_make_up_for_too_few_labelled_poses():
    labels = [[label_for(each)] if at < 4 else [] for at, each in enumerate(POSES)]
    assert "Only 4 of 40 pictures have a labelled pose" in measured(POSES, POSES, labels).doubt


def test_the_score_with_labels_is_cocos_similarity():
    moved = [each + np.outer(np.arange(17) == 0, [5, 0, 0]) for each in POSES]
    nose = np.exp(-(10**2) / (2 * 40_000 * (2 * 0.026) ** 2))
    assert measured(moved, POSES, [[label_for(each)] for each in POSES]).headline == pytest.approx((16 + nose) / 17)


def test_a_model_that_gives_the_usual_pose_for_every_picture_is_doubted():
    usual = [POSES[0]] * 10
    labels = [[label_for(POSES[0] + shift)] for shift in range(10)]
    measure = measured(usual, usual, labels)
    assert measure.headline > 0.7
    assert "other pictures' poses score" in measure.doubt


def test_a_video_of_someone_who_moves_slowly_is_not_doubted():
    frames = [POSES[0] + (POSES[1] - POSES[0]) * share for share in np.linspace(0, 1, 200)]
    assert measured(frames, frames, [[label_for(each + 1)] for each in frames]).doubt is None


@pytest.mark.parametrize(("count", "sigma"), [(5, 0.05), (21, 1 / 21), (468, 0.025)])
def test_few_landmarks_are_not_judged_loosely_nor_many_harshly(count, sigma):
    assert sigmas_for(count, reader("landmarks").settings) == pytest.approx(sigma)


def test_labels_of_another_skeleton_are_refused():
    with pytest.raises(BuildError, match="21 keypoints for each object, and the model has 17"):
        measured(POSES[:2], POSES[:2], [[label_for(pose(0, 21))]] * 2)


def test_without_labels_only_confident_poses_count():
    faint = [each * [1, 1, 0.2] for each in POSES]
    measure = measured([*POSES[:9], POSES[20], *faint[:10]], [*POSES[:10], *faint[10:20]])
    assert measure.scores == {"agreement": 0.9}
    assert "finds nothing" in measured(faint, faint).doubt
    assert "only 2 of 42 pictures" in measured([*POSES[:2], *faint], [*POSES[:2], *faint]).doubt


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        (lambda points: np.add(points, [6, 0, 0]), "keypoints, place"),
        (lambda points: points[[*range(9), 10, 9, *range(11, 17)]], "keypoint 9, place"),
        (lambda points: points * [1, 1, 0.7], "poses, score kept"),
        (lambda points: np.maximum(points, [0, 0, 1]), "poses, float's score over the variant's"),
        (lambda points: points - np.outer(np.arange(17) == 4, [0, 0, 0.3]), "keypoint 4, confidence"),
    ],
)
def test_each_fault_fails_a_check_and_raises_the_loss(fault, check):
    dice = np.random.default_rng(0)
    sound = [each + dice.normal(0, [0.7, 0.7, 0.02], each.shape) for each in POSES]
    faulty = list(map(fault, sound))
    assert not failed(measured(sound, POSES))
    assert check in failed(measured(faulty, POSES))

    loss = loss_for(reader("movenet"), list(map(movenet, POSES)))
    assert loss(list(map(movenet, POSES))) == pytest.approx(0)
    assert loss(list(map(movenet, sound))) < loss.good
    assert loss(list(map(movenet, faulty))) > loss.good or check.endswith("confidence")


def test_the_report_draws_both_poses_and_ranks_another_person_first():
    compare = differences_for(reader("movenet"), [], [])
    near = compare(movenet(POSES[0]), movenet(np.add(POSES[0], [1, 0, 0])), None)
    other = compare(movenet(POSES[0]), movenet(POSES[1]), None)
    assert 0 < near.amount < other.amount
    assert [box.kind for box in (*near.shown.boxes, *other.shown.boxes)] == ["float", "built", "lost", "new"]
    assert len(near.shown.boxes[0].points) == 17


@pytest.mark.parametrize(
    ("misread", "follows"),
    [
        (lambda points: points, True),
        (lambda points: points[:, [1, 0, 2]], False),
        (lambda points: points * [0.5, 0.5, 1], False),
        (lambda _: POSES[0], False),
    ],
)
def test_without_labels_the_keypoints_must_move_with_the_image(misread, follows):
    def moved(points):
        """The outermost keypoints fade, so the box does not follow."""
        is_outermost = (points == points.min(0))[:, :2].any(1) | (points == points.max(0))[:, :2].any(1)
        return np.column_stack([points[:, :2] + [32, -32], np.where(is_outermost, 0.2, points[:, 2])])

    pairs = [(movenet(misread(each)), movenet(misread(moved(each)))) for each in POSES]
    assert poses_follow(reader("movenet"), pairs, (32, -32)).passed == follows


def test_a_drawing_joins_only_the_keypoints_that_are_seen():
    keypoints = np.zeros((17, 3))
    keypoints[[5, 7, 9]] = [[100, 100, 0.35], [100, 160, 0.35], [160, 160, 0.2]]  # shoulder, elbow and wrist
    canvas = Canvas(np.zeros((240, 240, 3), np.uint8), Pillow())
    canvas.paint([{"box": [10, 30, 230, 230], "keypoints": keypoints.tolist()}])
    assert canvas.pixels[130, 100].any() and canvas.pixels[160, 100].tolist() == [255] * 3
    assert not canvas.pixels[160, 110:170].any()
