"""How a history knows the data on which a timing's accuracy was scored."""

from dataclasses import replace

import pytest

from kit.history import entry, run
from toolchain.bench import history
from toolchain.bench.comparison import compare
from toolchain.bench.datasets import labels_sha256, samples_sha256
from toolchain.cli.main import main
from toolchain.records.dataset import DatasetIndex, Labels, Sample

CAT = Sample("cat", "cat.jpg", "1")
DOG = Sample("dog", "dog.jpg", "2")


def index(*samples):
    return DatasetIndex("images", list(samples))


def test_only_what_the_samples_hold_counts():
    known = samples_sha256(index(CAT, DOG))
    assert known == "8c86f3c9033a2a4662a53800df76ca6e3385424ca31911bb367bc19c681190a5"  # which histories have stored
    assert samples_sha256(index(replace(DOG, name="a", file="a.jpg", size=(4, 3), copy_of="1"), CAT)) == known
    others = [index(CAT), index(CAT, DOG, DOG), index(CAT, replace(DOG, crop=(0, 0, 2, 2)))]
    assert known not in map(samples_sha256, others)


def test_a_label_belongs_to_its_sample():
    known = labels_sha256(index(CAT, DOG), Labels([0, 1]))
    assert labels_sha256(index(DOG, CAT), Labels([1, 0])) == known
    assert labels_sha256(index(CAT, DOG), Labels([1, 0])) != known


def scored(digest, **more):
    timed = entry(images=digest)
    timed["accuracy"] |= more
    return timed


NOW = {"dataset_digest": "content"}


@pytest.mark.parametrize(
    ("old", "new", "same", "changed"),
    [
        (scored("a", **NOW), scored("a", **NOW), True, ()),
        (scored("a", **NOW), scored("b", **NOW), False, ("the dataset",)),
        (scored("a", **NOW, labels_sha256="x"), scored("a", **NOW, labels_sha256="y"), True, ("the labels",)),
        (scored("a"), scored("a"), True, ()),
        (scored("a"), scored("b"), None, ()),
        (scored("a", samples=12), scored("b", **NOW, samples=12), None, ()),
        (scored("a", samples=12), scored("b", **NOW, samples=13), False, ("the dataset",)),
    ],
)
def test_a_change_is_named_only_where_it_is_known(tmp_path, capsys, old, new, same, changed):
    (pair,) = compare(run(1, old), run(2, new))
    assert (pair.same_dataset, pair.changed) == (same, changed)
    file = tmp_path / "runs.jsonl"
    history.append(file, run(1, old))
    history.append(file, run(2, new))
    main(["history", "--file", str(file), "compare"])
    assert ("is unknown" in capsys.readouterr().out) == (same is None)


def test_an_option_that_a_release_has_added_is_no_change():
    old = run(1, entry(options={"format": "qdq"}))
    assert compare(old, run(2, entry(options={"format": "qdq", "precision": ["int8"]})))[0].changed == ()
    assert compare(old, run(2, entry(options={"format": "other"})))[0].changed == ("the options",)
