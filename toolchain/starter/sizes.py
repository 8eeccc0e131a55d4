"""The size at which a model is tried where it leaves that open, from the user's images and the model's task."""

import math
from statistics import median

from toolchain.kinds.base import Kind
from toolchain.records.dataset import DatasetIndex

Sides = tuple[int, int]  # height and width

GRID = 32  # the coarsest stride of most networks, of which their sides must be multiples
LARGEST_OWN_SIDE = 640  # images of one size that is larger are a camera's, and not made for the model
SMALLEST_SIDE = 128  # that is taken from the images for a task that finds places
LINE = (48, 320)  # as PaddleOCR reads text
LINE_ASPECT = 3


def size_of_images(samples: DatasetIndex) -> Sides | None:
    """Gives the size that the images suggest by themselves: their own if they share a small one, or that of a line."""
    sizes = [each.size for each in samples.samples if each.size]
    if not sizes:
        return None
    if median(width / height for width, height in sizes) >= LINE_ASPECT:
        return LINE
    width, height = sizes[0]
    is_made_for_a_model = width == height or width % GRID == height % GRID == 0
    if len(set(sizes)) == 1 and is_made_for_a_model and max(width, height) <= LARGEST_OWN_SIDE:
        return height, width
    return None


def size_for_task(kind: Kind, samples: DatasetIndex) -> Sides | None:
    """Gives the task's usual size, if it has one, or less for images that are smaller."""
    sides = [max(each.size) for each in samples.samples if each.size]
    if kind.open_size is None or not sides:
        return None
    usual_side = math.ceil(round(median(sides)) / GRID) * GRID
    side = min(kind.open_size, max(SMALLEST_SIDE, usual_side))
    return side, side
