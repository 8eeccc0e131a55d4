"""Which of the files that come with the samples `init` takes for labels."""

import pytest

from toolchain.starter.datasets import sets_for
from toolchain.starter.labels import are_plainly_labels, possible_labels, twin_folders

IMAGES = ["images/1.jpg", "images/2.jpg", "images/3.jpg"]


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        (["Labels/1.txt"], True),
        (["images/1.xml", "images/2.xml"], True),
        (["_annotations.coco.json"], True),
        (["images/1.txt"], False),
        (["labels.txt"], False),
        (["labels/classes.txt", "README.txt"], False),
        (["images/1.json", "images/2.json", "images/3.json"], False),
    ],
)
def test_names_show_which_files_are_meant_as_labels(others, expected):
    assert are_plainly_labels(IMAGES + others) == expected


def test_notes_and_a_lone_list_are_no_labels():
    assert possible_labels([*IMAGES, "README.txt", "LICENSE.txt", "truth.csv"]) == ["truth.csv"]
    assert possible_labels(["images.txt"]) == []


def test_folders_with_the_same_names_may_be_inputs_and_targets():
    assert twin_folders(["a/1.jpg", "b/1.png", "c/2.png"]) == ("a", "b")
    assert twin_folders(["a/1.jpg", "a/2.jpg", "b/1.png"]) is None


@pytest.mark.parametrize(("inputs", "targets"), [("small", "large"), ("LR", "HR"), ("defect", "normal")])
def test_paired_folders_are_targets_unless_the_model_rules_that_out(tmp_path, inputs, targets):
    for folder in (inputs, targets):
        (tmp_path / "data" / folder).mkdir(parents=True)
        (tmp_path / "data" / folder / "1.png").touch()
    paired = sets_for("data", None, tmp_path).tables["samples"]
    assert (paired.source, paired.labels) == (f"data/{inputs}", f"data/{targets}")
    classes = sets_for("data", None, tmp_path, may_be_pairs=False).tables["samples"]
    assert (classes.source, classes.labels) == ("data", "data")


@pytest.mark.parametrize(("name", "labels"), [("set.zip", "set.zip"), ("set.txt", "set.txt"), ("set.npz", None)])
def test_an_archive_or_a_list_may_bring_its_labels(tmp_path, name, labels):
    (tmp_path / name).touch()
    sets = sets_for(name, None, tmp_path)
    assert sets.tables["samples"].labels == labels and not sets.labels_are_meant
