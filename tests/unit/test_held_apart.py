"""Which calibration samples the quantizer holds apart, where several come from one picture."""

import pytest
from PIL import Image

from toolchain.data.requests import MakeSamples
from toolchain.data.workers.feed import Feed
from toolchain.data.workers.samples import make_samples
from toolchain.quantize.workers.samples import split_samples
from toolchain.records.contract import Contract, Input, Picture
from toolchain.records.dataset import DatasetIndex, Sample
from toolchain.records.files import SAMPLES


def stored(folder, crops, *, width=16, overlap=None):
    """Stores so many crops of each picture, and gives their file and its contract."""
    Image.new("RGB", (width, 8)).save(folder / "crop.png")
    samples = [
        Sample(name=f"{picture}, {crop}", file="crop.png", sha256=f"{picture}.{crop}", copy_of=str(picture))
        for picture, count in enumerate(crops)
        for crop in range(count)
    ]
    DatasetIndex(kind="images", samples=samples).save(folder)
    picture = Picture(16, 8, "rgb", "line", 1.0, "bilinear", False, "center", 0, overlap=overlap)
    inputs = [Input("x", [1, 3, 8, 16], "float32", False, picture)]
    images = {"crop.png": folder / "crop.png"}
    make_samples(folder, MakeSamples(image=images, index=folder / DatasetIndex.FILE, inputs=inputs))
    return folder / SAMPLES, Contract(inputs, [])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("windows", "shape"), [(1, {}), (2, {"width": 24, "overlap": 8})])
def test_no_picture_is_both_fitted_and_held_apart(tmp_path, seed, windows, shape):
    crops = [1, 2, 3] * 8
    samples = split_samples(*stored(tmp_path, crops, **shape), seed)
    pictures = [picture for picture, count in enumerate(crops) for _ in range(count * windows)]
    assert samples.fitting.rows | samples.apart.rows == set(range(len(pictures)))
    assert {pictures[row] for row in samples.fitting.rows}.isdisjoint(pictures[row] for row in samples.apart.rows)
    assert len(pictures) // 5 <= len(samples.apart) <= len(pictures) // 4


@pytest.mark.parametrize("crops", [[1] * 40, [20, 20]])
def test_single_samples_are_chosen_among_whole_pictures_or_crops_of_very_few(tmp_path, crops):
    file, contract = stored(tmp_path, crops)
    _, singles = Feed(file, contract).split(10, seed=1)
    assert split_samples(file, contract, seed=1).apart.rows == singles.rows
