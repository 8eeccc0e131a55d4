"""Feeds an input the arrays of a dataset as they are."""

from collections.abc import Sequence

from toolchain.board.arrays import Array, Tensors
from toolchain.data.requests import MakeSamples
from toolchain.data.workers.front_ends.base import Asked, Given, Reader
from toolchain.errors import BuildError, abbreviate
from toolchain.records.contract import Input, nhwc
from toolchain.sources.shapes import plain


def settle(asked: Asked) -> Input:
    return asked.spec


def describe(spec: Input) -> str:
    return f"{spec.name} {spec.source_shape}, fed as stored"


def reader(inputs: Sequence[Input], request: MakeSamples) -> Reader:
    (spec,) = inputs

    def read(given: Given) -> list[Tensors]:
        value = array_for(given, spec, request)
        return [{spec.name: arranged(value, spec, given.title).astype(spec.dtype)}]

    return read


def array_for(given: Given, spec: Input, request: MakeSamples) -> Array:
    """Returns the file's array of the input's name, or its only one if the file feeds no other input."""
    tensors = given.arrays
    assert tensors is not None
    for name, value in tensors.items():
        if plain(name) == plain(spec.name):
            return value
    candidates = list(tensors.values())
    if len(candidates) > 1:
        candidates = [value for value in candidates if value.size > 1]  # a single value is a label
    feeds_others = given.sample.row is None and sum(not each.state for each in request.inputs) > 1
    if feeds_others or len(candidates) != 1:
        others = "" if "" in tensors else f", only {abbreviate(tensors)}"
        raise BuildError(
            f"{given.title} has no array named {spec.name!r}{others}.",
            "Use an .npz file with an array for each of the model's inputs, under its name.",
        )
    return candidates[0]


def arranged(value: Array, spec: Input, title: str) -> Array:
    """Returns the array in the imported graph's shape. Axes of length 1 may be missing or extra."""
    if _has_channels_last(value, spec):
        return value.reshape(nhwc(spec.shape)).transpose(0, 3, 1, 2)
    if not _fits(value, spec.shape):
        raise BuildError(
            f"{title}: a sample has shape {list(value.shape)}, but the input {spec.name!r} takes {spec.source_shape}.",
            "Save one sample in each row, in that shape.",
        )
    return value.reshape(spec.shape)


def _has_channels_last(value: Array, spec: Input) -> bool:
    if len(spec.shape) != 4 or not _fits(value, nhwc(spec.shape)):
        return False
    return spec.channels_last or (spec.picture is not None and not _fits(value, spec.shape))


def _fits(value: Array, shape: list[int]) -> bool:
    return [size for size in value.shape if size != 1] == [size for size in shape if size != 1]
