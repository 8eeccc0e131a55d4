"""The likely ways to scale, order and resize a model's pixels, by name."""

from dataclasses import dataclass, replace

import numpy as np

from toolchain.board.arrays import Array
from toolchain.config.presets import PRESETS, RAW, SCALES
from toolchain.data.workers.picture_settings import PIXEL_TYPES
from toolchain.records.source import Preprocessing, Signature

KEYS = ("scale", "color", "resize")
ITS_OWN = "its own"  # the scale of a model that states one
WIDE = 2  # times its height, for an input to take a line of text
NEARLY_EQUAL = 0.03  # of the range from black to white, for two scales to be variants of one
UNSCALED = 100  # that range, for a scale that leaves pixels about as large as they are


@dataclass(frozen=True, kw_only=True)
class Feeding:
    """One way to preprocess an image."""

    preset: str  # which gives all that the other fields do not, such as a letterbox's padding
    scale: str  # the name of a preset
    color: str
    resize: str


class Feedings:
    """The ways to preprocess an image that one model leaves open."""

    def __init__(self, model: Signature) -> None:
        assert model.image
        _, channels, height, width = model.image.shape
        self._is_colour = channels == 3
        self._is_wide = width >= WIDE * height
        of_its_type = RAW if model.image.dtype in PIXEL_TYPES else Preprocessing()
        self.stated = of_its_type | (model.noted.preprocessing or Preprocessing()) | model.preprocessing

    def is_stated(self, key: str) -> bool:
        """Tells whether the model settles this key. One that says how to resize says all about its pixels' order."""
        if key == "scale":
            return self.stated.normalises
        if key == "color":
            return bool(self.stated.color or self.stated.resize) or not self._is_colour
        return bool(self.stated.resize)

    def usual(self, preset: str) -> Feeding:
        """Gives what the model says, over a preset."""
        settings = PRESETS[preset] | self.stated
        color = (self.stated if self.is_stated("color") else settings).color or "rgb"
        return Feeding(
            preset=preset,
            scale=self._scales(preset)[0],
            color=color if self._is_colour else "gray",
            resize=settings.resize or "stretch",
        )

    def choices(self, key: str, preset: str, *, may_crop: bool = False) -> list[str]:
        """Lists the values that a key may have, with the usual one first."""
        usual: str = getattr(self.usual(preset), key)
        if self.is_stated(key):
            return [usual]
        if key == "scale":
            return self._scales(preset)
        if key == "color":
            return list(dict.fromkeys([usual, "rgb", "bgr"]))
        resizings = [usual, "stretch", "letterbox"]
        if may_crop:
            resizings.append("crop")
        if self._is_wide:
            resizings.append("line")
        return list(dict.fromkeys(resizings))

    def likely(self, preset: str) -> list[Feeding]:
        """Lists each scale, and then the other colour order, which blinds few models. A wrong resizing blinds none."""
        usual = self.usual(preset)
        scaled = [replace(usual, scale=scale) for scale in self.choices("scale", preset)]
        return scaled + [replace(usual, color=color) for color in self.choices("color", preset)[1:]]

    def preprocessing(self, feeding: Feeding) -> Preprocessing:
        """Returns the whole `input` table that a feeding stands for."""
        settings = PRESETS[feeding.preset] | self.stated
        scaling = self.stated if feeding.scale == ITS_OWN else _in_order(PRESETS[feeding.scale], feeding.color)
        changes: dict[str, object] = {"scale": scaling.scale, "mean": scaling.mean, "std": scaling.std}
        changes |= {"color": feeding.color, "resize": feeding.resize}
        if feeding.resize != "letterbox":
            changes["anchor"] = None
        if feeding.resize not in ("letterbox", "line"):
            changes["pad"] = None
        return Preprocessing.from_json(settings.to_json() | changes)

    def _scales(self, preset: str) -> list[str]:
        """Lists a preset's own scale, and the common ones that are not much the same."""
        if self.stated.normalises:
            return [ITS_OWN]
        names = [name for name in (preset, *SCALES) if self._is_colour or not isinstance(PRESETS[name].mean, tuple)]
        own = PRESETS[names[0]]
        title = next((name for name in SCALES if _scaling(PRESETS[name]) == _scaling(own) and not own.color), names[0])
        return [title, *(name for name in names if not _are_variants(PRESETS[name], own))]


def is_unscaled(scale: str) -> bool:
    """Tells whether a scale keeps the pixels' own contrast, which is some hundred times that of the others."""
    return bool(np.ptp(_black_and_white(PRESETS[scale])) > UNSCALED)


def _in_order(scaling: Preprocessing, color: str) -> Preprocessing:
    """Turns the means and deviations round where red and blue are swapped, so that each stays with its colour."""
    if color == (scaling.color or "rgb"):
        return scaling
    mean = scaling.mean[::-1] if isinstance(scaling.mean, tuple) else scaling.mean
    std = scaling.std[::-1] if isinstance(scaling.std, tuple) else scaling.std
    return replace(scaling, mean=mean, std=std)


def _are_variants(one: Preprocessing, other: Preprocessing) -> bool:
    ours = _black_and_white(one)
    return bool(np.abs(ours - _black_and_white(other)).max() <= NEARLY_EQUAL * np.ptp(ours))


def _black_and_white(scaling: Preprocessing) -> Array:
    """Gives the values that a black and a white pixel become, as means over the channels."""
    scale, mean, std = (np.array(each, float) for each in _scaling(scaling))
    return np.array([np.mean((pixel * scale - mean) / std) for pixel in (0, 255)])


def _scaling(settings: Preprocessing) -> tuple[object, object, object]:
    return settings.scale, settings.mean, settings.std
