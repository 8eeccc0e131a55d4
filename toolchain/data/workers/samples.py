"""Decodes and resizes a dataset once, for calibration, the reference and every target."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from toolchain.board.arrays import Array, Tensors
from toolchain.board.frames import Frame, as_frame
from toolchain.board.pieces import cut
from toolchain.board.preprocess import to_pixels
from toolchain.data.requests import MakeSamples
from toolchain.data.tiling import Size, kept_part
from toolchain.data.workers.arrays import read_samples
from toolchain.data.workers.images import decode, title_of
from toolchain.data.workers.tensor_file import write_pieces, write_tensors
from toolchain.engine.worker import tracked
from toolchain.errors import BuildError, abbreviate
from toolchain.records.contract import Input, Picture, nhwc
from toolchain.records.dataset import DatasetIndex, Sample
from toolchain.records.files import SAMPLES
from toolchain.sources.shapes import plain

PIXEL_SLACK = 8  # how far outside 0 to 255 resampling may have taken a pixel


class Given(NamedTuple):
    """A sample as its dataset has it."""

    sample: Sample
    title: str
    values: dict[str, Frame | Array]  # for each input, a picture to resize or a ready-made array


def make_samples(out: Path, request: MakeSamples) -> str:
    specs = request.inputs
    index = DatasetIndex.read(request.index)
    count = len(index.samples)
    is_of_images = index.kind == "images"
    given = _from_images(request, index) if is_of_images else _from_arrays(request, index)
    progress = tracked(given, "preparing samples", count)
    numbers: dict[str, int] = {}
    pictures = [numbers.setdefault(each.picture, len(numbers)) for each in index.samples]

    if len(specs) == 1 and (picture := specs[0].picture) and picture.overlap is not None:
        samples = (_pieces(each, picture, request.largest) for each in progress)
        runs = write_pieces(out / SAMPLES, specs[0].name, samples, pictures=pictures)
        return f"{count:,} samples in {runs:,} pieces"
    records = ({spec.name: _whole(each.values[spec.name], spec) for spec in specs} for each in progress)
    write_tensors(out / SAMPLES, [spec.name for spec in specs], count, records, pictures=pictures)
    return f"{count:,} samples"


def _from_images(request: MakeSamples, index: DatasetIndex) -> Iterator[Given]:
    name = None
    whole = Image.Image()
    for sample in index.samples:
        title = title_of(sample.file, request.image[sample.file])
        if sample.file != name:
            name = sample.file
            whole = decode(request.image[name], title, sample.bits or 16)
        frame = as_frame(np.asarray(whole.crop(sample.crop) if sample.crop else whole))
        yield Given(sample=sample, title=title, values={spec.name: frame for spec in request.inputs})


def _from_arrays(request: MakeSamples, index: DatasetIndex) -> Iterator[Given]:
    wanted = {sample.name: sample for sample in index.samples}
    specs = request.inputs
    for name, file, tensors in read_samples(request.image, request, bool(index.rows)):
        if name in wanted:
            title = title_of(file, request.image[file])
            values = {spec.name: _from_array(tensors, spec, len(specs), title) for spec in specs}
            yield Given(sample=wanted[name], title=title, values=values)


def _whole(value: Frame | Array, spec: Input) -> Array:
    if not isinstance(value, Frame):
        return value
    assert spec.picture
    return to_pixels(value, spec.picture)[None]


def _pieces(given: Given, picture: Picture, largest: Size | None) -> tuple[Size, list[Array]]:
    """Gives a sample's width and height, and its pieces. A ready-made array is one piece."""
    (value,) = given.values.values()
    if not isinstance(value, Frame):
        return (picture.width, picture.height), [value[0]]
    if largest:
        left, top, right, bottom = kept_part(given.sample, whole=(value.width, value.height), largest=largest)
        value = value._replace(pixels=value.pixels[top:bottom, left:right])
    try:
        return (value.width, value.height), cut(value, picture)
    except ValueError as error:
        raise BuildError(f"{given.title}: {error}.", "Remove it from the dataset.") from None


def _from_array(tensors: Tensors, spec: Input, input_count: int, title: str) -> Frame | Array:
    value = _array_for(tensors, spec, input_count, title)
    if spec.picture and value.dtype == np.uint8 and (image := _as_image(value)):
        return as_frame(np.asarray(image))
    arranged = _arranged(value, spec)
    if arranged is None:
        raise BuildError(
            f"{title}: a sample has shape {list(value.shape)}, but the input {spec.name!r} takes {spec.source_shape}.",
            "Save one sample in each row, in that shape.",
        )
    if spec.picture is None:
        return arranged.astype(spec.dtype)
    # Floats are what the model receives. Boards take pixels, so undo the normalisation.
    pixels = (arranged.transpose(0, 2, 3, 1) * np.array(spec.std) + np.array(spec.mean)) / spec.scale
    squeezed = np.ptp(pixels) < 2 and np.abs(pixels - pixels.round()).max() > 0.05
    if pixels.min() < -PIXEL_SLACK or pixels.max() > 255 + PIXEL_SLACK or squeezed:
        raise BuildError(
            f"{title} holds values from {value.min():.3g} to {value.max():.3g}, which this model's `scale`, `mean` "
            "and `std` do not make from pixels.",
            "Save uint8 pixels, or floats exactly as the model receives them.",
        )
    rounded: Array = pixels.round().clip(0, 255).astype(np.uint8)
    return rounded


def _array_for(tensors: Tensors, spec: Input, input_count: int, title: str) -> Array:
    for name, value in tensors.items():
        if plain(name) == plain(spec.name):
            return value
    candidates = [value for value in tensors.values() if len(tensors) == 1 or value.size > 1]
    if input_count > 1 or len(candidates) != 1:
        raise BuildError(
            f"{title} has no array named {spec.name!r}"
            + (f", only {abbreviate(tensors)}." if "" not in tensors else "."),
            "Use an .npz file with an array for each of the model's inputs, under its name.",
        )
    return candidates[0]


def _arranged(value: Array, spec: Input) -> Array | None:
    """In the imported graph's shape. Axes of length 1 may be missing or extra."""

    def fits(shape: list[int]) -> bool:
        return [size for size in value.shape if size != 1] == [size for size in shape if size != 1]

    last = len(spec.shape) == 4 and (spec.channels_last or spec.picture) and fits(nhwc(spec.shape))
    if last and (spec.channels_last or not fits(spec.shape)):
        return value.reshape(nhwc(spec.shape)).transpose(0, 3, 1, 2)
    return value.reshape(spec.shape) if fits(spec.shape) else None


def _as_image(value: Array) -> Image.Image | None:
    pixels = value.squeeze()
    if pixels.ndim == 3 and pixels.shape[2] not in (3, 4) and pixels.shape[0] == 3:
        pixels = pixels.transpose(1, 2, 0)
    is_image = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (3, 4))
    return Image.fromarray(pixels).convert("RGB") if is_image else None
