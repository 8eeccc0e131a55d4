"""Labels, lists and arrays that could be misread. Each gives the true result, or a refusal that says where."""

import json
import tomllib
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kit.labels import COCO, labels
from toolchain.cli.legacy import import_yaml
from toolchain.config.toml_text import toml_key, toml_value
from toolchain.config.yaml_text import parse_yaml
from toolchain.data.finding import AddressFinder, FileFinder
from toolchain.data.lists import read_list
from toolchain.data.requests import CheckArrays, LabelsAsText
from toolchain.data.workers.arrays import check_arrays
from toolchain.data.workers.labels.arrays import as_text
from toolchain.data.workers.labels.class_files import read_classes
from toolchain.data.yolo_layout import Split
from toolchain.errors import BuildError
from toolchain.records.dataset import Labels
from toolchain.starter.datasets import sets_for

BOX = "1 0.5 0.5 0.2 0.6"
DOG = [40, 10, 20, 30, 1, False]
(ANNOTATION,) = COCO["annotations"]


def coco(*annotations, **image):
    images = [each | image for each in COCO["images"]]
    return {"a.json": json.dumps(COCO | {"images": images, "annotations": [ANNOTATION | each for each in annotations]})}


def voc(more="", size=""):
    box = "<bndbox><xmin>35</xmin><ymin>15</ymin><xmax>65</xmax><ymax>35</ymax></bndbox>"
    return {"b.xml": f"<annotation>{size}<object><name>1</name>{box}{more}</object></annotation>"}


def test_an_object_that_is_labelled_twice_counts_once(out):
    assert labels(out, {"b.txt": f"{BOX}\n1 0.50 0.5 0.2 0.6\n"}, task="detection")[1] == [pytest.approx(DOG)]
    assert labels(out, coco({}, {}), task="detection")[1] == [DOG]
    assert len(labels(out, {"b.txt": f"{BOX}\n0{BOX[1:]}\n"}, task="detection")[1]) == 2


@pytest.mark.parametrize(
    ("task", "files", "message"),
    [
        ("detection", {"b.txt": f"{BOX}\n{BOX} 0.9"}, "b.txt, line 2: .* has a sixth column"),
        ("obb", {"b.txt": f"{BOX} 45"}, "b.txt, line 1: .* has a sixth column"),
        ("detection", {"b.txt": "1 0.5 0.5 -0.2 0.6"}, "line 1: .* is not a YOLO box"),
        ("instance_segmentation", {"b.txt": "1 0.1 0.1 0.5 0.1 0.5 0.5 0.9"}, "line 1: .* is not a YOLO box"),
        ("pose", {"b.txt": f"{BOX} 0.5 0.4 2\n{BOX}"}, "line 2: .* has 5 columns, where other poses have 8"),
        ("pose", {"b.txt": f"{BOX} 0.5 0.4 0.5 0.5 0.9"}, "line 1: .* is not a YOLO pose"),
        ("pose", {"b.txt": f"{BOX} 50 20 2"}, "line 1: .* is not a YOLO pose"),
        ("pose", coco({"keypoints": [50, 20]}), "annotation 1, the keypoints cannot be read"),
        ("obb", coco({"segmentation": [[1, 2, 3]]}), "annotation 1, the segmentation cannot be read"),
        ("obb", coco({"angle": 30}), "annotation 1, `angle` is no part of COCO's form"),
        ("obb", voc("<angle>0.5</angle>"), "b.xml, object 1 has an angle"),
        ("detection", coco({}, {"bbox": [400, 10, 20, 30]}), "annotation 2 lies outside dog/b.jpg"),
        ("detection", voc(size="<size><width>50</width><height>100</height></size>"), "was drawn on 50 x 100"),
        ("classification", {"l.csv": "file,label\nb.jpg,cat,dog"}, "line 2 has more cells than the table has"),
        ("multilabel", {"l.csv": "file,cat,dog\na 1.jpg,1,0\nb.jpg,0,1\né.png,0,0.5"}, "line 4: column 3 has '0.5'"),
        ("multilabel", {"l.csv": "file,cat,dog\nb.jpg,1,0\nb.jpg,0,1"}, "line 3: dog/b.jpg already has other"),
        ("multilabel", {"l.csv": "file,seen,heard\nb.jpg,cat,dog"}, "2 columns that could hold the classes"),
        ("text_recognition", {"l.txt": "b.jpg\tone\nb.jpg\ttwo"}, "line 2: dog/b.jpg already has another text"),
        ("text_recognition", {"l.txt": "b.jpg\tcafé".encode("cp1252")}, "l.txt is not in UTF-8"),
    ],
)
def test_what_a_task_does_not_expect_is_refused(out, task, files, message):
    with pytest.raises(BuildError, match=message):
        labels(out, files, task=task)


