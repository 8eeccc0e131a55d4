"""Closes the dimensions that a model leaves open, from the user's settings. Never guesses."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import field

from toolchain.errors import BuildError, suggest
from toolchain.records.codec import Record

Open = Sequence[int | None]


class Shapes(Record):
    size: tuple[int, int] | None = None  # height, width
    layout: str | None = None
    gray: bool = False
    given: dict[str, tuple[int, ...]] = field(default_factory=dict)
    tentative: bool = False  # `size` is only for a look at the model, and yields to a fixed one
    samples: dict[str, tuple[int, ...]] = field(default_factory=dict)  # for that look: of a sample's arrays, by name

    def layout_of(self, shape: Open) -> str | None:
        """None unless the shape can be an image's."""
        if len(shape) != 4:
            return None
        if self.layout:
            return self.layout
        for channels in (3, 1):
            if channels in (shape[1], shape[3]):
                return "nchw" if shape[1] == channels else "nhwc"
        return None

    def settled_layout(self, name: str, shape: Open) -> str | None:
        """As `layout_of`, but asks where the channels could be at either end."""
        if len(shape) == 4 and {shape[1], shape[3]} == {3} and not (self.layout or self.tentative):
            raise BuildError(
                f"The input {name!r} is {_text(shape)}, and the graph does not show which axis holds its channels.",
                'Set layout = "nchw" or "nhwc" under [models.NAME.input].',
            )
        return self.layout_of(shape)

    def check_names(self, inputs: Iterable[str]) -> None:
        known = [plain(name) for name in inputs]
        for name in self.given:
            if plain(name) not in known:
                raise BuildError(f"`shapes` in models.toml names {name!r}, which is no input. {suggest(name, known)}")

    def close(self, name: str, declared: Open | None, usual_layout: str = "nchw") -> list[int]:
        """`declared` is None where even the rank is unknown."""
        given = {plain(key): shape for key, shape in self.given.items()}.get(plain(name))
        if given:
            if not _fits(given, declared):
                raise BuildError(
                    f"`shapes` in models.toml gives {list(given)} for {name!r}, which is {_text(declared)}."
                )
            return list(given)
        if learnt := self.of_samples(name, declared):
            return learnt

        shape: list[int | None] = [None] * 4 if declared is None else list(declared)
        shape[:1] = [size or 1 for size in shape[:1]]
        layout = self.layout_of(shape) or (usual_layout if shape[1:] == [None] * 3 else None)
        if layout:
            channel, rows = (1, 2) if layout == "nchw" else (3, 1)
            shape[channel] = shape[channel] or (1 if self.gray else 3)
            for axis, wanted in zip((rows, rows + 1), self.size or (), strict=False):
                if shape[axis] not in (None, wanted) and not self.tentative:
                    raise BuildError(
                        f"`size` in models.toml does not fit the input {name!r}, which is fixed at {_text(declared)}.",
                        "Remove `size`, or export the model at that size.",
                    )
                shape[axis] = shape[axis] or wanted
        if None in shape and not self.tentative:
            cure = f'shapes = {{ "{name}" = [1, ...] }} under [models.NAME]'
            cure = "size = { width = ..., height = ... } under [models.NAME.input]" if layout else cure
            raise BuildError(
                f"The model leaves the size of its input {name!r} open: {_text(declared)}.", f"Set {cure}."
            )
        return [size or 1 for size in shape]

    def of_samples(self, name: str, declared: Open | None) -> list[int] | None:
        """Gives the shape in which the samples fill an input, if they can. They may lack a batch and a channel."""
        by_name = {plain(key): shape for key, shape in self.samples.items()}
        arrays = [shape for shape in by_name.values() if math.prod(shape) > 1]  # a single value is a label
        sample = by_name.get(plain(name), arrays[0] if len(arrays) == 1 else None)
        if sample is None:
            return None
        forms = ([*sample], [1, *sample], [1, 1, *sample], [1, *sample, 1])
        fitting = [form for form in forms if _fits(form, declared)]
        return next((form for form in fitting if form[:1] == [1]), next(iter(fitting), None))


def _fits(shape: Sequence[int], declared: Open | None) -> bool:
    if declared is None:
        return True
    return len(declared) == len(shape) and all(side in (None, size) for side, size in zip(declared, shape, strict=True))


def plain(tensor: str) -> str:
    """TensorFlow calls a node's first output either `x` or `x:0`."""
    return tensor.removesuffix(":0")


def _text(shape: Open | None) -> str:
    return "any shape" if shape is None else " x ".join(str(size or "?") for size in shape)
