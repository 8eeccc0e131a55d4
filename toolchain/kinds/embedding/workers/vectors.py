"""Directions of embeddings, which lie one in each row."""

import numpy as np

from toolchain.board.arrays import Array


def unit(vectors: Array) -> Array:
    """Scales each vector to length 1."""
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12))


def centred_cosines(ours: Array, theirs: Array) -> Array:
    """Returns the cosine between each pair of embeddings, after the float model's mean is taken off both.

    What all embeddings share would keep the plain cosine near 1, even if all that tells them apart were lost.
    """
    centre = theirs.mean(0)
    return np.asarray((unit(ours - centre) * unit(theirs - centre)).sum(1))
