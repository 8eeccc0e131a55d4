"""How alike two pictures are. Both are height x width x channels, in levels from 0 to 255."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from toolchain.board.arrays import Array
from toolchain.kinds.image_to_image.board.decoders import WHITE
from toolchain.kinds.image_to_image.board.pictures import luma, resized, size_of

ROUNDING = 1 / 12  # the mean squared error that rounding to whole levels makes
STRAYS = 1  # the percent of depths at each end that do not set the scale
COARSE = 8  # pixels along each side of an outline's cell
FAINT = 0.25  # of another picture's contrast
# Of SSIM, as Wang, Bovik, Sheikh and Simoncelli define it:
WINDOW = 11
DEVIATION = 1.5
STEADY_MEANS = (0.01 * WHITE) ** 2
STEADY_VARIANCES = (0.03 * WHITE) ** 2


def squared_error(ours: Array, theirs: Array, known: Array | None = None) -> float:
    """Gives the mean squared error over all pixels, or over those that are `known`."""
    errors = np.square(ours - theirs)
    return float((errors if known is None else errors[known]).mean(dtype=np.float64))


def psnr(ours: Array, theirs: Array, known: Array | None = None) -> float:
    """Gives the peak signal-to-noise ratio. It is at most 58.9 dB, or one blank picture would outweigh all others."""
    return 10 * math.log10(WHITE**2 / np.maximum(squared_error(ours, theirs, known), ROUNDING))


def ssim(ours: Array, theirs: Array, known: Array | None = None) -> float:
    """Gives the structural similarity: a mean over the channels, and over the windows that lie inside the picture."""

    def local_mean(values: Array) -> Array:
        return cv2.GaussianBlur(values, (WINDOW, WINDOW), DEVIATION).reshape(values.shape)

    our_means = local_mean(ours)
    their_means = local_mean(theirs)
    products = our_means * their_means
    squares = our_means**2 + their_means**2
    covariances = local_mean(ours * theirs) - products
    variances = local_mean(ours**2 + theirs**2) - squares
    brightness = (2 * products + STEADY_MEANS) / (squares + STEADY_MEANS)
    structure = (2 * covariances + STEADY_VARIANCES) / (variances + STEADY_VARIANCES)

    similarity = brightness * structure
    if known is not None:
        return float(similarity[known].mean())
    margin = min(WINDOW // 2, (min(ours.shape[:2]) - 1) // 2)
    return float(similarity[margin : len(ours) - margin, margin : ours.shape[1] - margin].mean())


def as_levels(depths: Sequence[Array], *, like: Array) -> list[Array]:
    """Spreads the values of `like` over 0 to 255, and puts these maps on the same scale."""
    low, high = np.percentile(like, [STRAYS, 100 - STRAYS])
    gain = WHITE / (high - low) if high > low else 1.0
    return [((each - low) * gain).clip(0, WHITE).astype(np.float32) for each in depths]


def outline(levels: Array) -> Array:
    """Gives a picture's coarse brightness. A noise or a residual has the fine detail of its input, and none of this."""
    width, height = size_of(levels)
    return resized(luma(levels), (max(2, width // COARSE), max(2, height // COARSE)), "bilinear")


class Correlation:
    """The correlation of many pairs of maps, each about its own mean. A flat map adds nothing to it."""

    def __init__(self) -> None:
        self._sums = np.zeros(3)

    def add(self, ours: Array, theirs: Array) -> None:
        first = (ours - ours.mean()).ravel()
        second = (theirs - theirs.mean()).ravel()
        self._sums += np.array([first @ second, first @ first, second @ second]) / len(first)

    @property
    def value(self) -> float | None:
        """The correlation, or None where either side never varies."""
        both, first, second = self._sums
        return float(both / math.sqrt(first * second)) if min(first, second) > 1e-6 else None

    @property
    def likeness(self) -> float:
        """The correlation, or less where our side is only a faint trace of theirs."""
        _, first, second = self._sums
        if self.value is None:
            return 0.0
        return self.value * min(1.0, math.sqrt(first / second) / FAINT)


def likeness(ours: Array, theirs: Array) -> float:
    """Tells how well one picture shows the other's outline, from -1 to 1."""
    pair = Correlation()
    pair.add(outline(ours), outline(theirs))
    return pair.likeness


def correlation(ours: Array, theirs: Array) -> float:
    """Gives the correlation of two maps, or 0 if either is flat."""
    pair = Correlation()
    pair.add(ours, theirs)
    return pair.value or 0.0
