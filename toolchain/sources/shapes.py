"""Closes the dimensions that a model leaves open, from the user's settings and samples. It never guesses."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field, replace
from typing import Self, TypeVar

from toolchain.errors import BuildError, suggest
from toolchain.records.codec import Record
from toolchain.records.source import Constant, shape_of_constant
from toolchain.records.tokens import USUAL_LENGTH, Pool, role_of

T = TypeVar("T")
Open = Sequence[int | None]  # a shape, with None for each open dimension


class PictureShape(Record, kw_only=True):
    """What the table of one picture says of its input's shape."""

    size: tuple[int, int] | None = None  # height, width
    layout: str | None = None
    gray: bool = False


class Shapes(Record, kw_only=True):
    """What the user and the samples say of the shapes of a model's inputs."""

    size: tuple[int, int] | None = None  # height, width
    layout: str | None = None
    gray: bool = False
    given: dict[str, tuple[int, ...]] = field(default_factory=dict)
    tentative: bool = False  # `size` is only for a first look at the model, and yields to a fixed one
    samples: dict[str, tuple[int, ...]] = field(default_factory=dict)  # the shapes of a sample's arrays, by name
    tokens: int | None = None  # in one run, for a model that is given text
    tables: tuple[str, ...] = ()  # the inputs that have a table under `feed`. The rest are from those
    constants: dict[str, Constant] = field(default_factory=dict)
    windows: dict[str, int] = field(default_factory=dict)  # the values in an input of sound, or 0 if not stated
    states: dict[str, str] = field(default_factory=dict)  # the output that an input is fed from
    pictures: dict[str, PictureShape] = field(default_factory=dict)
    arrays: tuple[str, ...] = ()

    def for_input(self, name: str) -> Self:
        """Returns these settings as one input sees them. Its own table takes the place of [models.X.input]."""
        own = PictureShape() if self.is_array(name) else _look_up(self.pictures, name)
        if own is None:
            return self
        size = own.size or (self.size if self.tentative else None)
        return replace(self, size=size, layout=own.layout, gray=own.gray)

    def is_array(self, name: str) -> bool:
        """Says whether an input's table makes it an array, which is no picture whatever its shape."""
        return plain(name) in map(plain, self.arrays)

    def table_of(self, name: str) -> str:
        """Returns the table that has the keys of an input's pictures, for messages."""
        return f"[models.NAME.feed.{name}]" if self.has_table(name) else "[models.NAME.input]"

    def has_table(self, name: str) -> bool:
        return plain(name) in map(plain, self.tables)

    def constant_for(self, name: str) -> Constant | None:
        return _look_up(self.constants, name)

    def output_for(self, name: str) -> str | None:
        """Returns the output that feeds this input, if it is state."""
        return _look_up(self.states, name)

    def is_fed_as_it_is(self, name: str) -> bool:
        """Says whether an input is a constant, sound or state, which is no picture whatever its shape."""
        return any(_look_up(table, name) is not None for table in (self.constants, self.windows, self.states))

    def layout_of(self, shape: Open) -> str | None:
        """Returns "nchw" or "nhwc", or None if the shape cannot be an image's."""
        if len(shape) != 4:
            return None
        if self.layout:
            return self.layout
        for channels in (3, 1):
            if shape[1] == channels:
                return "nchw"
            if shape[3] == channels:
                return "nhwc"
        return None

    def settled_layout(self, name: str, shape: Open) -> str | None:
        """Returns what `layout_of` does, but asks the user where the channels could be at either end."""
        if self.is_array(name):
            return self.layout if len(shape) == 4 else None
        is_ambiguous = len(shape) == 4 and shape[1] == 3 and shape[3] == 3
        if is_ambiguous and not self.layout and not self.tentative:
            raise BuildError(
                f"The input {name!r} is {_text(shape)}, and the graph does not show which axis holds its channels.",
                f'Set layout = "nchw" or "nhwc" under {self.table_of(name)}.',
            )
        return self.layout_of(shape)

    def check_names(self, inputs: Iterable[str]) -> None:
        """Refuses a shape or a table that is given for no input of the model."""
        known = [plain(name) for name in inputs]
        for name in self.given:
            if plain(name) not in known:
                raise BuildError(f"`shapes` in models.toml names {name!r}, which is no input. {suggest(name, known)}")
        for name in (*self.constants, *self.windows, *self.pictures, *self.arrays):
            if plain(name) not in known:
                raise BuildError(f"`feed` in models.toml names {name!r}, which is no input. {suggest(name, known)}")

    def close(
        self, name: str, declared: Open | None, usual_layout: str = "nchw", *, shown_layout: str | None = None
    ) -> list[int]:
        """Returns an input's shape with no open dimension. `declared` is None where even the rank is unknown.

        `shown_layout` is the one that the graph shows, and `usual_layout` that of the model's framework.
        """
        if given := self._given_for(name, declared):
            return given
        if (value := self.constant_for(name)) is not None:
            return _closed_for_constant(name, value, declared)
        if window := _look_up(self.windows, name):
            return _closed_for_window(window, declared)
        if self.output_for(name):
            return _closed_for_state(name, declared)
        is_open_row = declared is not None and len(declared) == 2 and declared[1] is None
        if is_open_row and self.tokens:
            return [1, self.tokens]
        picture = _look_up(self.pictures, name)
        has_own_size = picture is not None and picture.size is not None
        if not has_own_size and (learnt := self.of_samples(name, declared)):
            return learnt
        if is_open_row and self.tentative and role_of(name):
            return [1, USUAL_LENGTH]

        shape: list[int | None] = [None] * 4 if declared is None else list(declared)
        if shape and not shape[0]:
            shape[0] = 1  # An open batch holds one sample.
        own = self.for_input(name)
        own = replace(own, layout=own.layout or shown_layout)
        layout = own.layout_of(shape)
        if not layout and shape[1:] == [None, None, None]:
            layout = usual_layout
        if self.is_array(name):
            layout = None
        if layout:
            shape = own._closed_as_image(name, shape, layout, declared)

        if None in shape and not self.tentative:
            if layout:
                cure = (
                    f"Set size = {{ width = ..., height = ... }} under {self.table_of(name)}. If it takes no picture, "
                    f'set shapes = {{ "{name}" = [1, ...] }} under [models.NAME].'
                )
            else:
                cure = (
                    f'Set shapes = {{ "{name}" = [1, ...] }} under [models.NAME]. If it takes sound, set `rate` and '
                    f"`window` under [models.NAME.feed.{name}] instead."
                )
            raise BuildError(f"The model leaves the size of its input {name!r} open: {_text(declared)}.", cure)
        return [size or 1 for size in shape]

    def of_samples(self, name: str, declared: Open | None) -> list[int] | None:
        """Returns the shape in which the samples fill an input, if they can. They may lack a batch and a channel."""
        by_name = {plain(key): shape for key, shape in self.samples.items()}
        arrays = [shape for shape in by_name.values() if math.prod(shape) > 1]  # A single value is a label.
        if plain(name) in by_name:
            sample = by_name[plain(name)]
        elif len(arrays) == 1:
            sample = arrays[0]
        else:
            return None
        forms = ([*sample], [1, *sample], [1, 1, *sample], [1, *sample, 1])
        fitting = [form for form in forms if _fits(form, declared)]
        with_batch_of_one = [form for form in fitting if form[:1] == [1]]
        return next(iter(with_batch_of_one or fitting), None)

    def _given_for(self, name: str, declared: Open | None) -> list[int]:
        given = list(_look_up(self.given, name) or ())
        if given and not _fits(given, declared):
            raise BuildError(f"`shapes` in models.toml gives {given} for {name!r}, which is {_text(declared)}.")
        return given

    def _closed_as_image(self, name: str, shape: Open, layout: str, declared: Open | None) -> list[int | None]:
        closed = list(shape)
        channel_axis = layout.index("c")
        if not closed[channel_axis]:
            closed[channel_axis] = 1 if self.gray else 3
        if self.size is None:
            return closed
        for letter, wanted in zip("hw", self.size, strict=True):
            axis = layout.index(letter)
            if closed[axis] is None:
                closed[axis] = wanted
            elif closed[axis] != wanted and not self.tentative:
                raise BuildError(
                    f"`size` in models.toml does not fit the input {name!r}, which is fixed at {_text(declared)}.",
                    "Remove `size`, or export the model at that size.",
                )
        return closed