def test_a_rotated_box_is_never_taken_for_a_pose(out):
    (box,) = labels(out, {"b.txt": "0 0.5 0.5 0.2 0.6 0.45 0.3 0.55 0.7"}, task="obb")[1]
    assert box[6]["polygons"] == [pytest.approx([50, 25, 20, 30, 45, 15, 55, 35])]


def test_cvats_rotation_in_pascal_voc(out):
    turned = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    assert labels(out, voc(turned), task="detection", names=["b.jpg"]) == [[pytest.approx(DOG)]]


def test_labels_follow_images_that_were_shrunk(out):
    files = coco({"bbox": [80, 20, 40, 60], "keypoints": [100, 40, 2], "area": 400}, width=200, height=100)
    assert labels(out, files, task="pose")[1] == [[*DOG, {"keypoints": [50, 20, 2], "area": 100}]]


@pytest.mark.parametrize(
    "text",
    [
        "Survey,,\n,,\nfile,cat,dog\na 1.jpg,1,1\nb.jpg,0,1\né.png,0,0\nTotal,1,2",
        "Survey,2026\nphoto,cat,dog\nother.jpg,1,0\na 1.jpg,1,1\nb.jpg,0,1\né.png,0,0",
        ",file,cat,dog\n0,a 1.jpg,1,1\n1,b.jpg,0,1\n2,é.png,0,0",
        "Unnamed: 0,file,cat,dog\n0,a 1.jpg,1.0,1.0\n1,b.jpg,0.0,1.0\n2,é.png,0.0,0.0",
        "file,cat,dog,remark,\na 1.jpg,1,1,blurred,\nb.jpg,0,1,,\né.png,0,0,,",
        "file;notes;cat;dog\na 1.jpg;;1;1\nb.jpg;;0;1\né.png;;0;0",
        "cat,dog,file\nx,x,a 1.jpg\n,x,b.jpg\n,,é.png",
        "file,labels,remark\na 1.jpg,cat dog,blurred\nb.jpg,dog,\né.png,,dark",
        ",file,tags\n0,a 1.jpg,cat,dog\n1,b.jpg,dog\n2,é.png,",
        "file,label\na 1.jpg,cat\nb.jpg,dog\na 1.jpg,dog\né.png,",
    ],
)
def test_tables_of_several_classes_however_they_are_laid_out(out, text):
    assert labels(out, {"l.csv": text}, task="multilabel") == [[0, 1], [1], []]
    assert Labels.read(out / Labels.FILE).names == ["cat", "dog"]


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


@pytest.mark.parametrize("line", ["l/a.png r/a.png", "l/a.png,r/a.png,3", "7\tl/a.png\tr/a.png", "l/a.npy r/a.npy"])
def test_a_list_loses_no_column_of_samples(tmp_path, line):
    touch(tmp_path, "l/a.png", "r/a.png", "l/a.npy", "r/a.npy")
    (tmp_path / "list.txt").write_text(line)
    (row,) = read_list(tmp_path / "list.txt", "list.txt", FileFinder([tmp_path])).rows
    assert [each.parent.name for each in row] == ["l", "r"]
    (row,) = read_list(tmp_path / "list.txt", "list.txt", AddressFinder("https://host/set/list.txt")).rows
    assert [each.rpartition("/")[0] for each in row] == ["https://host/set/l", "https://host/set/r"]
    (only,) = read_list(tmp_path / "list.txt", "list.txt", FileFinder([tmp_path]), labels=tmp_path / "r").entries
    assert only.parent.name == "l"


