"""How much of each picture a tiled model is calibrated and judged on. A photograph may need hundreds of tiles."""

import math
from collections.abc import Sequence

from toolchain.records.contract import Contract
from toolchain.records.dataset import Sample

JUDGED_INPUT = 640  # pixels along each side
JUDGED_OUTPUT = 1280


def largest_for(use: str | None, contract: Contract) -> tuple[int, int] | None:
    """Gives the width and height of the middle that is kept. None where the picture stays whole."""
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


def runs_for(samples: Sequence[Sample], use: str | None, contract: Contract) -> int:
    """Estimates how often the network runs on these samples, for the room that its outputs need."""
    largest = largest_for(use, contract)
    picture = contract.picture
    if largest is None or picture is None:
        return len(samples)
    overlap = picture.overlap or 0
    tile = (picture.width, picture.height)

    def tiles(size: tuple[int, int]) -> int:
        sides = zip(map(min, size, largest), tile, strict=True)
        return math.prod(max(1, math.ceil((side - overlap) / (length - overlap))) for side, length in sides)

    return sum(tiles(each.size or tile) for each in samples)
