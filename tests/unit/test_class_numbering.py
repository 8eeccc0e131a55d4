"""Labels are held to the model's classes: they get its numbers, or are refused by file and line."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kit.labels import COCO, labels
from toolchain.config.schema import Model
from toolchain.data.numbering import renumbering
from toolchain.data.workers.labels.class_files import class_entries
from toolchain.errors import BuildError
from toolchain.kinds.base import installed_kinds
from toolchain.kinds.choice import head_of
from toolchain.kinds.classes import metadata_for, model_classes
from toolchain.kinds.workers.renumbering import renumbered
from toolchain.records.classes import Backgrounds, LabelClasses, ModelClasses
from toolchain.records.contract import Output
from toolchain.records.dataset import Labels, Sample
from toolchain.records.source import Metadata, Preprocessing, Signature, SourceInput
from toolchain.release.workers.origin.labels import class_names
from toolchain.starter.guesses import guess_preset
from toolchain.validate.workers.backgrounds import check_backgrounds

BOX = "0.5 0.5 0.2 0.6"


def held(out, files, names=(), count=None, *, has_class_file=False, **options):
    """The classes of each sample, for a model of these names or this count."""
    labels(out, files, **options)
    used = LabelClasses.read(out / LabelClasses.FILE)
    found = Labels.read(out / Labels.FILE)
    numbers = renumbering(used, ModelClasses(count or len(names) or None, list(names)), has_class_file=has_class_file)
    values = (found if numbers is None else renumbered(found, used.shape, numbers)).labels
    return [[box[4] for box in each] for each in values] if used.shape == "objects" else values


def yolo(*classes):
    return {"b.txt": "".join(f"{number} 0.{at + 3} 0.5 0.2 0.6\n" for at, number in enumerate(classes))}


def voc(*names):
    box = "<bndbox><xmin>4</xmin><ymin>1</ymin><xmax>6</xmax><ymax>4</ymax></bndbox>"
    objects = "".join(f"<object><name>{name}</name>{box}</object>" for name in names)
    return {"b.xml": f"<annotation>{objects}</annotation>", "a 1.xml": "<annotation/>", "é.xml": "<annotation/>"}


@pytest.mark.parametrize(
    ("task", "files", "place"),
    [
        ("detection", yolo(0, 3), "b.txt, line 2"),
        ("obb", {"b.txt": "3 0.1 0.1 0.5 0.1 0.5 0.5 0.1 0.5"}, "b.txt, line 1"),
        ("instance_segmentation", {"b.txt": "3 0.1 0.1 0.5 0.1 0.5 0.5"}, "b.txt, line 1"),
        ("pose", {"b.txt": f"3 {BOX} 0.5 0.4 2"}, "b.txt, line 1"),
        ("classification", {"l.csv": "file,label\na 1.jpg,0\nb.jpg,3\né.png,3"}, "l.csv, line 3"),
        ("multilabel", {"l.csv": "a 1.jpg,0 1\nb.jpg,1 3\né.png,2"}, "l.csv, line 2"),
    ],
)
def test_a_class_past_the_models_is_refused_where_it_stands(out, task, files, place):
    assert held(out, files, count=4, task=task)
    with pytest.raises(BuildError, match=f"^{place} has class 3, but the model's classes are 0 to 2"):
        held(out, files, count=3, task=task)
    assert str(out) not in (out / LabelClasses.FILE).read_text()


def test_a_model_of_one_class(out):
    options = {"task": "detection", "classes": "names: [red, green, blue]"}
    assert held(out, yolo(0, 2, 1), ["item"], **options)[1] == [0, 0, 0]
    assert held(out, yolo(0, 2, 1), ["blue"], **options)[1] == [0]
    with pytest.raises(BuildError, match="line 3 has class 1, but the model's only class is 0"):
        held(out, yolo(0, 2, 1), ["square"], **options)


@given(st.permutations(["cat", "hot_dog", "Dog", "emu"]))
def test_names_are_matched_in_any_order(tmp_path_factory, order):
    out = tmp_path_factory.mktemp("labels")
    cat = order.index("cat")
    dog = order.index("Dog")
    assert held(out, {}, order) == [cat, dog, dog]
    assert held(out, {"a.json": json.dumps(COCO)}, order, task="detection") == [[], [dog], []]
    assert held(out, voc("dog", "cat"), order, task="detection")[1] == [dog, cat]
    assert held(out, yolo(1, 0), order, task="detection", classes="names: [cat, dog]")[1] == [dog, cat]
    table = {"l.csv": "file,cat,dog\na 1.jpg,1,1\nb.jpg,0,1\né.png,0,0"}
    assert held(out, table, order, task="multilabel") == [sorted([cat, dog]), [dog], []]


def test_folders_of_numbers_may_be_a_models_names(out):
    labels(out, {}, names=["1/a.jpg", "10/b.jpg", "2/c.jpg"])
    used = LabelClasses.read(out / LabelClasses.FILE)
    assert renumbering(used, ModelClasses(3, ["1", "10", "2"]), has_class_file=False) == {1: 0, 10: 1, 2: 2}
    assert renumbering(used, ModelClasses(11, []), has_class_file=False) is None


def test_names_in_other_words_keep_their_numbers(out):
    options = {"task": "detection", "classes": "names: [car, motorbike, Katze]"}
    assert held(out, yolo(0, 1, 2), ["car", "motorcycle", "cat"], **options)[1] == [0, 1, 2]
    with pytest.raises(BuildError, match=r"line 2: the model has no class 'motorbike'\. Did you mean 'motorcycle'"):
        held(out, yolo(0, 1), ["motorcycle", "car", "cat"], **options)


def test_an_order_that_nothing_tells_is_refused(out):
    with pytest.raises(BuildError, match="nothing tells the model's order"):
        held(out, voc("dog", "cat"), count=2, task="detection")
    assert held(out, voc("dog"), count=1, task="detection")[1] == [0]
    assert held(out, voc("dog", "cat"), count=2, task="detection", classes="dog\ncat", has_class_file=True)[1] == [0, 1]
    with pytest.raises(BuildError, match="name 2 classes and the model has 80"):
        held(out, {"a.json": json.dumps(COCO)}, count=80, task="detection")
    assert held(out, {"a.json": json.dumps(COCO)}, count=3, task="detection", offset=1)[1] == [2]


def test_a_file_of_classes_may_not_contradict_the_model(out):
    with pytest.raises(BuildError, match="'cat' is class 0 of the dataset, and class 1 of the model"):
        held(out, {}, ["dog", "cat"], classes="cat\ndog", has_class_file=True)
    repeated = "cat\ndog\nmissile\nmissile"
    assert held(out, {}, ["cat", "dog", "missile", "projectile"], classes=repeated, has_class_file=True) == [0, 1, 1]


def test_letter_case_tells_classes_apart_only_where_it_is_meant(out):
    letters = {"l.txt": "a\nA\nb"}
    assert held(out, letters, ["a", "A", "b"]) == labels(out, letters, classes="a\nA\nb") == [0, 1, 2]
    for slip in ("DOG", "dog.", "\uff44og"):
        with pytest.raises(BuildError, match=r"line 3: .* is nearly 'dog'"):
            labels(out, {"l.txt": f"cat\ndog\n{slip}"})


def test_part_of_a_name_is_not_that_name(out):
    with pytest.raises(BuildError, match="'dog' is not in"):
        labels(out, {}, classes="cat\nhot dog")
    with pytest.raises(BuildError, match="'dog' could be class 1 or 2"):
        labels(out, {}, classes="cat\ndog\ndog")


@pytest.mark.parametrize(
    ("text", "count", "expected"),
    [
        ("20 kmh\n30 kmh\n50 kmh", None, {0: "20 kmh", 1: "30 kmh", 2: "50 kmh"}),
        ("1 cent\n2 cents\n1 euro", None, {0: "1 cent", 1: "2 cents", 2: "1 euro"}),
        ("3 apples\n5 pears", 2, {0: "3 apples", 1: "5 pears"}),
        ("3 apples\n5 pears", 6, {3: "apples", 5: "pears"}),
        ("20: kmh\n30: kmh", None, {20: "kmh", 30: "kmh"}),
        ("1 dog\n0 cat", 2, {0: "cat", 1: "dog"}),
    ],
)
def test_names_that_start_with_numbers(text, count, expected):
    assert class_entries(text, "classes", count) == expected


def test_released_names_have_the_models_count(tmp_path):
    file = tmp_path / "names.txt"
    file.write_text("red\ngreen\nblue")
    assert class_names(None, file, None, 0, count=1, stated={0: "item"}) == {0: "item"}
    assert class_names(None, file, None, 0, count=3, stated={0: "blue", 1: "green", 2: "red"})[0] == "blue"
    assert class_names(None, file, None, 0, count=3, stated={0: "LABEL_0", 1: "LABEL_1", 2: "LABEL_2"})[0] == "red"
    assert class_names(None, None, None, 0, count=512, stated={0: "cat", 1: "dog"}) == {}
    with pytest.raises(BuildError, match=r"names\.txt names 3 classes, and the model has 4"):
        class_names(file, None, None, 0, count=4)
    with pytest.raises(BuildError, match="validation set names 3 classes, and the model has 4"):
        class_names(None, file, None, 0, count=4)


def signature(*shapes, names=None, dtype="float32"):
    image = SourceInput("x", [1, 3, 64, 64], "float32", False, [1, 3, 64, 64], None)
    outputs = [Output(f"y{at}", shape, dtype) for at, shape in enumerate(shapes)]
    noted = Metadata(names={str(number): name for number, name in enumerate(names)}) if names else None
    return Signature([image], outputs, {}, 0, 0, False, 1, Preprocessing(), metadata=noted)


def test_an_embedding_releases_no_name(out):
    assert labels(out, {}, task="embedding", names=["Ada/1.jpg", "Ada/2.jpg", "007/3.jpg"]) == [1, 1, 0]
    assert "Ada" not in (out / Labels.FILE).read_text()
    (out / "people.txt").write_text("007\nAda")
    count = model_classes(signature([1, 2]), installed_kinds()["embedding"], None).count
    assert class_names(None, out / "people.txt", out / Labels.FILE, 0, count, {0: "007", 1: "Ada"}) == {}


def maps(*channels):
    return [[1, each, side, side] for side in (8, 4, 2) for each in channels]


@pytest.mark.parametrize(
    ("task", "decoder", "model", "count"),
    [
        ("classification", None, signature([1, 7, 1, 1]), 7),
        ("classification", None, signature([1, 5], dtype="int64"), None),
        ("classification", "own:decode", signature([1, 7]), None),
        ("segmentation", None, signature([1, 21, 16, 16]), 21),
        ("segmentation", None, signature([1, 16, 16, 21]), 21),
        ("segmentation", None, signature([1, 1, 16, 16]), None),
        ("detection", "yolov8", signature([1, 4 + 100, 84]), 100),
        ("detection", "yolov5", signature([1, 252, 8]), 3),
        ("detection", "yolov8-maps", signature(*maps(64, 3, 1)), 3),
        ("detection", "yolov8-maps", signature(*maps(67)), 3),
        ("detection", "yolox-maps", signature(*maps(8)), 3),
        ("detection", "detr", signature([1, 100, 92], [1, 100, 4]), 91),
        ("detection", "end2end", signature([1, 300, 6]), None),
        ("detection", "end2end", signature([1, 300, 6], names=["a", "b"]), 2),
        ("obb", "yolov8", signature([1, 8, 84]), 3),
        ("pose", "yolov8", signature([1, 56, 84]), 1),
        ("instance_segmentation", "yolov8", signature([1, 39, 84], [1, 32, 16, 16]), 3),
    ],
)
def test_how_many_classes_a_model_has(task, decoder, model, count):
    assert model_classes(model, installed_kinds()[task], decoder).count == count


@pytest.mark.parametrize(("found", "is_refused"), [([3, 3], True), ([0, 0], False), ([1, 0], False)])
def test_a_lost_label_file_is_no_background(tmp_path, found, is_refused):
    counts = [*found, *[3] * 8]
    samples = [Sample(f"{number}.jpg", "", "") for number in range(len(counts))]
    Backgrounds(["0.jpg", "1.jpg"]).save(tmp_path)
    reader = SimpleNamespace(has_answers=True, decode=lambda count: np.full((count, 6), 0.9))
    arguments = {Backgrounds.FILE: tmp_path / Backgrounds.FILE}, samples, counts, reader
    if is_refused:
        with pytest.raises(BuildError, match=r"no label file for 0\.jpg, 1\.jpg, but the float model finds 6 objects"):
            check_backgrounds(*arguments)
    else:
        assert check_backgrounds(*arguments) is None


def test_naming_a_decoder_does_not_move_the_head():
    for task, kind in installed_kinds().items():
        found = Model(source="m", task=task, validation="v")
        assert {head_of(found.model_copy(update={"decoder": name})) for name in kind.decoders} <= {head_of(found)}


@pytest.mark.parametrize(("columns", "preset"), [(16, "mediapipe"), (18, "mediapipe-palm")])
def test_faces_and_palms_have_a_preset_each(columns, preset):
    model = signature([1, 896, columns], [1, 896, 1])
    assert guess_preset(model, installed_kinds()["pose"], "mediapipe") == preset


@pytest.mark.parametrize(
    ("task", "names"), [("classification", {"0": "not toxic", "1": "toxic"}), ("multilabel", {"0": "toxic"})]
)
def test_the_name_of_a_single_score_is_that_of_a_high_one(task, names):
    noted = Metadata(names={"0": "toxic"})
    signature = Signature([], [Output("y", [1, 1], "float32")], {}, 0, 0, False, 1, Preprocessing(), metadata=noted)
    assert metadata_for(signature, installed_kinds()[task]).names == names
