"""Heads as data: each family against its makers' formulas, any layout against any other, and what users write."""

from itertools import permutations, product

import numpy as np
import pytest

from toolchain.board.decoding import Settings, sigmoid, softmax
from toolchain.board.tensors import Outputs
from toolchain.config.loading import parse_project
from toolchain.errors import BuildError
from toolchain.kinds.base import installed_kinds, reading_of
from toolchain.kinds.choice import decode_settings, fitting_decoder
from toolchain.kinds.classes import classes_of
from toolchain.kinds.detection.board.candidates import candidates
from toolchain.kinds.detection.board.decoders import Boxes
from toolchain.kinds.detection.board.head import Head
from toolchain.kinds.workers.reader import reader_for
from toolchain.project_graph import schema_parts
from toolchain.records.contract import Contract, Input, Output, Picture
from toolchain.records.source import Preprocessing, Signature, SourceInput

WIDTH = 160
HEIGHT = 96
V7_ANCHORS = [[(12, 16), (19, 36), (40, 28)], [(36, 75), (76, 55), (72, 146)], [(142, 110), (192, 243), (459, 401)]]


def reader(decoder, task="detection", **settings):
    picture = Picture(WIDTH, HEIGHT, "rgb", "stretch", 1.0, "bilinear", False, "center", 0)
    contract = Contract([Input("x", [1, 3, HEIGHT, WIDTH], "float32", False, picture)], [])
    return reader_for(contract, {}, reading_of(task, decoder, settings))


def signature(shapes):
    image = SourceInput("x", [1, 3, HEIGHT, WIDTH], "float32", False, [1, 3, HEIGHT, WIDTH], None)
    outputs = [Output(f"out{at}", list(shape), "float32") for at, shape in enumerate(shapes)]
    return Signature([image], outputs, {}, 0, 0, False, 1, Preprocessing())


def named(arrays):
    return {f"out{at}": np.ascontiguousarray(each) for at, each in enumerate(arrays)}


