"""Names and describes the inputs that stand for a source's variables, whatever its framework."""

from collections.abc import Iterable, Sequence
from itertools import count

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.errors import BuildError
from toolchain.records.source import Hints
from toolchain.records.state import State
from toolchain.sources.shapes import Shapes, plain
from toolchain.sources.workers.constants import with_constants
from toolchain.sources.workers.probe import probe_inputs

STREAM_STEPS = 8


def state_names(variables: Sequence[str], taken: Iterable[str]) -> list[str]:
    """Returns an input's name for each variable: its own, with a number if another tensor has that."""
    used = {plain(name) for name in taken}
    names = []
    for variable in variables:
        own = plain(variable) or "state"
        numbered = (f"{own}_{number}" for number in count(1))
        name = own if own not in used else next(each for each in numbered if each not in used)
        used.add(name)
        names.append(name)
    return names


def state_starting_at(name: str, first_value: Array) -> State:
    """Returns how the input `name` is carried. Its output is named after it."""
    values = first_value.astype(np.float64).ravel()
    if not np.isfinite(values).all():
        raise cannot_carry(f"its variable {name!r} starts with NaN or infinity")
    if (values == values[0]).all():
        values = values[:1]
    return State(output=f"{name}/next", initial=tuple(values.tolist()) if values.any() else None)


def state_of(name: str, shapes: Shapes, hints: Hints) -> State | None:
    """Returns how an input is carried, if it stands for a variable of the source or its table has a `from`."""
    if name in hints.states:
        return hints.states[name]
    output = shapes.output_for(name)
    return State(output=output) if output else None


def stream_inputs(first: Tensors, shapes: Shapes) -> list[Tensors]:
    """Returns the inputs of each step of a stream that starts with these."""
    specs = [(name, list(value.shape), value.dtype) for name, value in first.items()]
    later = [with_constants(probe_inputs(specs, seed), shapes) for seed in range(1, STREAM_STEPS)]
    return [first, *later]


def cannot_carry(how: str) -> BuildError:
    """Returns the refusal of a model whose state cannot be made an input and an output."""
    return BuildError(
        f"The model keeps state from one call to the next, in a way that edgekiln cannot carry: {how}.",
        "Export it in inference mode, with its state as an input and an output. Then name that output with `from`, "
        "under [models.NAME.feed.INPUT].",
    )
