"""Decodes and resizes a dataset once, for calibration, the reference and every target."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from toolchain.board.arrays import Array, Tensors
from toolchain.board.preprocess import to_pixels
from toolchain.data.requests import MakeSamples
from toolchain.data.workers.arrays import read_samples
from toolchain.data.workers.images import decode, title_of
from toolchain.data.workers.tensor_file import write_tensors
from toolchain.engine.worker import tracked
from toolchain.errors import BuildError, abbreviate
from toolchain.records.contract import Input, nhwc
from toolchain.records.dataset import DatasetIndex, Sample
from toolchain.records.files import SAMPLES
from toolchain.sources.shapes import plain

PIXEL_SLACK = 8  # how far outside 0 to 255 resampling may have taken a pixel


def make_samples(out: Path, request: MakeSamples) -> str:
    image, specs, listing = request.image, request.inputs, DatasetIndex.read(request.index)
    samples = listing.samples
    if listing.kind == "images":
        records = _from_images(image, samples, specs)
    else:
        wanted = {sample.name for sample in samples}
        records = (
            {spec.name: _from_array(tensors, spec, len(specs), title_of(file, image[file])) for spec in specs}
            for name, file, tensors in read_samples(image, request, bool(listing.rows))
            if name in wanted
        )
    progress = tracked(records, "preparing samples", len(samples))
    write_tensors(out / SAMPLES, [spec.name for spec in specs], len(samples), progress)
    return f"{len(samples):,} samples"


def _from_images(files: Mapping[str, Path], samples: list[Sample], specs: list[Input]) -> Iterator[Tensors]:
    name, whole = None, Image.Image()
    for sample in samples:
        if sample.file != name:
            name = sample.file
            whole = decode(files[name], title_of(name, files[name]), sample.bits or 16)
        image = np.asarray(whole.crop(sample.crop) if sample.crop else whole)
        yield {spec.name: to_pixels(image, spec.picture)[None] for spec in specs if spec.picture}


def _from_array(tensors: Tensors, spec: Input, input_count: int, title: str) -> Array:
    value = _array_for(tensors, spec, input_count, title)
    if spec.picture and value.dtype == np.uint8 and (image := _as_image(value)):
        return to_pixels(np.asarray(image), spec.picture)[None]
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
