"""Which keypoints a drawing joins, for the usual skeletons."""

from __future__ import annotations

# By the number of keypoints, runs of them from joint to joint.
CHAINS = {
    17: (  # COCO's person
        (3, 1, 0, 2, 4),
        (9, 7, 5, 6, 8, 10),
        (15, 13, 11, 12, 14, 16),
        (5, 11),
        (6, 12),
    ),
    21: (  # a hand, from the wrist along each finger
        (0, 1, 2, 3, 4),
        (0, 5, 6, 7, 8),
        (0, 9, 10, 11, 12),
        (0, 13, 14, 15, 16),
        (0, 17, 18, 19, 20),
    ),
    33: (  # MediaPipe's person
        (7, 2, 0, 5, 8),
        (19, 15, 13, 11, 12, 14, 16, 20),
        (31, 27, 25, 23, 24, 26, 28, 32),
        (11, 23),
        (12, 24),
    ),
}


def limbs(keypoints: int) -> list[tuple[int, int]]:
    """Lists the pairs that are joined. There are none for a number of keypoints that has no usual skeleton."""
    return [pair for chain in CHAINS.get(keypoints, ()) for pair in zip(chain, chain[1:])]
