"""What an imported model takes and gives. Every step reads the input contract from here."""

import math
from collections.abc import Iterable
from typing import Literal

from toolchain.records.codec import Record
from toolchain.records.sound import Sound
from toolchain.records.state import State
from toolchain.records.tokens import Tokens

Color = Literal["rgb", "bgr", "gray"]
Resize = Literal["stretch", "crop", "letterbox", "line", "tile"]
FrontEndName = Literal["picture", "sound", "state", "tokens", "array"]


class Picture(Record):
    """How an image becomes the uint8 pixels that every target is fed."""

    width: int
    height: int
    color: Color
    resize: Resize
    crop_fraction: float
    interpolation: str
    antialias: bool
    anchor: str
    pad: int
    bits: int | None = None  # of a 16-bit file, so many become 0 to 255. None: all of them
    overlap: int | None = None  # pixels that neighbours share, where a picture is cut into several runs

    @property
    def channels(self) -> int:
        return 1 if self.color == "gray" else 3


class Input(Record):
    """One input of the imported graph. With none of `picture`, `sound`, `state` and `tokens`, it is fed arrays."""

    name: str
    shape: list[int]  # in the imported graph, where images are always NCHW
    dtype: str
    channels_last: bool  # the source took NHWC
    picture: Picture | None = None
    scale: float = 1.0
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    sound: Sound | None = None
    state: State | None = None
    tokens: Tokens | None = None
    column: str | None = None  # of a dataset's rows, where models.toml names the one that feeds it
    from_host: bool | None = None  # it takes a spectrogram that the host computes of the contract's `fed_inputs`

    @property
    def front_end(self) -> FrontEndName:
        if self.picture:
            return "picture"
        if self.sound:
            return "sound"
        if self.state:
            return "state"
        return "tokens" if self.tokens else "array"

    @property
    def source_shape(self) -> list[int]:
        return nhwc(self.shape) if self.channels_last else self.shape


class Output(Record):
    name: str
    shape: list[int | None]
    dtype: str


class Range(Record):
    """The values that stand for black and for white: one of each, or one for each channel."""

    black: tuple[float, ...]
    white: tuple[float, ...]


class Levels(Record, kw_only=True):
    """What the float model's values tell of an output that is a picture."""

    range: Range | None = None  # None for that of the input
    are_logits: bool = False
    harmless_error: float | None = None  # in levels of 255, as a root mean square


class Contract(Record, file="contract.json"):
    inputs: list[Input]
    outputs: list[Output]
    classes: int | None = None  # of a YOLO whose table has further columns after them
    keypoints: int | None = None
    alphabet: str | None = None  # a symbol in each line
    decoder: str | None = None  # which fits the model, where models.toml names none
    levels: Levels | None = None
    fed_inputs: list[Input] | None = None  # the source's own, where the host makes a spectrogram of them for `inputs`

    @property
    def given_inputs(self) -> list[Input]:
        """The inputs that a sample's files feed, before any spectrogram on the host."""
        return self.fed_inputs or self.inputs

    @property
    def picture(self) -> Picture | None:
        """How the first image input is fed. Boxes and masks refer to it."""
        return next((each.picture for each in self.inputs if each.picture), None)

    @property
    def state_outputs(self) -> dict[str, str]:
        """The output that feeds each state input, by that input's name. Such an output is no answer."""
        return {each.name: each.state.output for each in self.inputs if each.state}

    @property
    def sound(self) -> Sound | None:
        """How the first input that takes sound is fed. Its windows give a recording's rows their times."""
        return next((each.sound for each in self.inputs if each.sound), None)

    @property
    def output_values(self) -> int:
        return sum(math.prod(size or 1 for size in each.shape) for each in self.outputs)


def takes_recordings(inputs: Iterable[Input]) -> bool:
    """Tells whether a sample of a model with these inputs is a recording: several rows, which are run in order."""
    return any(each.sound or each.state for each in inputs)


def nhwc(nchw: list[int]) -> list[int]:
    return [nchw[0], *nchw[2:], nchw[1]]
