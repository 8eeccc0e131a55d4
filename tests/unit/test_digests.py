"""Large outputs are stored as digests, which must judge a variant as the whole outputs do."""

import numpy as np
import pytest

from kit import spoiling
from toolchain.data.workers.tensor_file import Section, TensorFile, write_tensors
from toolchain.errors import BuildError
from toolchain.kinds.workers.digest import Digest

FIGURES = ("reference", "value", "drop_interval", "details", "accuracy")


def spoiled(subject, fault):
    values = subject.y.copy()
    subject.spoilers[fault](values)
    return subject.outputs | {"y": values}


@pytest.mark.parametrize(
    "make", [spoiling.boxes, spoiling.poses, spoiling.rotated_boxes, spoiling.instances, spoiling.masks]
)
def test_scores_and_verdicts_do_not_depend_on_how_outputs_are_stored(tmp_path, make):
    subject = make()
    for outputs in (subject.outputs, spoiled(subject, next(iter(subject.spoilers)))):
        whole = spoiling.gate(tmp_path, subject, outputs)
        digested = spoiling.gate(tmp_path, subject, outputs, digests=True)
        assert len(TensorFile(tmp_path / "outputs.bin")) == 4
        assert [digested[key] for key in FIGURES] == [whole[key] for key in FIGURES]
    assert whole["accuracy"] == "lost"


@pytest.mark.parametrize("fault", spoiling.masks().spoilers)
def test_no_fault_of_a_segmenter_hides_between_the_sketched_pixels(tmp_path, fault):
    subject = spoiling.masks()
    assert spoiling.gate(tmp_path, subject, spoiled(subject, fault), digests=True)["accuracy"] == "lost"


@pytest.mark.parametrize(
    ("shape", "sketched"),
    [((1, 84, 8400), (1, 84, 16)), ((1, 21, 512, 512), (1, 21, 40, 40)), ((1, 256, 512, 3), (1, 37, 40, 3))],
)
def test_a_sketch_has_every_channel_and_any_nan(shape, sketched):
    values = np.zeros(shape, np.float32)
    values.flat[-2] = np.inf
    sketch = Digest.of({"y": values})["y"]
    assert sketch.shape == sketched and not np.isfinite(sketch).all()


def test_an_appendix_has_the_same_bytes_each_time(tmp_path):
    records = [{"y": np.full(3, row)} for row in range(5)]
    for name in "ab":
        write_tensors(tmp_path / name, ["y"], 2, records[:2], Section(["y"], 5, records))
    file = TensorFile(tmp_path / "a")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert ([each["y"][0] for each in file], [each["y"][0] for each in file.appendix()]) == ([0, 1], [0, 1, 2, 3, 4])


def test_what_cannot_fit_on_the_disk_is_refused_at_its_first_sample(tmp_path):
    with pytest.raises(BuildError, match=r"(?s)needs about 8,000,000,000 MB.*EDGEKILN_CACHE"):
        write_tensors(tmp_path / "outputs.bin", ["y"], 10**12, [{"y": np.zeros(1000)}])