@pytest.mark.parametrize("line", ["./images/val/a.png", "/content/set/images/val/a.png", "D:\\set\\images\\val\\a.png"])
def test_a_split_with_the_paths_of_another_machine(tmp_path, line):
    touch(tmp_path, "images/val/a.png")
    (tmp_path / "val.txt").write_text(line)
    (tmp_path / "data.yaml").write_text("val: C:\\work\\set\\val.txt")
    assert Split(tmp_path / "data.yaml", "val").images() == {"a.png": tmp_path / "images/val/a.png"}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ("val: [/may/images/val, /june/images/val]", "may as well be /june/images/val"),
        ("train: /may/images/val\nval: /june/images/val", "may as well be /may/images/val"),
        ("val: val.txt", "line 2: both /may/images/val/a.png and /june/images/val/a.png could be"),
        ("val: /june/test/images", "which is not there"),
        ("val: [[a]]", "`val` is not a path"),
    ],
)
def test_two_places_of_another_machine_never_become_one(tmp_path, document, message):
    touch(tmp_path, "images/val/a.png")
    (tmp_path / "val.txt").write_text("/may/images/val/a.png\n/june/images/val/a.png")
    (tmp_path / "data.yaml").write_text(document)
    with pytest.raises(BuildError, match=message):
        Split(tmp_path / "data.yaml", "val").images()


def test_init_never_drops_train_without_a_word(tmp_path):
    touch(tmp_path, "a/1.jpg", "b/2.jpg")
    (tmp_path / "data.yaml").write_text("train: train.txt\nval: b")
    assert "`train` images of data.yaml are not on this machine" in sets_for("data.yaml", None, tmp_path).note
    (tmp_path / "train.txt").write_text("a/1.jpg\na/gone.jpg")
    with pytest.raises(BuildError, match=r"(?s)train\.txt, line 2: there is no file.*--data data\.yaml#val"):
        sets_for("data.yaml", None, tmp_path)


@given(st.text(), st.lists(st.text() | st.floats(allow_nan=False) | st.booleans()))
def test_any_name_is_written_as_valid_toml(key, values):
    line = f"{toml_key(key)} = {toml_value(values)}"
    assert tomllib.loads(line) == {key: values} and "\n" not in line


NEST = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 12))


@pytest.mark.parametrize("text", [f"{NEST}val: *a11\nnames: *a11\nmodel: *a11", "val: &a [*a]\nnames: *a\nmodel: *a"])
@pytest.mark.parametrize(
    "read",
    [
        lambda path: Split(path, "val").images(),
        lambda path: read_classes(path, path.name),
        lambda path: import_yaml(path, "net"),
    ],
)
def test_nested_aliases_are_refused_wherever_yaml_is_read(tmp_path, text, read):
    (tmp_path / "data.yaml").write_text(text)
    with pytest.raises(BuildError, match=r"data\.yaml .*alias"):
        read(tmp_path / "data.yaml")


def test_an_ordinary_alias_is_read():
    assert parse_yaml("train: &all images\nval: *all", "data.yaml") == {"train": "images", "val": "images"}


def test_arrays_that_are_far_larger_than_they_look(out, tmp_path):
    files = {"a.npz": tmp_path / "a.npz"}
    np.savez_compressed(files["a.npz"], x=np.zeros((101, 10**6), np.uint8))
    for stacked in (True, False):
        with pytest.raises(BuildError, match=r"a\.npz unpacks to 101 MB"):
            check_arrays(out, CheckArrays(array=files, stacked=stacked))
    with pytest.raises(BuildError, match=r"a\.npz unpacks to 101 MB"):
        as_text(out, LabelsAsText(array=files))

    np.savez(files["a.npz"], x=np.zeros((10**12, 0)))
    with pytest.raises(BuildError, match="rows, over the limit"):
        check_arrays(out, CheckArrays(array=files, stacked=True))
    with zipfile.ZipFile(files["a.npz"], "w") as archive, archive.open("x.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)})
    with pytest.raises(BuildError, match="shorter than its header says"):
        check_arrays(out, CheckArrays(array=files, stacked=False))
