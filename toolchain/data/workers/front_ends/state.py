"""Feeds an input one of the model's own outputs, from the run before."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from toolchain.data.requests import MakeSamples
from toolchain.data.workers.front_ends.base import Asked, Reader
from toolchain.errors import BuildError, abbreviate, suggest
from toolchain.records.contract import Input
from toolchain.records.state import State
from toolchain.sources.shapes import plain


def settle(asked: Asked) -> Input:
    assert asked.settings.state
    state = replace(asked.settings.state, output=_output_named(asked.settings.state.output, asked))
    _refuse_another_shape(state, asked)
    _refuse_unfit_initial(state, asked)
    if not asked.signature.final_shapes:
        raise BuildError(
            f"models.toml: every output of {asked.request.model} is its state, so it has no answer to judge.",
            "Add the tensor that you read to its `outputs`. If that is the state itself, export it a second time.",
        )
    return replace(asked.spec, state=state)


def describe(spec: Input) -> str:
    assert spec.state
    return f"{spec.name} carried from {spec.state.output}"


def reader(inputs: Sequence[Input], request: MakeSamples) -> Reader:
    raise AssertionError("no file feeds a state")


def _output_named(written: str, asked: Asked) -> str:
    outputs = list(asked.signature.shapes_with_state)
    for name in outputs:
        if plain(name) == plain(written):
            return name
    raise BuildError(
        f"models.toml: {asked.table} is fed from {written!r}, which is no output. {suggest(written, outputs)}",
        f"The outputs are {abbreviate(outputs)}. If you set `outputs`, the state must be among them.",
    )


def _refuse_another_shape(state: State, asked: Asked) -> None:
    """Refuses an output that does not fit its input. Axes of length 1 may be missing or extra."""
    given = asked.signature.shapes_with_state[state.output]
    taken = asked.source.shape
    if [size for size in given if size != 1] == [size for size in taken if size != 1]:
        return
    fitting = [name for name, shape in asked.signature.shapes_with_state.items() if shape == taken]
    cure = "A state must keep its shape, so a cache that grows cannot be carried."
    if fitting:
        cure = f"Outputs of that shape: {abbreviate(fitting)}."
    raise BuildError(
        f"models.toml: {asked.table} has the shape {taken}, and is fed from {state.output!r}, which has {given}.",
        cure,
    )


def _refuse_unfit_initial(state: State, asked: Asked) -> None:
    if state.initial is None:
        return
    places = math.prod(asked.source.shape)
    if len(state.initial) not in (1, places):
        raise BuildError(
            f"models.toml: `initial` of {asked.table} has {len(state.initial):,} numbers, "
            f"and the input has the shape {asked.source.shape}.",
            f"Give one number, or all {places:,}.",
        )
    wanted = np.array(state.initial)
    dtype = np.dtype(asked.source.dtype)
    if dtype.kind != "f" and not np.array_equal(wanted.astype(dtype), wanted):
        raise BuildError(f"models.toml: `initial` of {asked.table} has a number that its type, {dtype}, cannot hold.")