def grid(stride):
    return -(-HEIGHT // stride), -(-WIDTH // stride)


def points(strides, offset, repeats=1):
    """Gives x, y and stride of every candidate."""
    return np.array(
        [
            ((column + offset) * stride, (row + offset) * stride, stride)
            for stride in strides
            for row, column, _ in product(*map(range, grid(stride)), range(repeats))
        ]
    )


def by_stride(table, strides, repeats=1):
    return np.split(table, np.cumsum([np.prod(grid(stride)) * repeats for stride in strides])[:-1])


def as_maps(table, strides, repeats=1):
    levels = zip(strides, by_stride(table, strides, repeats), strict=True)
    return [each.reshape(1, *grid(stride), -1).transpose(0, 3, 1, 2) for stride, each in levels]


def around(at, sides):
    return np.hstack([at[:, :2] - sides[:, :2] * at[:, 2:], at[:, :2] + sides[:, 2:] * at[:, 2:]])


def corners(centres, sizes):
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def binned(random, strides, offset, bins):
    at = points(strides, offset)
    logits = random.normal(size=(len(at), 4 * bins)) * 2
    scores = random.uniform(size=(len(at), 80)) ** 8
    return logits, scores, around(at, softmax(logits.reshape(-1, 4, bins)) @ np.arange(bins))


# Each gives a model's outputs, and then the corners, the scores and any keypoints of all its candidates.
def scrfd(random, strides=(8, 16, 32), repeats=2):
    at = points(strides, 0, repeats)
    scores = random.uniform(size=(len(at), 1))
    sides = random.uniform(0.5, 3, (len(at), 4))
    marks = random.normal(size=(len(at), 10))
    outputs = [each for table in (scores, sides, marks) for each in by_stride(table, strides, repeats)]
    return outputs, around(at, sides), scores, np.tile(at[:, :2], 5) + marks * at[:, 2:]


def retinaface(random, as_logits=False):
    at = points((8, 16, 32), 0.5, 2)
    sides = np.tile([16, 32], len(at) // 2)[:, None] * (at[:, 2:] / 8) ** 2
    offsets = random.normal(size=(len(at), 4))
    logits = random.normal(size=(len(at), 2))
    marks = random.normal(size=(len(at), 10))
    boxes = corners(at[:, :2] + offsets[:, :2] * 0.1 * sides, sides * np.exp(offsets[:, 2:] * 0.2))
    outputs = [offsets[None], (logits if as_logits else softmax(logits))[None], marks[None]]
    return outputs, boxes, softmax(logits)[:, 1:], np.tile(at[:, :2], 5) + marks * 0.1 * sides


def ultraface(random, decoded):
    sides = {8: (10, 16, 24), 16: (32, 48), 32: (64, 96), 64: (128, 192, 256)}
    priors = np.array(
        [
            ((column + 0.5) / grid(stride)[1], (row + 0.5) / grid(stride)[0], side / WIDTH, side / HEIGHT)
            for stride in sides
            for row, column, side in product(*map(range, grid(stride)), sides[stride])
        ]
    ).clip(0, 1)
    offsets = random.normal(size=(len(priors), 4))
    scores = softmax(random.normal(size=(len(priors), 2)))
    boxes = corners(priors[:, :2] + offsets[:, :2] * 0.1 * priors[:, 2:], priors[:, 2:] * np.exp(offsets[:, 2:] * 0.2))
    return [scores[None], (boxes if decoded else offsets)[None]], boxes * ([WIDTH, HEIGHT] * 2), scores[:, 1:], None


def tables_by_stride(random, strides):
    logits, scores, boxes = binned(random, strides, 0.5, 8)
    return [each[None] for table in (scores, logits) for each in by_stride(table, strides)], boxes, scores, None


def one_binned_table(random, strides, offset):
    logits, scores, boxes = binned(random, strides, offset, 8)
    return [np.hstack([scores, logits])[None]], boxes, scores, None


def paddle_tables(random, strides):
    _, scores, boxes = binned(random, strides, 0.5, 17)
    return [boxes[None], scores.T[None]], boxes, scores, None


def rockchip_maps(random, bins):
    strides = (8, 16, 32)
    sides, scores, boxes = binned(random, strides, 0.5, bins)
    if bins == 1:
        sides = np.abs(sides)
        boxes = around(points(strides, 0.5), sides)
    tables = (sides, scores, scores.sum(1, keepdims=True).clip(0, 1))
    levels = zip(*(as_maps(table, strides) for table in tables), strict=True)
    return [each for level in levels for each in level], boxes, scores, None


def yolov6_table(random):
    _, scores, boxes = binned(random, (8, 16, 32), 0.5, 8)
    centred = [np.abs(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]
    return [np.hstack([*centred, np.ones((len(boxes), 1)), scores])[None]], corners(*centred), scores, None


def yolov7_maps(random, as_rockchip):
    strides = (8, 16, 32)
    at = points(strides, 0, 3)
    sizes = np.vstack([np.tile(V7_ANCHORS[n], (np.prod(grid(stride)), 1)) for n, stride in enumerate(strides)])
    logits = random.normal(size=(len(at), 85)) - np.array([0] * 4 + [1] * 81)
    values = sigmoid(logits)
    boxes = corners(at[:, :2] + (values[:, :2] * 2 - 0.5) * at[:, 2:], (values[:, 2:4] * 2) ** 2 * sizes)
    outputs = as_maps(values if as_rockchip else logits, strides, 3)
    if not as_rockchip:
        outputs = [each.reshape(1, 3, 85, *each.shape[2:]).transpose(0, 1, 3, 4, 2) for each in outputs]
    return outputs, boxes, values[:, 4:5] * values[:, 5:], None


def raw_keypoint_maps(random):
    strides = (8, 16, 32)
    sides, _, boxes = binned(random, strides, 0.5, 16)
    logits = random.normal(size=(len(boxes), 1)) * 2
    marks = random.normal(size=(len(boxes), 5, 3))
    at = points(strides, 0)
    places = at[:, None, :2] + 2 * marks[..., :2] * at[:, None, 2:]
    table = np.hstack([sides, logits, marks.reshape(-1, 15)])
    return as_maps(table, strides), boxes, sigmoid(logits), places.reshape(-1, 10)


# The decoder, the one that the shapes suggest, and the model.
FAMILIES = {
    "scrfd": ("scrfd", "scrfd", scrfd),
    "scrfd with five strides": ("scrfd", "scrfd", lambda random: scrfd(random, (8, 16, 32, 64, 128), 1)),
    "retinaface": ("retinaface", "retinaface", retinaface),
    "retinaface with logits": ("retinaface", "retinaface", lambda random: retinaface(random, as_logits=True)),
    "ultraface decoded": ("ultraface", "ultraface", lambda random: ultraface(random, decoded=True)),
    "ultraface raw": ("ultraface", "ultraface", lambda random: ultraface(random, decoded=False)),
    "nanodet by stride": ("nanodet", "nanodet", lambda random: tables_by_stride(random, (8, 16, 32))),
    "nanodet joined": ("nanodet", "nanodet", lambda random: one_binned_table(random, (8, 16, 32), 0.5)),
    "nanodet-plus": ("nanodet-plus", "nanodet-plus", lambda random: one_binned_table(random, (8, 16, 32, 64), 0)),
    "picodet raw": ("picodet", "picodet", lambda random: tables_by_stride(random, (8, 16, 32, 64))),
    "picodet decoded": ("picodet", "picodet", lambda random: paddle_tables(random, (8, 16, 32, 64))),
    "ppyoloe": ("ppyoloe", "ppyoloe", lambda random: paddle_tables(random, (32, 16, 8))),
    "ppyoloe for rockchip": ("ppyoloe", "ppyoloe", lambda random: rockchip_maps(random, 17)),
    "yolov6": ("yolov6", "yolox", yolov6_table),
    "yolov6 for rockchip": ("yolov6", "yolov8-maps", lambda random: rockchip_maps(random, 1)),
    "yolov7 raw": ("yolov7", "yolov5-maps", lambda random: yolov7_maps(random, as_rockchip=False)),
    "yolov7 for rockchip": ("yolov7", "yolov5-maps", lambda random: yolov7_maps(random, as_rockchip=True)),
}


def made(family):
    arrays, *truth = FAMILIES[family][2](np.random.default_rng(0))
    return named(arrays), *truth


def assert_reads(head, outputs, boxes, scores, keypoints):
    found = candidates(head, outputs, 0)
    np.testing.assert_allclose(corners(found.boxes[:, :2], found.boxes[:, 2:]), boxes, atol=1e-6)
    np.testing.assert_allclose(found.scores, scores, atol=1e-9)
    if keypoints is not None:
        np.testing.assert_allclose(found.more.reshape(len(boxes), -1, 3)[..., :2].reshape(-1, 10), keypoints, atol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_is_read_by_its_makers_formulas(family):
    decoder, suggested, _ = FAMILIES[family]
    outputs, boxes, scores, keypoints = made(family)
    head = reader(decoder, "detection" if keypoints is None else "pose").head_for([outputs])
    assert Head.from_json(head.to_json()) == head
    assert_reads(head, outputs, boxes, scores, keypoints)
    assert_reads(reader(decoder).head_for([outputs]), outputs, boxes, scores, None)

    model = signature(each.shape for each in outputs.values())
    kind = installed_kinds()["detection"]
    assert kind.fits(model) == suggested
    assert kind.classes_in(model, decoder) == scores.shape[1]


@pytest.mark.parametrize(("columns", "is_scrfd"), [(10, True), (2, False), (80, False)])
def test_maps_of_classes_are_not_taken_for_a_faces_landmarks(columns, is_scrfd):
    model = signature((1, width, *grid(stride)) for stride in (8, 16, 32, 64, 128) for width in (columns, 4, 1))
    assert (installed_kinds()["detection"].fits(model) == "scrfd") == is_scrfd


def test_raw_keypoints_are_told_from_decoded_ones():
    arrays, *truth = raw_keypoint_maps(np.random.default_rng(0))
    assert_reads(reader("yolov8-maps", "pose").head_for([named(arrays)]), named(arrays), *truth)


@pytest.mark.parametrize(
    ("decoder", "row"), [("yolov7", [0, 12, 4, 28, 20, 3, 0.72]), ("ppyoloe", [3, 0.72, 12, 4, 28, 20])]
)
def test_finished_lists_may_have_any_length(decoder, row):
    one = reader(decoder)
    assert one.decode({"y": np.empty((0, len(row)))}).shape == (0, 6)
    for count in (2, 1, 3):
        assert one.decode({"y": np.array([row] * count)}).tolist() == [[12, 4, 28, 20, 0.72, 3]] * count


def test_a_blank_picture_settles_nothing():
    blank = {"y": np.zeros((1, 5, 6))}
    cornered = {"y": np.array([[[0, 0, 30, 20, 0.9, 1], *[[0] * 6] * 4]])}
    head = reader("end2end").head_for([blank] * 40 + [cornered])
    assert Boxes(head.to_json())(cornered, WIDTH, HEIGHT, Settings()).tolist() == [[0, 0, 30, 20, 0.9, 1]]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("min_score", [0.3, 0.6, 0.99])
def test_comparing_integers_first_loses_no_candidate(family, min_score):
    outputs = made(family)[0]
    head = reader(FAMILIES[family][0]).head_for([outputs])
    specs = []
    integers = []
    for name, values in outputs.items():
        scale = (values.max() - min(values.min(), 0)) / 255
        zero_point = round(-128 - min(values.min(), 0) / scale)
        grid_of_values = {"scale": scale, "zero_point": zero_point}
        specs.append({"name": name, "shape": list(values.shape), "dtype": "int8", "quantization": grid_of_values})
        integers.append((np.rint(values / scale) + zero_point).clip(-128, 127).astype(np.int8))
    given = Outputs({"outputs": specs}, integers)
    settings = Settings(min_score=min_score, multi_label=True)
    expected = candidates(head, dict(given), 0).ranked(settings)
    np.testing.assert_allclose(candidates(head, given, min_score).ranked(settings), expected, atol=1e-9)
    assert len(expected) or min_score > 0.9


LAYOUTS = {  # from rows x columns x anchors x values
    "channels first": lambda level: level.transpose(2, 3, 0, 1).reshape(1, -1, *level.shape[:2]),
    "channels last": lambda level: level.reshape(1, *level.shape[:2], -1),
    "anchors first": lambda level: level.transpose(2, 0, 1, 3)[None],
    "rows": lambda level: level.reshape(1, -1, level.shape[3]),
    "bare rows": lambda level: level.reshape(-1, level.shape[3]),
    "columns": lambda level: level.reshape(-1, level.shape[3]).T[None],
    "rows by anchor": lambda level: level.transpose(2, 0, 1, 3).reshape(1, -1, level.shape[3]),
}


@pytest.mark.parametrize("seed", range(60))
def test_a_described_head_is_read_alike_in_any_layout(seed):
    random = np.random.default_rng(seed)
    strides = [(8, 16, 32), (16, 32), (4, 8, 16, 32)][seed % 3]
    layout = list(LAYOUTS)[seed % len(LAYOUTS)]
    counts = random.integers(1, 4, len(strides)).tolist()
    at = np.vstack([points([stride], 0.5, count) for stride, count in zip(strides, counts, strict=True)])
    parts = {
        "box": random.uniform(0.5, 3, (len(at), 4)),
        "objectness": random.normal(size=(len(at), 1)),
        "classes": random.normal(size=(len(at), 7)),
    }
    order = random.permutation(list(parts)).tolist()
    cut = random.integers(1, 4)
    entries = [entry for entry in (order[:cut], order[cut:]) if entry]

    arrays = []
    for entry in entries:
        table = np.hstack([parts[part] for part in entry])
        ends = np.cumsum([np.prod(grid(stride)) * count for stride, count in zip(strides, counts, strict=True)])
        levels = [
            LAYOUTS[layout](each.reshape(*grid(stride), count, -1))
            for each, stride, count in zip(np.split(table, ends[:-1]), strides, counts, strict=True)
        ]
        if "rows" in layout and random.random() < 0.5:
            levels = [np.concatenate(levels, axis=-2)]
        arrays += levels
    keys = {"outputs": entries, "strides": strides, "anchors_per_cell": counts, "box": "distances", "bins": 1}
    keys["order"] = "anchor" if layout == "rows by anchor" else "cell"
    head = reader("custom", head=keys).head_for([named(arrays)])
    scores = sigmoid(parts["objectness"]) * sigmoid(parts["classes"])
    assert_reads(head, named(arrays), around(at, parts["box"]), scores, None)


@pytest.mark.parametrize(
    ("family", "wrong", "why", "cure"),
    [
        ("ultraface decoded", "detr", "probabilities already", "ultraface"),
        ("yolov6", "yolox", "offsets from a cell are far too large", "yolov6"),
        ("nanodet-plus", "yolox", "it finds a score of", "nanodet-plus"),
        ("picodet raw", "scrfd", "grids", "picodet"),
    ],
)
def test_values_refute_a_wrong_decoder(family, wrong, why, cure):
    with pytest.raises(BuildError, match=f"(?s)The {wrong} decoder cannot read.*{why}.*\n`decoder = .*{cure}"):
        reader(wrong).verify([made(family)[0]])


def test_the_cure_names_no_family_that_would_read_only_some_outputs():
    with pytest.raises(BuildError, match=r'`decoder = "nanodet"` fits\.'):
        reader("end2end").verify([made("nanodet by stride")[0]])


def test_a_table_of_finished_boxes_from_0_to_1_is_not_read_as_offsets():
    at = points((8, 16, 32), 0.5)
    scores = np.random.default_rng(0).uniform(size=(len(at), 80))
    outputs = named([np.hstack([at[:, :2] / [WIDTH, HEIGHT], np.full((len(at), 2), 0.2), scores])[None]])
    with pytest.raises(BuildError, match=r"(?s)are places in the picture.*yolov8"):
        reader("yolox").verify([outputs])


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_the_sum_of_the_scores_is_never_taken_for_the_one_class(order):
    strides = (8, 16, 32)
    sides, scores, _ = binned(np.random.default_rng(0), strides, 0.5, 16)
    tables = (sides, scores[:, :5], scores[:, :5].sum(1, keepdims=True).clip(0, 1))
    outputs = named(each for at in order for each in as_maps(tables[at], strides))
    assert reader("yolov8-maps").head_for([outputs]).classes == 5


@pytest.mark.parametrize(
    ("widths", "rivals"),
    [
        ((4, 1, 1), ["yolov8-maps", "yolox-maps"]),  # one class: YOLOX's, or Rockchip's YOLOv6
        ((80, 4, 1), ["yolov8-maps", "yolox-maps"]),  # MMDetection's order
        ((4, 80, 1), []),
        ((64, 4, 1), []),
        ((64, 1, 1), []),
    ],
)
def test_objectness_is_not_taken_for_the_sum_of_the_scores(widths, rivals):
    model = signature((1, width, *grid(stride)) for stride in (8, 16, 32) for width in widths)
    assert installed_kinds()["detection"].rivals(model) == rivals


def test_objectness_alone_may_lack_its_sigmoid():
    at = points((8, 16, 32), 0)
    random = np.random.default_rng(0)
    logits = random.normal(size=(len(at), 1))
    classes = random.uniform(size=(len(at), 3))
    outputs = named(as_maps(np.hstack([np.zeros((len(at), 4)), logits, classes]), (8, 16, 32)))
    head = reader("yolox-maps").head_for([outputs])
    assert_reads(head, outputs, corners(at[:, :2], at[:, 2:]), sigmoid(logits) * classes, None)


def test_a_stride_is_never_left_unread():
    with pytest.raises(BuildError, match="cannot read"):
        reader("picodet", head={"strides": [8, 16, 32]}).decode(made("picodet raw")[0])


def model_of(tmp_path, lines):
    text = f'[datasets.d]\nsource = "d"\n[models.m]\nsource = "m.onnx"\ncalibration = "d"\n{lines}'
    return parse_project(text, tmp_path, *schema_parts()).models["m"]


def shapes_of(family):
    return signature(each.shape for each in made(family)[0].values())


def maps_of(*channels):
    return [[1, count, *grid(stride)] for stride in (8, 16, 32) for count in channels]


CELLS = len(points((8, 16, 32), 0))


@pytest.mark.parametrize(
    ("shapes", "task", "decoder", "classes"),
    [
        ([*maps_of(64 + 15), [1, 1, CELLS]], "obb", "yolov8-maps", 15),
        ([*maps_of(64 + 1), [1, 17, 3, CELLS]], "pose", "yolov8-maps", 1),
        (maps_of(64, 1, 51), "pose", "yolov8-maps", 1),
        ([*maps_of(64, 80, 1, 32), [1, 32, *grid(4)]], "instance_segmentation", "yolov8-maps", 80),
        ([[1, 3 * CELLS, 117], [1, 32, *grid(4)]], "instance_segmentation", "yolov5", 80),
        ([[1, 3 * CELLS, 10], [1, 2, HEIGHT, WIDTH]], "detection", "yolov5", 5),
        ([[1, 3 * CELLS, 85], *maps_of(255)], "detection", "yolov5", 80),
        (maps_of(64, 32, 1), "detection", "yolov8-maps", 32),
        (maps_of(4, 1, 80), "detection", "yolox-maps", 80),
        (maps_of(85), "detection", "yolox-maps", 80),
        (maps_of(80, 32), "detection", "nanodet", 80),
        ([[0, 7]], "detection", "yolov7", None),
    ],
)
def test_shapes_tell_the_task_and_the_classes(shapes, task, decoder, classes):
    kinds = installed_kinds()
    model = signature(shapes)
    fitting = [name for name in ("pose", "obb", "instance_segmentation") if kinds[name].fits(model)]
    assert (fitting or ["detection"]) == [task]
    assert kinds[task].fits(model) == decoder
    assert kinds[task].classes_in(model, decoder) == classes
    assert not kinds[task].rivals(model)


def test_anchors_are_not_guessed(tmp_path):
    with pytest.raises(BuildError, match="yolov5-maps, yolov7, yolox-maps can each have these outputs"):
        fitting_decoder("m", model_of(tmp_path, 'task = "detection"'), shapes_of("yolov7 for rockchip"))
    stated = model_of(tmp_path, 'task = "detection"\ndecode.anchors = [[1,2,3,4,5,6], [1,2,3,4,5,6], [1,2,3,4,5,6]]')
    assert fitting_decoder("m", stated, shapes_of("yolov7 for rockchip")) == "yolov5-maps"


def test_unknown_priors_are_not_taken_for_queries(tmp_path):
    with pytest.raises(BuildError, match=r"(?s)the outputs do not tell which.*`decode\.head`"):
        fitting_decoder("m", model_of(tmp_path, 'task = "detection"'), signature([[1, 1917, 4], [1, 1917, 91]]))


def test_a_user_describes_a_head_without_code(tmp_path):
    model = model_of(
        tmp_path,
        """task = "pose"
        [models.m.decode.head]
        outputs = ["box", "Classes", ["keypoints"]]
        anchors = [[16, 16, 32, 32], [64, 64, 128, 128], [256, 256, 512, 512]]
        box = "offsets"
        variances = [0.1, 0.2]
        background = "first"
        keypoint_scale = 0.1""",
    )
    outputs, *truth = made("retinaface")
    decoder = fitting_decoder("m", model, shapes_of("retinaface"))
    assert_reads(reader(decoder, "pose", **decode_settings("m", model, tmp_path)).head_for([outputs]), outputs, *truth)
    assert classes_of("m", model, shapes_of("retinaface")).count == 1


def test_a_user_changes_a_family_and_recovery_knows(tmp_path):
    model = model_of(
        tmp_path,
        'task = "detection"\ndecoder = "nanodet"\ndecode.head = { strides = [8, 16, 32, 64], cell_offset = 0 }',
    )
    reading = reading_of("detection", model.decoder, decode_settings("m", model, tmp_path)).for_recovery()
    outputs, *truth = made("nanodet-plus")
    assert_reads(reader(model.decoder, **reading.settings).head_for([outputs]), outputs, *truth)


WHOLE = 'task = "detection"\n[models.m.decode.head]\n'


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (WHOLE + "strides = [8]", "it needs `outputs` and `box`"),
        ('task = "detection"\ndecoder = "custom"', "it needs `outputs` and `box`"),
        (WHOLE + 'outputs = ["box classes"]\nbox = "corner"', "corners"),
        (WHOLE + 'outputs = ["box clases"]\nbox = "corners"', "classes"),
        (WHOLE + 'outputs = ["box classes"]\nbox = "center"\nstride = 8', "strides"),
        (WHOLE + 'outputs = ["box"]\nbox = "centre"', "needs either `classes`"),
        (WHOLE + 'outputs = ["box", "box", "classes"]\nbox = "centre"', "has `box` twice"),
        (WHOLE + 'outputs = ["box classes"]\nbox = "yolov5"', "it needs `anchors`"),
        (WHOLE + 'outputs = ["box classes"]\nbox = "offsets"\nstrides = []', "has no cells"),
        (WHOLE + 'outputs = ["box classes"]\nbox = "centre"\nbins = 8', "`bins` needs"),
        (WHOLE + 'outputs = ["box classes"]\nbox = "offsets"\nanchors = [[1, 2, 3]]', "a width and a height"),
        ('task = "detection"\ndecoder = "retinaface"\ndecode.head.strides = [8, 16]', "2 `strides`, and anchors for 3"),
        ('task = "detection"\ndecoder = "mine:decode"\ndecode.head.root = true', "nothing would read it"),
        ('task = "classification"\ndecode.head = { outputs = ["box"], box = "centre" }', "nothing would read it"),
    ],
)
def test_a_wrong_description_is_refused_before_anything_runs(tmp_path, lines, message):
    with pytest.raises(BuildError, match=f"(?s)models.m.decode.head.*{message}"):
        model_of(tmp_path, lines)


def test_proposals_start_with_the_family_and_include_its_near_rivals():
    found = installed_kinds()["detection"].readings(shapes_of("yolov7 for rockchip"))
    assert [each.decoder for each in found[:1]] == ["yolov5-maps"]
    assert ("yolov7", {}, "ultralytics", 80) in [(each.decoder, each.head, each.preset, each.classes) for each in found]
    outputs = made("yolov7 for rockchip")[0]
    assert all(reader(each.decoder, head=each.head).head_for([outputs]) for each in found)


@pytest.mark.parametrize("finest", [[10, 14, 23, 27, 37, 58], [23, 27, 37, 58, 81, 82]])
def test_both_sets_of_tiny_anchors_are_proposed(finest):
    found = installed_kinds()["detection"].readings(signature((1, 255, *grid(stride)) for stride in (32, 16)))
    assert finest in [each.head["anchors"][0] for each in found if each.head.get("box") == "yolov3"]


def test_a_head_of_no_family_is_among_the_proposals():
    random = np.random.default_rng(0)
    at = points((8, 16, 32), 0)
    sides = random.uniform(5, 30, (len(at), 4))
    outputs = named([random.normal(size=(1, len(at), 3)), sides[None], random.normal(size=(1, len(at), 1))])
    expected = np.hstack([at[:, :2] - sides[:, :2], at[:, :2] + sides[:, 2:]])
    found = installed_kinds()["detection"].readings(signature(each.shape for each in outputs.values()))
    heads = [reader(each.decoder, head=each.head).head_for([outputs]) for each in found]
    boxes = [candidates(head, outputs, 0).boxes for head in heads if head.levels[0].objectness]
    assert any(np.allclose(corners(each[:, :2], each[:, 2:]), expected) for each in boxes)
