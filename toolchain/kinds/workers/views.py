"""Images as they are, mirrored and zoomed, with the float model's outputs for each. They stand in for labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from toolchain.board.arrays import Array, Tensors


@dataclass(frozen=True, kw_only=True)
class Warp:
    """Scales an image about its top left corner, and then moves it by shares of its width and height."""

    across: float = 1.0  # negative for a mirror image
    down: float = 1.0
    right: float = 0.0
    lower: float = 0.0

    def moved(self, points: Array, size: tuple[int, int]) -> Array:
        """Gives the places that points go to. Their last axis holds x and y, and `size` is the width and height."""
        return np.asarray(points * (self.across, self.down) + np.multiply((self.right, self.lower), size))

    def applied(self, pixels: Array, fill: int) -> Array:
        """Warps an image of height x width x channels."""
        if self == PLAIN:
            return pixels
        height, width, _ = pixels.shape
        # OpenCV counts from the centre of the first pixel.
        right, lower = self.moved(np.array([0.5, 0.5]), (width, height)) - 0.5
        matrix = np.array([[self.across, 0, right], [0, self.down, lower]])
        warped = cv2.warpAffine(np.ascontiguousarray(pixels), matrix, (width, height), borderValue=(fill, fill, fill))
        return np.reshape(warped, pixels.shape)


PLAIN = Warp()
MIRRORED = Warp(across=-1, right=1)
# Their moves differ along x and y, so that neither passes for the other, and are no whole number of a grid's cells.
NEARER = Warp(across=1.35, down=1.35, right=-0.165, lower=-0.045)
FARTHER = Warp(across=0.7, down=0.7, right=0.235, lower=0.065)


@dataclass(frozen=True, kw_only=True)
class Views:
    """Some images under one way of feeding the model. Nothing is run before it is asked for."""

    rows: Sequence[int]
    pixels_of: Callable[[int], Array]
    outputs_of: Callable[[int, Warp], Tensors]
    whole_of: Callable[[int], Tensors]
    run: Callable[[Array], Tensors]  # on any pixels of the input's size

    def __len__(self) -> int:
        return len(self.rows)

    def pixels(self, at: int) -> Array:
        """Gives an image as it is fed: uint8, height x width x channels, in the model's colour order."""
        return self.pixels_of(self.rows[at])

    def outputs(self, at: int, warp: Warp = PLAIN) -> Tensors:
        """Gives the float model's outputs for an image after a warp."""
        return self.outputs_of(self.rows[at], warp)

    def whole(self, at: int) -> Tensors:
        """Gives the outputs as a build has them: those of all its pieces, for an image that is cut."""
        return self.whole_of(self.rows[at])
