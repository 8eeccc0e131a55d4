"""Where a head can stand in for a detector's tail, it gives the same rows. Where none can, the tail runs."""

import numpy as np
import onnx
import pytest

from kit import models, yolo
from toolchain.board.interpreter import Interpreter
from toolchain.board.tensors import Outputs
from toolchain.data.workers.tensor_file import write_tensors
from toolchain.kinds.base import installed_kinds, reading_of
from toolchain.kinds.detection.board.head import BoxCoding, Head, Level, Place, ScoreRule
from toolchain.kinds.detection.board.parts import PartReader
from toolchain.kinds.workers.finals import Finals
from toolchain.kinds.workers.reader import reader_for
from toolchain.onnx_graph.heads import decoding
from toolchain.onnx_graph.index import Index, shape_of, with_shapes
from toolchain.onnx_graph.runtime import Session
from toolchain.records.contract import Contract, Input, Picture
from toolchain.sources.workers.cutting import move_to_tail
from toolchain.validate.workers.stored import read_outputs

WIDTH = 96
HEIGHT = 64
STRIDES = (8, 16, 32)
PICTURE = Picture(WIDTH, HEIGHT, "rgb", "stretch", 1.0, "bilinear", False, "center", 0)
CONTRACT = Contract([Input("x", [1, 3, HEIGHT, WIDTH], "float32", False, PICTURE)], [])
CELLS = np.hstack([np.indices((HEIGHT // each, WIDTH // each))[::-1].reshape(2, -1) for each in STRIDES]) * 1.0
CELL_STRIDES = np.repeat(STRIDES, [HEIGHT * WIDTH // each**2 for each in STRIDES]) * 1.0
CLASSES = 4  # as many as a box has values, so that shapes alone would not tell the two apart


class Tail:
    """Writes a tail's graph from arithmetic on the names of tensors."""

    def __init__(self, *, channels_last=False):
        self._channels_last = channels_last
        self._nodes = []
        self._inputs = {}
        self._constants = {}

    def __call__(self, operator, *operands, **attributes):
        name = f"t{len(self._nodes)}"
        self._nodes.append((operator, " ".join(map(self._named, operands)), name, attributes))
        return name

    def map(self, name, channels, stride):
        """A new input, with its channels first."""
        rows_and_columns = [HEIGHT // stride, WIDTH // stride]
        if not self._channels_last:
            return self.given(name, [1, channels, *rows_and_columns])
        return self("Transpose", self.given(name, [1, *rows_and_columns, channels]), perm=[0, 3, 1, 2])

    def given(self, name, shape):
        self._inputs[name] = shape
        return name

    def table(self, name, channels):
        """A map at each stride, joined into 1 x channels x cells."""
        maps = [self.map(f"{name}{stride}", channels, stride) for stride in STRIDES]
        return self("Concat", *(self("Reshape", each, [1, channels, -1]) for each in maps), axis=2)

    def part(self, tensor, start, stop, axis=1):
        return self("Slice", tensor, [start], [stop], [axis])

    def model(self, *outputs):
        graph = models.graph(self._nodes, self._inputs, dict.fromkeys(outputs), self._constants)
        return with_shapes(graph)

    def _named(self, operand):
        if isinstance(operand, str):
            return operand
        self._constants[name := f"c{len(self._constants)}"] = operand
        return name


def centres_and_sizes(t, sides, angle=None):
    near = t.part(sides, 0, 2)
    far = t.part(sides, 2, 4)
    shift = t("Div", t("Sub", far, near), 2.0)
    if angle:
        x = t.part(shift, 0, 1)
        y = t.part(shift, 1, 2)
        cos = t("Cos", angle)
        sin = t("Sin", angle)
        turned = t("Sub", t("Mul", x, cos), t("Mul", y, sin)), t("Add", t("Mul", x, sin), t("Mul", y, cos))
        shift = t("Concat", *turned, axis=1)
    return t("Mul", t("Concat", t("Add", shift, CELLS + 0.5), t("Add", near, far), axis=1), CELL_STRIDES)


def yolov8(task="detection", *, channels_last=False, after_boxes=lambda t, boxes: boxes, after_prototypes="Identity"):
    t = Tail(channels_last=channels_last)
    joined = t.table("map", 32 + CLASSES)
    bins = t("Transpose", t("Reshape", t.part(joined, 0, 32), [1, 4, 8, -1]), perm=[0, 1, 3, 2])
    sides = t("MatMul", t("Softmax", bins, axis=3), np.arange(8.0))
    angle = t("Mul", t("Sub", t("Sigmoid", t.table("angle", 1)), 0.25), np.pi) if task == "obb" else None
    columns = [after_boxes(t, centres_and_sizes(t, sides, angle)), t("Sigmoid", t.part(joined, 32, 99))]
    others = []
    if task == "obb":
        columns.append(angle)
    if task == "pose":
        points = t("Reshape", t.table("points", 15), [1, 5, 3, -1])
        places = t("Mul", t("Add", t("Mul", t.part(points, 0, 2, axis=2), 2.0), CELLS), CELL_STRIDES)
        points = t("Concat", places, t("Sigmoid", t.part(points, 2, 3, axis=2)), axis=2)
        columns.append(t("Reshape", points, [1, 15, -1]))
    if task == "instance_segmentation":
        columns.append(t.table("weights", 6))
        others.append(t(after_prototypes, t.map("prototypes", 6, 4)))
    return t.model(t("Concat", *columns, axis=1), *others)


def yolov5():
    t = Tail()
    levels = []
    for stride in STRIDES:
        rows = HEIGHT // stride
        columns = WIDTH // stride
        values = t("Reshape", t.map(f"map{stride}", 27, stride), [1, 3, 9, rows, columns])
        values = t("Sigmoid", t("Transpose", values, perm=[0, 1, 3, 4, 2]))
        grid = np.indices((rows, columns))[::-1].transpose(1, 2, 0) - 0.5
        anchors = stride * np.array([[1.25, 1.6], [2, 3.75], [4.1, 2.9]]).reshape(3, 1, 1, 2)
        centres = t("Mul", t("Add", t("Mul", t.part(values, 0, 2, 4), 2.0), grid), float(stride))
        sizes = t("Mul", t("Pow", t("Mul", t.part(values, 2, 4, 4), 2.0), 2.0), anchors)
        levels.append(t("Reshape", t("Concat", centres, sizes, t.part(values, 4, 9, 4), axis=4), [1, -1, 9]))
    return t.model(t("Concat", *levels, axis=1))


def split_table():
    """Only the last Concat is left to the host, so that boxes and scores have scales of their own."""
    t = Tail()
    count = len(CELL_STRIDES)
    scores = t("Sigmoid", t.given("scores", [1, CLASSES, count]))
    return t.model(t("Concat", t("Mul", t.given("boxes", [1, 4, count]), 20.0), scores, axis=1))


def ranking(picks):
    """As YOLO26 ends: the best candidates by their best class, and then the best pairs of those and a class."""
    t = Tail()
    sides = t.table("sides", 4)
    corners = t("Sub", CELLS + 0.5, t.part(sides, 0, 2)), t("Add", CELLS + 0.5, t.part(sides, 2, 4))
    boxes = t("Transpose", t("Mul", t("Concat", *corners, axis=1), CELL_STRIDES), perm=[0, 2, 1])
    scores = t("Transpose", t("Sigmoid", t.table("map", CLASSES)), perm=[0, 2, 1])

    def best(values):
        name = t("TopK", values, [picks], axis=1)
        operator, operands, _, attributes = t._nodes[-1]
        t._nodes[-1] = (operator, operands, f"{name} {name}_places", attributes)
        return t("Unsqueeze", name, [2]), t("Unsqueeze", f"{name}_places", [2])

    def picked(table, places, columns):
        return t("GatherElements", table, t("Expand", places, [1, picks, columns]), axis=1)

    _, rows = best(t("ReduceMax", scores, axes=[2], keepdims=0))
    chances, pairs = best(t("Flatten", picked(scores, rows, CLASSES)))
    labels = t("Cast", t("Mod", pairs, CLASSES), to=onnx.TensorProto.FLOAT)
    return t.model(t("Concat", picked(boxes, picked(rows, t("Div", pairs, CLASSES), 1), 4), chances, labels, axis=2))


def given_to(tail, seed=0):
    random = np.random.default_rng(seed)
    return {each.name: random.uniform(0.2, 2, shape_of(each)).astype(np.float32) for each in tail.graph.input}


def read(tail, task="detection", decoder="yolov8", **keys):
    """Gives the direct head if there is one, after holding the gate's rows to those of the tail and its decoder."""
    reader = reader_for(CONTRACT, {}, reading_of(task, decoder, keys))
    given = given_to(tail)
    finals = Session(tail)(given)
    expected = reader.decode(finals)
    assert len(expected) >= 10
    rows = reader.decode(Finals(finals, given=given, tail=tail.SerializeToString()))
    np.testing.assert_allclose(rows, expected, atol=1e-3)
    return reader.direct_head(tail.SerializeToString(), reader.written_head([finals]))


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("task", ["detection", "pose", "obb"])
def test_a_cut_yolov8_is_read_from_its_maps(task, channels_last):
    head = read(yolov8(task, channels_last=channels_last), task, classes=CLASSES)
    assert [level["stride"] for level in head["levels"]] == [[8, 8], [16, 16], [32, 32]]
    assert (head["box"]["coding"], head["box"]["bins"], head["score"]["activation"]) == ("distances", 8, "sigmoid")


def test_prototypes_are_read_directly_only_if_the_tail_leaves_them_alone():
    task = "instance_segmentation"
    assert read(yolov8(task), task)["prototypes"]["output"] == "prototypes"
    assert read(yolov8(task, after_prototypes="Neg"), task) is None


def test_anchors_are_measured():
    head = read(yolov5(), decoder="yolov5")
    assert [level["anchors"] for level in head["levels"][:3]] == [[[10, 12.8]], [[16, 30]], [[32.8, 23.2]]]


def test_boxes_that_the_model_has_decoded_stay_a_list():
    (level,) = read(split_table())["levels"]
    assert (level["box"]["output"], level["anchors"]) == ("boxes", [[20, 20]])


@pytest.mark.parametrize(("keys", "fits"), [({"max_boxes": 20}, True), ({}, False)])
def test_a_tail_that_ranks_is_skipped_only_where_the_decoder_would_pick_the_same(keys, fits):
    assert bool(read(ranking(picks=20), decoder="end2end", **keys)) == fits


ONE_CELL = np.arange(len(CELL_STRIDES)) == 57
ODDITIES = {
    "one cell is moved": lambda t, boxes: t("Add", boxes, ONE_CELL * np.array([[0.1], [0], [0], [0]])),
    "one cell is wider": lambda t, boxes: t("Mul", boxes, 1 + ONE_CELL * np.array([[0], [0], [0.01], [0]])),
    "boxes have a margin": lambda t, boxes: t("Add", boxes, np.array([[0], [0], [1.0], [1]])),
    "rare boxes are clipped": lambda t, boxes: t("Min", boxes, 1000.0),
}


@pytest.mark.parametrize("oddity", ODDITIES)
def test_a_tail_that_no_head_equals_is_run(oddity):
    assert read(yolov8(after_boxes=ODDITIES[oddity])) is None


def test_the_gate_reads_the_compiled_files_own_outputs(tmp_path):
    tail = yolov8()
    given = given_to(tail)
    write_tensors(tmp_path / "outputs.bin", list(given), 1, [given])
    reader = reader_for(CONTRACT, {}, reading_of("detection", "yolov8", {}))
    stored = tmp_path / "outputs.bin"
    (finals,) = read_outputs(stored, models.save(tail, tmp_path / "tail.onnx"), reader, like=stored)
    expected = reader.decode(finals)
    next(iter(finals.values()))[:] = 0
    assert len(expected) and np.array_equal(reader.decode(finals), expected)


def test_a_bundle_reads_integers_without_its_tail_and_converts_no_whole_output():
    tail = yolov8()
    reader = reader_for(CONTRACT, {}, reading_of("detection", "yolov8", {}))
    grid = {"scale": 0.05, "zero_point": 60}
    specs = [
        {"name": each.name, "shape": shape_of(each), "dtype": "int8", "quantization": grid} for each in tail.graph.input
    ]
    random = np.random.default_rng(0)
    integers = [random.integers(-128, 50, each["shape"], np.int8) for each in specs]
    real = Outputs({"outputs": specs}, integers)
    entry = {
        "settings": reader.settings._asdict(),
        "decoder": reader.built_in.function,
        "head": reader.written_head([Session(tail)(real)]),
        "answers": installed_kinds()["detection"].answers,
    }
    expected = Interpreter(entry, PICTURE, [], tail=Session(tail))(real, 300, 200)

    class Sealed(Outputs):
        def __getitem__(self, name):
            pytest.fail(f"all of {name} was converted")

    entry["direct_head"] = reader.direct_head(tail.SerializeToString(), entry["head"])
    answers = Interpreter(entry, PICTURE, [], tail=pytest.fail)(Sealed({"outputs": specs}, integers), 300, 200)
    assert len(answers) > 5
    for answer, other in zip(answers, expected, strict=True):
        assert answer == {**other, "score": pytest.approx(other["score"]), "box": pytest.approx(other["box"], abs=1e-3)}


def test_the_activation_of_a_segmenters_prototypes_stays_with_its_layer():
    model = yolo.yolov8()
    more = [("Sigmoid", "class8", "gate"), ("Mul", "class8 gate", "prototypes")]
    extension = models.graph(more, {}, {"prototypes": [1, 3, 8, 8]}).graph
    model.graph.node.extend(extension.node)
    model.graph.output.extend(extension.output)
    head, _ = move_to_tail(model, None, decoding(model.graph))
    assert Index(head.graph).producer["prototypes"].op_type == "Mul"


@pytest.mark.parametrize("seed", range(20))
def test_a_part_is_the_same_however_its_output_lies_in_memory(seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=(1, 12, 4, 5))
    axes = [0, 2, 3, 1] if seed < 5 else random.permutation(4)
    moved = values.transpose(axes).copy().transpose(np.argsort(axes))
    columns = int(random.integers(1, 4))
    place = Place("y", start=20, columns=columns, cell_step=1, anchor_step=80, column_step=20)
    level = Level(
        rows=4, columns=5, stride=(8, 8), anchors=((1, 1),) * int(random.integers(1, 4)), box=place, scores=place
    )
    head = Head((level,), BoxCoding("centre"), ScoreRule())
    part = PartReader(head, {"y": moved}).view(level, place).values
    np.testing.assert_array_equal(part, PartReader(head, {"y": values}).view(level, place).values)
    assert np.shares_memory(part, moved) or seed >= 5
