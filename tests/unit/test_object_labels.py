"""Labels of poses, masks, outlines, text and several classes, and the datasets that a data.yaml describes."""

import json

import pytest

from kit.labels import COCO, NAMES, labels
from toolchain.data.yolo_layout import Split, labels_beside
from toolchain.errors import BuildError
from toolchain.starter.datasets import sets_for


def coco(**more):
    return {"a.json": json.dumps(COCO | {"annotations": [COCO["annotations"][0] | more]})}


def only_object(found):
    (box,) = found[1]
    return box


@pytest.mark.parametrize(
    ("files", "keypoints"),
    [
        ({"b.txt": "1 0.5 0.5 0.2 0.6 0.5 0.4 2 0 0 0\r\n"}, [50, 20, 2, 0, 0, 0]),
        ({"b.txt": "1 0.5 0.5 0.2 0.6 0.5 0.4 0.45 0.6"}, [50, 20, 1, 45, 30, 1]),
        (coco(keypoints=[50, 20, 2, 0, 0, 0]), [50, 20, 2, 0, 0, 0]),
    ],
)
def test_poses(tmp_path, files, keypoints):
    *box, shape = only_object(labels(tmp_path, files, task="pose"))
    assert box == pytest.approx([40, 10, 20, 30, 1, False]) and shape == {"keypoints": pytest.approx(keypoints)}


@pytest.mark.parametrize("task", ["instance_segmentation", "obb", "text_detection"])
@pytest.mark.parametrize(
    "files", [{"b.txt": "1 0.4 0.2 0.6 0.2 0.5 0.8"}, coco(segmentation=[[40, 10, 60, 10, 50, 40]])]
)
def test_polygons(tmp_path, task, files):
    assert only_object(labels(tmp_path, files, task=task))[6]["polygons"] == [[40, 10, 60, 10, 50, 40]]


def test_a_box_that_cvat_turned_keeps_its_corners(tmp_path):
    (corners,) = only_object(labels(tmp_path, coco(attributes={"rotation": 90}), task="obb"))[6]["polygons"]
    assert corners == pytest.approx([65, 15, 65, 35, 35, 35, 35, 15])


@pytest.mark.parametrize(("task", "message"), [("pose", "no keypoints"), ("instance_segmentation", "without a mask")])
@pytest.mark.parametrize("files", [{"b.txt": "1 0.5 0.5 0.2 0.6"}, coco()])
def test_boxes_alone_are_refused(tmp_path, task, message, files):
    with pytest.raises(BuildError, match=f'{message}(.|\n)*task = "detection"'):
        labels(tmp_path, files, task=task)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_paddleocrs_lists(tmp_path, encoding):
    line = {"transcription": "é", "points": [[1, 2], [9, 2], [9, 6], [1, 6]]}
    entries = [[], [line, line | {"transcription": "###"}], []]
    text = "".join(f"train\\{name}\t{json.dumps(each)}\r\n" for name, each in zip(NAMES, entries, strict=True))
    found = labels(tmp_path, {"Label.txt": text.encode(encoding)}, task="text_detection")
    assert [box[:6] for box in found[1]] == [[1, 2, 8, 4, 0, False], [1, 2, 8, 4, 0, True]] and found[0] == []
    with pytest.raises(BuildError, match="line 2, is not in PaddleOCR's form"):
        labels(tmp_path, {"Label.txt": text.replace("[9, 6]", "[9]")}, task="text_detection")

    texts = ['"1,000; 2"', "# 7\tb", "=é"]
    text = "".join(f"{name}\t{each}\r\n" for name, each in zip(NAMES, texts, strict=True))
    assert labels(tmp_path, {"rec_gt.txt": text.encode(encoding)}, task="text_recognition") == texts


