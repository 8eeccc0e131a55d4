"""Tiles cover a picture of any size, and their joins leave no trace."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolchain.board import tiles
from toolchain.data.tiling import largest_for, runs_for
from toolchain.records.contract import Contract, Input, Output, Picture
from toolchain.records.dataset import Sample

SIDES = st.integers(1, 90)


def framing(width, height, overlap):
    return SimpleNamespace(width=width, height=height, overlap=overlap)


@settings(derandomize=True, max_examples=60)
@given(width=SIDES, height=SIDES, overlap=st.integers(0, 8), factor=st.integers(1, 3))
def test_joined_tiles_give_the_picture_again(width, height, overlap, factor):
    def enlarged(pixels):
        return pixels.repeat(factor, 0).repeat(factor, 1)

    picture = framing(24, 16, overlap)
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    pieces = tiles.cut(pixels, picture)
    assert {each.shape for each in pieces} == {(16, 24, 3)}
    assert not any(np.shares_memory(each, pixels) for each in pieces)
    whole = tiles.joined(list(map(enlarged, pieces)), width, height, picture)
    np.testing.assert_allclose(whole, enlarged(pixels), atol=1e-3)


@pytest.mark.parametrize("size", [(64, 64), (65, 200), (97, 129), (300, 171)])
def test_what_a_network_gets_wrong_at_a_tiles_edge_is_dropped(size):
    def network(pixels):
        return cv2.blur(np.float32(pixels), (17, 17), borderType=cv2.BORDER_CONSTANT)

    pixels = np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)
    picture = framing(64, 64, 32)
    whole = tiles.joined(list(map(network, tiles.cut(pixels, picture))), *size, picture)
    np.testing.assert_allclose(whole, network(pixels), atol=1e-3)


def test_tiles_that_differ_fade_into_each_other():
    pieces = [np.full((64, 64, 1), level, np.float32) for level in (0, 16)]
    row = tiles.joined(pieces, 96, 64, framing(64, 64, 32))[0, :, 0]
    assert (row[0], row[-1], np.diff(row).max()) == (0, 16, 1)


@pytest.mark.parametrize(("tile", "factor", "judged"), [(128, 1, 640), (128, 2, 640), (128, 4, 320), (256, 4, 480)])
def test_only_the_middle_of_a_large_picture_is_judged(tile, factor, judged):
    picture = Picture(tile, tile, "rgb", "tile", 1, "bicubic", False, "center", 0, overlap=32)
    spec = Input("x", [1, 3, tile, tile], "float32", False, picture)
    contract = Contract([spec], [Output("y", [1, 3, factor * tile, factor * tile], "float32")])
    sizes = [largest_for(use, contract) for use in ("calibration", "validation", None)]
    assert sizes == [(tile, tile), (judged, judged), None]
    photograph = Sample("a.png", "a.png", "", size=(4000, 100))
    assert runs_for([photograph], "validation", contract) == len(tiles.starts(judged, tile, 32))
