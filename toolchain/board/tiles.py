"""Cuts a picture into overlapping tiles at its own resolution, and joins what a model makes of them.

A network is least exact near its input's edges. So of two tiles that overlap, each is dropped in the quarter of the
overlap that lies at its own edge, and one fades into the other across the half between.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.placement import Framing


def starts(length: int, tile: int, overlap: int) -> list[int]:
    """Spreads the fewest tiles that overlap by so much evenly along one side, and gives where each starts."""
    if length <= tile:
        return [0]
    steps = math.ceil((length - tile) / (tile - overlap))
    return [step * (length - tile) // steps for step in range(steps + 1)]


def grid(width: int, height: int, picture: Framing) -> tuple[list[int], list[int]]:
    """Gives the top of each row of tiles, and the left of each column."""
    overlap = picture.overlap or 0
    return starts(height, picture.height, overlap), starts(width, picture.width, overlap)


def middle(pixels: Array, width: int, height: int) -> Array:
    """Gives a view of a picture's middle, of at most this size."""
    top = max(0, pixels.shape[0] - height) // 2
    left = max(0, pixels.shape[1] - width) // 2
    return pixels[top : top + height, left : left + width]


def cut(pixels: Array, picture: Framing) -> list[Array]:
    """Gives new arrays, row by row. A picture that is smaller than a tile is mirrored at its bottom and right."""
    height, width = pixels.shape[:2]
    lacking = ((0, max(0, picture.height - height)), (0, max(0, picture.width - width)), (0, 0))
    if np.any(lacking):
        pixels = np.pad(pixels, lacking, "symmetric")
    tops, lefts = grid(width, height, picture)
    return [pixels[top : top + picture.height, left : left + picture.width].copy() for top in tops for left in lefts]


def joined(tiles: Sequence[Array], width: int, height: int, picture: Framing) -> Array:
    """Blends the tiles of a picture of this size. Each is height x width x channels, and may have been enlarged."""
    tile_height, tile_width, channels = tiles[0].shape
    factor = tile_height // picture.height
    tops, lefts = grid(width, height, picture)
    tops = [factor * top for top in tops]
    lefts = [factor * left for left in lefts]
    column_weights = _weights(lefts, tile_width)

    whole = np.zeros((tops[-1] + tile_height, lefts[-1] + tile_width, channels), np.float32)
    remaining = iter(tiles)
    for top, down in zip(tops, _weights(tops, tile_height)):
        for left, across in zip(lefts, column_weights):
            weights = np.outer(down, across)[..., None]
            whole[top : top + tile_height, left : left + tile_width] += next(remaining) * weights
    return whole[: factor * height, : factor * width]


def _weights(firsts: Sequence[int], tile: int) -> list[Array]:
    """Gives each tile along one side a weight for each of its pixels. Those of a place add up to 1."""
    weights = [np.ones(tile, np.float32) for _ in firsts]
    for at in range(1, len(firsts)):
        shared = firsts[at - 1] + tile - firsts[at]
        if shared:
            fading_in = (2 * (np.arange(shared) + 0.5) / shared - 0.5).clip(0, 1)
            weights[at][:shared] *= fading_in
            weights[at - 1][-shared:] *= 1 - fading_in

    totals = np.zeros(firsts[-1] + tile, np.float32)  # three tiles may meet
    for first, each in zip(firsts, weights):
        totals[first : first + tile] += each
    return [each / totals[first : first + tile] for first, each in zip(firsts, weights)]
