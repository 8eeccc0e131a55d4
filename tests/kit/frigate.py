"""A picture with one patch, and what Frigate must find in it."""

import numpy as np

from kit import yolo

IMAGE, LABEL, CENTRE = yolo.patches(5)
FEED = {"image": (np.asarray(IMAGE, np.float32) / 255).transpose(2, 0, 1)[None]}
LEVELS = [[1, count, side, side] for side in (8, 4, 2) for count in (64, 3)]


def assert_found(table):
    """In Frigate's yolo-generic: centre and size in pixels, then classes, along the shorter axis."""
    rows = table[0].T if table.shape[1] < table.shape[2] else table[0]
    (found,) = rows[rows[:, 4:].max(1) > 0.4]
    assert (len(found), found[4:].argmax()) == (7, LABEL)
    np.testing.assert_allclose(found[:4], [*CENTRE, 32, 32], atol=8)


TABLES = [[1, 84, 64], [1, 84, 3]]
SSD = [[1, 10, 4], [1, 10], [1, 10], [1]]
