"""Which part of each picture a tiled model is calibrated and judged on. A photograph may need hundreds of tiles."""

import math
import random
from collections.abc import Sequence

from toolchain.data.playback import windows_in
from toolchain.records.contract import Contract
from toolchain.records.dataset import Sample

JUDGED_INPUT = 640  # pixels along each side
JUDGED_OUTPUT = 1280
PAST_THE_EDGE = 0.25  # of the room to move, so that a sixth of the parts touch each edge

Size = tuple[int, int]  # width and height


def largest_for(use: str | None, contract: Contract) -> Size | None:
    """Returns the width and height of the part that is kept, or None where the picture stays whole."""
    picture = contract.picture
    if use is None or picture is None or picture.resize != "tile":
        return None
    if use == "calibration":  # or the samples that the quantizer holds apart would overlap the others
        return picture.width, picture.height

    factor = math.sqrt(contract.output_values / (picture.width * picture.height * picture.channels))
    side = min(JUDGED_INPUT, round(JUDGED_OUTPUT / factor))
    overlap = picture.overlap or 0
    # At least two tiles each way, so that the gate sees where they meet.
    return max(side, 2 * picture.width - overlap), max(side, 2 * picture.height - overlap)


def kept_part(sample: Sample, *, whole: Size, largest: Size) -> tuple[int, int, int, int]:
    """Returns the left, top, right and bottom of the part that is kept. Its place follows from the sample's content.

    A fixed camera has its sky or its shadows in one place. The middle alone would hide them from calibration, and
    from the gate too.
    """
    dice = random.Random(f"{sample.sha256}/{sample.crop}")

    def span(side: int, longest: int) -> tuple[int, int]:
        length = min(side, longest)
        share = dice.uniform(-PAST_THE_EDGE, 1 + PAST_THE_EDGE)
        start = round((side - length) * min(max(share, 0), 1))
        return start, start + length

    left, right = span(whole[0], largest[0])
    top, bottom = span(whole[1], largest[1])
    return left, top, right, bottom


def runs_for(samples: Sequence[Sample], use: str | None, contract: Contract) -> int:
    """Estimates how often the network runs on these samples, for the room that its outputs need."""
    if sound := contract.sound:
        return sum(windows_in(each, sound) for each in samples)
    largest = largest_for(use, contract)
    picture = contract.picture
    if largest is None or picture is None:
        return len(samples)
    overlap = picture.overlap or 0
    tile = (picture.width, picture.height)

    def tiles(size: Size) -> int:
        count = 1
        for whole, most, length in zip(size, largest, tile, strict=True):
            kept = min(whole, most)
            count *= max(1, math.ceil((kept - overlap) / (length - overlap)))
        return count

    return sum(tiles(each.size or tile) for each in samples)