class InputChoices(Record, file="input-choices.json", kw_only=True):
    """What a model's samples, and its tokenizer, settle before it is imported."""

    samples: dict[str, tuple[int, ...]] = field(default_factory=dict)  # these two are as in Shapes
    tokens: int | None = None
    pool: Pool | None = None


def plain(tensor: str) -> str:
    """Returns a tensor's name without `:0`. TensorFlow calls a node's first output either `x` or `x:0`."""
    return tensor.removesuffix(":0")


def _look_up(table: Mapping[str, T], name: str) -> T | None:
    return next((each for key, each in table.items() if plain(key) == plain(name)), None)


def _closed_for_constant(name: str, value: Constant, declared: Open | None) -> list[int]:
    """Returns the shape of an input with this `value`. A single value fills any, and a list may lack the batch."""
    shape = shape_of_constant(value)
    if declared is None:
        return shape
    if not shape:
        return [size or 1 for size in declared]
    with_batch = [1] * (len(declared) - len(shape)) + shape
    if not _fits(with_batch, declared):
        raise BuildError(
            f"models.toml gives the input {name!r} a `value` of the shape {_text(shape)}, but it is {_text(declared)}."
        )
    return with_batch


def _closed_for_window(window: int, declared: Open | None) -> list[int]:
    """Returns the shape of an input of sound. Its last open axis takes the window, and any other is 1."""
    if declared is None:
        return [1, window]
    shape = [size or 1 for size in declared]
    open_axes = [axis for axis, size in enumerate(declared) if not size]
    if open_axes:
        shape[open_axes[-1]] = max(1, window // math.prod(shape))
    return shape


def _closed_for_state(name: str, declared: Open | None) -> list[int]:
    """Returns the shape of a state. One open axis is its batch, wherever that is."""
    if declared is None or list(declared).count(None) > 1:
        raise BuildError(
            f"The model leaves the size of its state {name!r} open: {_text(declared)}.",
            f'Set shapes = {{ "{name}" = [...] }} under [models.NAME].',
        )
    return [size or 1 for size in declared]


def _fits(shape: Sequence[int], declared: Open | None) -> bool:
    if declared is None:
        return True
    if len(declared) != len(shape):
        return False
    return all(fixed in (None, size) for fixed, size in zip(declared, shape, strict=True))


def _text(shape: Open | None) -> str:
    if shape is None:
        return "any shape"
    return " x ".join(str(size or "?") for size in shape) or "a single value"