@pytest.mark.parametrize(
    "files",
    [
        {"_classes.csv": "filename, cat, hot dog\na 1.jpg, 1, 1\nb.jpg, 0, 1\né.png, 0, 0\n"},
        {"t.csv": "file;hot dog;cat\r\na 1.jpg;TRUE;1,0\r\nb.jpg;1;\r\né.png;0;FALSE\r\n"},
        {"t.csv": 'file,labels\na 1.jpg,"cat, hot dog"\nb.jpg,hot dog\né.png,\n'},
        {"t.csv": "a 1.jpg,cat|hot dog\nb.jpg,hot dog\né.png\n"},
        {"t.csv": "a 1.jpg,\"['cat', 'hot dog']\"\nb.jpg,['hot dog']\né.png,[]\n"},
        {"t.tsv": "a 1.jpg\t0 1\nb.jpg\t1\né.png\t\n"},
        {"a 1.txt": "1 0.5 0.5 0.1 0.1\n0 0.5 0.5 0.1 0.1\n0 0.2 0.2 0.1 0.1", "b.txt": "1 0.5 0.5 0.1 0.1"},
    ],
)
def test_several_classes_for_an_image(tmp_path, files):
    found = labels(tmp_path, files, task="multilabel", classes="cat\nhot dog")
    assert list(map(sorted, found)) == [[0, 1], [1], []]


def dataset(root, document, *files):
    for name in files:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("./images/a.jpg" if name.endswith("list.txt") else "")
    (root / "set/data.yaml").write_bytes(document if isinstance(document, bytes) else document.encode())
    return root / "set/data.yaml"


@pytest.mark.parametrize(
    ("document", "folder"),
    [
        ("train: ../train/images\nval: ../valid/images", "set/valid/{}"),  # Roboflow's
        ("path: /content/gone\nval: images/val\ndownload: rm -rf /", "set/{}/val"),
        ("val: /content/datasets/mine/valid/images", "set/valid/{}"),
        ("path: ../other\nvalidation: [images/val]", "other/{}/val"),
        ("path: coco\nval: images/val", "datasets/coco/{}/val"),
        ("val: valid\\images\r\n".encode("utf-16"), "set/valid/{}"),
        ("val: list.txt", "set/{}"),
    ],
)
def test_a_split_is_found_with_its_labels(tmp_path, document, folder):
    image, label = (f"{folder.format(kind)}/a.{end}" for kind, end in (("images", "jpg"), ("labels", "txt")))
    images = Split(dataset(tmp_path, document, image, label, "set/list.txt"), "val").images()
    assert [each.resolve() for each in (images["a.jpg"], labels_beside(images)["a.txt"])] == [
        tmp_path / image,
        tmp_path / label,
    ]


@pytest.mark.parametrize(
    ("document", "split", "message"),
    [
        ("train: images", "val", "no split 'val'.\n.* data.yaml#train"),
        ("train: images", None, "No split of .* is named"),
        ("val: gone", "val", "names gone, which is not there"),
        ("val: [a\nb: :", "val", "is not valid YAML: see line"),
        ("- 1", "val", "Give it `train` and `val`"),
    ],
)
def test_a_split_that_is_not_there(tmp_path, document, split, message):
    with pytest.raises(BuildError, match=message):
        Split(dataset(tmp_path, document, "set/images/a.jpg"), split).images()


@pytest.mark.parametrize(
    ("document", "sources"),
    [
        ("train: a\nval: b", {"train": "train", "val": "val"}),
        ("train: a\nval: a", {"samples": "train"}),  # or the gate would judge on what calibrated
        ("train: gone\nval: b", {"samples": "val"}),
        ("train: a", {"samples": "train"}),
    ],
)
def test_init_calibrates_and_validates_on_different_images(tmp_path, document, sources):
    dataset(tmp_path, document, "set/a/1.jpg", "set/b/2.jpg")
    tables = sets_for("set", None, tmp_path).tables
    assert {name: each.source for name, each in tables.items()} == {k: f"set/data.yaml#{v}" for k, v in sources.items()}
