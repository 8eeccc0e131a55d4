"""What an imported model takes and gives. Every step reads the input contract from here."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self


@dataclass(frozen=True)
class Picture:
    """How an image becomes the uint8 pixels that every target is fed."""

    width: int
    height: int
    color: str
    resize: str
    crop_fraction: float
    interpolation: str
    antialias: bool
    anchor: str
    pad: int

    @property
    def channels(self) -> int:
        return 1 if self.color == "gray" else 3


@dataclass(frozen=True)
class Input:
    name: str
    shape: list[int]  # in the imported graph, where images are always NCHW
    dtype: str
    channels_last: bool  # the source took NHWC
    picture: Picture | None = None  # None: the values are fed as they are
    scale: float = 1.0
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        return replace(cls(**value), picture=Picture(**value["picture"]) if value.get("picture") else None)

    @property
    def source_shape(self) -> list[int]:
        return nhwc(self.shape) if self.channels_last else self.shape


@dataclass(frozen=True)
class Output:
    name: str
    shape: list[int | None]
    dtype: str


@dataclass(frozen=True)
class Contract:
    inputs: list[Input]
    outputs: list[Output]
    classes: int | None = None  # of a YOLO whose table has further columns after them

    @classmethod
    def read(cls, path: Path) -> Self:
        value = json.loads(path.read_bytes())
        inputs = [Input.from_json(each) for each in value["inputs"]]
        return cls(inputs, [Output(**each) for each in value["outputs"]], value.get("classes"))

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=2))

    @property
    def picture(self) -> Picture | None:
        """Of the first image input, which boxes and masks refer to."""
        return next((each.picture for each in self.inputs if each.picture), None)


def nhwc(nchw: list[int]) -> list[int]:
    return [nchw[0], *nchw[2:], nchw[1]]
