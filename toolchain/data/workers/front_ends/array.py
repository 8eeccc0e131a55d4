"""Feeds an input the arrays of a dataset as they are. For a model with state, each holds a sequence."""

from collections.abc import Sequence

from toolchain.board.arrays import Array, Tensors
from toolchain.board.fed_arrays import arranged, array_named, steps_in
from toolchain.data.requests import MakeSamples
from toolchain.data.workers.front_ends.base import Asked, Given, Reader
from toolchain.errors import BuildError, abbreviate
from toolchain.records.contract import Input, takes_recordings


def settle(asked: Asked) -> Input:
    return asked.spec


def describe(spec: Input) -> str:
    return f"{spec.name} {spec.source_shape}, fed as stored"


def reader(inputs: Sequence[Input], request: MakeSamples) -> Reader:
    (spec,) = inputs

    def read(given: Given) -> list[Tensors]:
        value = array_for(given, spec, request)
        if takes_recordings(request.inputs):
            steps = _steps_of(value, spec, given.title)
        else:
            steps = [in_its_shape(value, spec, given.title)]
        return [{spec.name: step.astype(spec.dtype)} for step in steps]

    return read


def array_for(given: Given, spec: Input, request: MakeSamples) -> Array:
    """Returns the file's array of the input's name, or its only one if the file feeds no other input."""
    tensors = given.arrays
    assert tensors is not None
    feeds_others = given.sample.row is None and sum(not each.state for each in request.inputs) > 1
    value = array_named(tensors, spec.name, is_alone=not feeds_others)
    if value is None:
        others = "" if "" in tensors else f", only {abbreviate(tensors)}"
        raise BuildError(
            f"{given.title} has no array named {spec.name!r}{others}.",
            "Use an .npz file with an array for each of the model's inputs, under its name.",
        )
    return value


def in_its_shape(value: Array, spec: Input, title: str) -> Array:
    """Returns the array in the imported graph's shape. Axes of length 1 may be missing or extra."""
    shaped = arranged(value, spec.shape, channels_last=spec.channels_last)
    if shaped is None and spec.picture:
        shaped = arranged(value, spec.shape, channels_last=True)
    if shaped is None:
        raise BuildError(
            f"{title}: a sample has shape {list(value.shape)}, but the input {spec.name!r} takes {spec.source_shape}.",
            "Save one sample in each row, in that shape.",
        )
    return shaped


def _steps_of(value: Array, spec: Input, title: str) -> list[Array]:
    steps = steps_in(value, spec.shape, channels_last=spec.channels_last)
    if steps is None:
        wanted = ", ".join(["steps", *(str(size) for size in spec.source_shape if size != 1)])
        raise BuildError(
            f"{title}: a recording has shape {list(value.shape)}, and the input {spec.name!r} takes "
            f"{spec.source_shape} in each step.",
            f"Save each recording in the shape [{wanted}].",
        )
    return steps
