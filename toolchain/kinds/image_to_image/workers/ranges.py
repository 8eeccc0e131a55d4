"""Finds which values of a model's output stand for black and white. Its own input's are the likeliest."""

from collections.abc import Sequence

import numpy as np

from toolchain.board.arrays import Array
from toolchain.kinds.image_to_image.board.decoders import WHITE
from toolchain.records.contract import Input, Range

UNIT = Range(black=(0.0,), white=(1.0,))
CENTRED = Range(black=(-1.0,), white=(1.0,))
BYTES = Range(black=(0.0,), white=(255.0,))
USUAL = (UNIT, CENTRED, BYTES)

OVERSHOOT = 0.15  # of a range, by which a picture may pass its ends
STRAYS = 1  # the percent of a picture's values at each end that may lie further out
FILLED = 0.55  # of a range. Values that fill only half of it may be those of a narrower one
FAINTEST = 1 / 64  # of a range. Values that fill less of it have only overshot a narrower one
SAME_LOOK = 16  # levels, by which the brightness and the contrast of a restored picture may differ from the input's


def range_of_input(spec: Input) -> Range:
    """Gives the values that black and white have in the model's input."""
    channels = list(zip(spec.mean, spec.std, strict=True))
    return Range(
        black=tuple((0 - mean) / std for mean, std in channels),
        white=tuple((WHITE * spec.scale - mean) / std for mean, std in channels),
    )


def range_of_picture(values: Array, as_input: Range, seen: Sequence[Array] = ()) -> Range | None:
    """Finds the range of an output, or gives None where it is the input's. `values` has a column for each channel."""
    low, high = np.nanpercentile(values, [STRAYS, 100 - STRAYS])
    fills_it = _holds(as_input, low=low, high=high) and high - low >= FILLED * _width(as_input)
    if fills_it or _looks_alike(values, as_input, seen):
        return None
    fitting = [each for each in (as_input, *USUAL) if _holds(each, low=low, high=high)]
    narrowest = min(fitting, key=lambda each: round(_width(each), 3), default=as_input)
    if 1 < high < FAINTEST * _width(narrowest):  # a model that brightens or sharpens, and does not clip
        narrowest = as_input if _width(as_input) < _width(narrowest) else _unit_or_centred(low)
    return None if narrowest is as_input else narrowest


def range_of_matte(values: Array) -> Range | None:
    """Finds the range of a matte, or gives None for logits, whose background lies well below -1.

    A matte with no last sigmoid may pass the ends of its range.
    """
    low = float(np.nanmin(values))
    high = float(np.nanmax(values))
    if high >= FILLED * WHITE and _holds(BYTES, low=low, high=high):
        return BYTES
    if low < -1 - OVERSHOOT * _width(CENTRED):
        return None
    return BYTES if high >= FAINTEST * WHITE else _unit_or_centred(low)


def _unit_or_centred(low: float) -> Range:
    """Gives the one whose black is nearer."""
    return CENTRED if low < -0.5 else UNIT


def _width(range_: Range) -> float:
    return max(range_.white) - min(range_.black)


def _holds(range_: Range, *, low: float, high: float) -> bool:
    slack = OVERSHOOT * _width(range_)
    return bool(min(range_.black) - slack <= low and high <= max(range_.white) + slack)


def _looks_alike(values: Array, range_: Range, seen: Sequence[Array]) -> bool:
    """Tells whether the values, read in this range, are as bright and as varied as the pixels that were fed."""
    if not seen:
        return False
    levels = WHITE * (values - range_.black) / np.subtract(range_.white, range_.black)
    pixels = np.concatenate(seen, axis=None)
    return bool(max(abs(levels.mean() - pixels.mean()), abs(levels.std() - pixels.std())) <= SAME_LOOK)
