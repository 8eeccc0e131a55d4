"""How a long line of text is cut into windows, how their answers are joined, and in what order lines come."""

import random
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from toolchain.board.frames import as_frame
from toolchain.board.pieces import cut
from toolchain.board.preprocess import to_pixels
from toolchain.board.windows import window_starts
from toolchain.data.requests import MakeSamples
from toolchain.data.workers.picture_settings import with_windows
from toolchain.data.workers.pieces import by_sample
from toolchain.data.workers.samples import make_samples
from toolchain.data.workers.tensor_file import Cut, TensorFile
from toolchain.errors import BuildError
from toolchain.kinds.text_detection.board.answers import reading_order
from toolchain.kinds.text_recognition.board.joining import join_windows
from toolchain.records.contract import Input, Picture
from toolchain.records.dataset import DatasetIndex, Sample

LINE = Picture(
    width=320,
    height=48,
    color="bgr",
    resize="line",
    crop_fraction=1,
    interpolation="bilinear",
    antialias=False,
    anchor="center",
    pad=128,
    overlap=96,
)


def input_of(picture):
    return Input("x", [1, 3, picture.height, picture.width], "float32", False, picture)


def noise(width, height=48):
    return np.random.default_rng(width).integers(0, 256, (height, width, 3), np.uint8)


def test_windows_cover_a_line_and_overlap():
    dice = random.Random(0)
    for _ in range(500):
        picture = replace(LINE, width=dice.randint(100, 640), overlap=dice.randint(1, 75))
        length = dice.randint(2 * picture.width, 5000)
        starts = window_starts(length, 48, picture)
        assert starts[0] == 0
        assert 0 <= starts[-1] + picture.width - length < 8
        assert all(0 < move <= picture.width - picture.overlap and move % 8 == 0 for move in np.diff(starts))


@pytest.mark.parametrize(
    ("width", "picture"),
    [(100, LINE), (350, LINE), (640, replace(LINE, resize="stretch")), (2000, replace(LINE, overlap=None))],
)
def test_a_line_that_is_not_cut_is_resized_as_any_picture(width, picture):
    (whole,) = cut(noise(width), picture)
    assert np.array_equal(whole, to_pixels(noise(width), picture))


@pytest.mark.parametrize("antialias", [False, True])
def test_windows_are_the_lines_own_pixels_in_new_arrays(antialias):
    line = noise(768)
    windows = cut(as_frame(line, "bgr"), replace(LINE, antialias=antialias))
    assert np.array_equal(windows, [line[:, start : start + 320] for start in (0, 224, 448)])
    assert not any(np.shares_memory(each, line) for each in windows)


def test_a_sliver_is_refused_before_it_fills_the_memory():
    with pytest.raises(ValueError, match="30000 x 1 pixels needs 6,429 windows, and the limit is 500"):
        cut(noise(30000, 1), LINE)


@pytest.mark.parametrize("seed", range(50))
def test_each_symbol_is_read_once_though_windows_misread_their_edges_and_disagree_on_places(seed):
    dice = np.random.default_rng(seed)
    places = np.cumsum(dice.choice([24, 32, 40], 80)) + 4.0
    symbols = dice.integers(0, 3, 80)  # so few that many stand beside their like
    length = int(places[-1]) + 20
    starts = window_starts(length, 48, LINE)

    def read(start):
        seen = (places > start) & (places < start + 320)
        rows = np.column_stack([symbols[seen], np.ones(seen.sum()), places[seen] - start])
        rows[(rows[:, 2] < 12) & (start > 0), 0] = 9
        rows[(rows[:, 2] > 308) & (start < starts[-1]), 0] = 9
        rows[:, 2] += dice.choice([0, 8], len(rows))
        return rows

    assert join_windows(list(map(read, starts)), length, 48, LINE)[:, 0].tolist() == symbols.tolist()


def test_a_gap_where_windows_meet_loses_nothing():
    found = [np.array([[1, 0.9, 20.0]]), np.empty((0, 3)), np.array([[2, 0.8, 300.0]])]
    assert join_windows(found, 768, 48, LINE).tolist() == [[1, 0.9, 20], [2, 0.8, 748]]


def test_the_texts_of_a_users_decoder_are_joined_by_what_they_share():
    found = [np.asarray(each) for each in ("Total due: 1,2E", ": 1,284.50 EUR k", "EUR by 31 January")]
    assert join_windows(found, 768, 48, LINE) == "Total due: 1,284.50 EUR by 31 January"


@pytest.mark.parametrize(("chosen", "settled"), [(None, 96), (0, None), (200, 200)])
def test_a_recogniser_has_windows_unless_they_are_turned_off(chosen, settled):
    spec = with_windows(input_of(replace(LINE, overlap=chosen)), "input", reads_lines=True)
    assert spec.picture.overlap == settled


@pytest.mark.parametrize(("reads_lines", "message"), [(True, "Set it to 240 or less"), (False, "not cut into pieces")])
def test_an_overlap_that_cannot_work_is_refused(reads_lines, message):
    with pytest.raises(BuildError, match=message):
        with_windows(input_of(replace(LINE, overlap=320)), "input", reads_lines=reads_lines)


@pytest.mark.parametrize("kind", ["images", "pixel arrays"])
def test_calibration_and_validation_get_a_row_for_each_window(out, kind):
    lines = [noise(768), noise(60)]
    files = {}
    for number, line in enumerate(lines):
        path = out / (f"{number}.png" if kind == "images" else f"{number}.npy")
        if kind == "images":
            Image.fromarray(line).save(path)
        else:
            np.save(path, line)
        files[path.name] = path
    DatasetIndex(kind, [Sample(name, name, name) for name in files]).save(out)
    request = MakeSamples(image=files, index=out / DatasetIndex.FILE, inputs=[input_of(LINE)])

    assert make_samples(out, request) == "2 samples in 4 pieces"
    stored = TensorFile(out / "samples.bin")
    assert stored.cuts == [Cut(768, 48, 3), Cut(60, 48, 1)]
    for sample, line in zip(by_sample(stored, stored.cuts), lines, strict=True):
        assert np.array_equal(sample["x"], cut(line, LINE))


@pytest.mark.parametrize("degrees", [-20, -3, 0, 3, 20])
def test_lines_are_given_in_reading_order_on_a_page_that_is_askew(degrees):
    boxes = [(0, 0, 300, 20), (400, -3, 700, 17), (0, 30, 60, 50), (90, 28, 700, 52), (500, 60, 560, 80)]
    corners = np.array([[(a, b), (c, b), (c, d), (a, d)] for a, b, c, d in boxes]) @ [1, 1j]
    shuffled = [3, 1, 4, 0, 2]
    turned = corners[shuffled] * np.exp(1j * np.radians(degrees))
    assert [shuffled[at] for at in reading_order(np.stack([turned.real, turned.imag], -1))] == [0, 1, 2, 3, 4]
    assert reading_order(np.empty((0, 4, 2))) == []
