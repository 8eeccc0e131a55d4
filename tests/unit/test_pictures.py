"""Copies and crops of one picture are one picture, and none both validates and calibrates."""

import random

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from toolchain.data import listing
from toolchain.data.pictures.requests import KeepApart
from toolchain.data.pictures.workers.division import _held_apart, keep_apart
from toolchain.data.requests import CheckImages
from toolchain.data.workers.inventory import check_images
from toolchain.errors import BuildError
from toolchain.records.dataset import DatasetIndex, Sample


def scene(seed, size=(320, 240)):
    """Stands for a photograph: it has detail at several scales."""
    noise = np.random.default_rng(seed)
    layers = (Image.fromarray(noise.integers(0, 256, (side, side, 3), np.uint8)) for side in (6, 20, 60))
    mean = np.mean([np.asarray(each.resize(size, Image.BICUBIC)) for each in layers], 0)
    return Image.fromarray((2 * mean - 128).clip(0, 255).astype(np.uint8))


def small(seed):
    return scene(seed, (24, 24))


@pytest.fixture
def divide(tmp_path, out):
    """Takes each use's images, and gives the samples that are left to each."""

    def run(crops=None, **sets):
        indexes = {}
        images = {}
        for use, pictures in sets.items():
            (folder := tmp_path / use).mkdir()
            for name, picture in pictures.items():
                picture.save(folder / name)
            files = listing.usable(listing.walk(folder), "", anything=False)
            check_images(folder, CheckImages(image=files, crops=crops))
            indexes[use] = folder / "index.json"
            images |= {f"{use}/{name}": path for name, path in files.items()}
        keep_apart(out, KeepApart(indexes=indexes, images=images, datasets={use: use for use in sets}))
        return {path.stem: DatasetIndex.read(path).samples for path in out.iterdir()}

    return run


def numbered(seeds):
    return {f"{seed}.png": small(seed) for seed in seeds}


def names(samples):
    return {each.name for each in samples}


def count_pictures(samples):
    return len({each.group for each in samples})


@pytest.mark.parametrize("seed", range(3))
def test_a_picture_that_was_saved_again_resized_mirrored_or_cropped_counts_once(divide, seed):
    picture = scene(seed)
    dice = random.Random(seed)
    corners = [(dice.randrange(120), dice.randrange(60)) for _ in range(3)]
    forms = {
        "a.png": picture,
        "b.png": picture,
        "c.jpg": picture,
        "d.png": picture.resize((160, 160), Image.LANCZOS),
        "e.png": ImageOps.mirror(picture),
        **{f"crop{at}.png": picture.crop((x, y, x + 200, y + 180)) for at, (x, y) in enumerate(corners)},
    }
    samples = divide(validation=forms | {"other.png": scene(seed + 100)})["validation"]
    assert (len(samples), count_pictures(samples)) == (9, 2)


def test_pictures_of_any_size_and_plain_ones_are_told_apart(divide):
    sizes = [(1, 1), (30_000, 1), (2, 700), (39, 39), (40, 300), (256, 257)]
    pictures = {f"{seed}.{ending}": scene(seed, size) for seed, size in enumerate(sizes) for ending in ("png", "bmp")}
    plain = {f"plain{level}.png": Image.new("L", (64, 64), level) for level in (10, 11, 12)}
    assert count_pictures(divide(validation=pictures | plain)["validation"]) == len(sizes) + len(plain)


def test_frames_in_which_something_has_moved_are_different_pictures(divide):
    frames = {}
    for step in range(5):
        frame = frames[f"{step}.png"] = scene(0)
        ImageDraw.Draw(frame).rectangle((40 + 30 * step, 100, 48 + 30 * step, 112), "white")
    assert count_pictures(divide(validation=frames)["validation"]) == 5


def test_one_sticker_on_plain_backgrounds_makes_different_pictures(divide):
    frames = {}
    for step in range(5):
        frame = frames[f"{step}.png"] = Image.new("RGB", (256, 256), "gray")
        frame.paste(scene(0, (80, 80)), (30 + 20 * step, 90))
    assert count_pictures(divide(validation=frames)["validation"]) == 5


def test_the_crops_of_a_dataset_count_once_and_stay_on_one_side(divide):
    parts = divide(calibration=numbered(range(3)), crops=4)
    assert (len(parts["calibration"]), len(parts["validation"]), count_pictures(parts["validation"])) == (8, 4, 1)
    assert names(parts["calibration"]).isdisjoint(names(parts["validation"]))


def test_copies_stay_on_one_side(divide):
    parts = divide(calibration=numbered(range(9)) | {f"{seed}.bmp": small(seed) for seed in range(9)})
    first, second = ({name.partition(".")[0] for name in names(each)} for each in parts.values())
    assert first.isdisjoint(second) and len(first | second) == 9


@pytest.mark.parametrize(("count", "apart"), [(9, 4), (18, 6), (40, 20), (64, 30), (120, 40)])
def test_a_third_is_held_apart_or_up_to_half_where_that_lets_a_gate_decide(divide, count, apart):
    parts = divide(calibration=numbered(range(count)))
    assert (len(parts["calibration"]), len(parts["validation"])) == (count - apart, apart)


@pytest.mark.parametrize(("count", "apart"), [(18, 6), (24, 16), (45, 30), (120, 40)])
def test_up_to_two_thirds_of_recordings_are_held_apart(count, apart):
    samples = [Sample(name=f"{n}.wav", file=f"{n}.wav", sha256=f"{n:064}", seconds=9.0) for n in range(count)]
    index = DatasetIndex(kind="sounds", samples=samples)
    assert len(_held_apart(index, [(each.group,) for each in samples], "speech")) == apart


def test_a_validation_picture_is_left_out_of_calibration_and_tuning(divide):
    copy = {"renamed.bmp": small(100)}
    parts = divide(
        calibration=numbered(range(4)) | copy, tuning=numbered([7]) | copy, validation=numbered(range(100, 105))
    )
    assert [len(parts[use]) for use in ("calibration", "tuning", "validation")] == [4, 1, 5]


def test_a_set_that_is_named_for_both_is_divided(divide):
    parts = divide(calibration=numbered(range(20)), validation=numbered(range(20)))
    assert (len(parts["calibration"]), len(parts["validation"])) == (10, 10)
    assert names(parts["calibration"]).isdisjoint(names(parts["validation"]))


def test_a_tuning_set_of_only_validation_pictures_is_refused(divide):
    with pytest.raises(BuildError, match="Every picture of the tuning set 'tuning' is also in the validation set"):
        divide(calibration=numbered(range(4)), tuning=numbered([100]), validation=numbered(range(100, 105)))
