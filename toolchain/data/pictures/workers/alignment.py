"""Proposes which images may be crops of one picture, and how they would lie on each other, by ORB keypoints."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import cv2
import numpy as np

from toolchain.board.arrays import Array

KEYPOINTS = 200  # of each image
MARGIN = 19  # pixels along the edges, in which no keypoint lies
DESCRIPTOR_BYTES = 32
BAND_BYTES = 4  # of a descriptor. Like descriptors are likely to be equal in one band, and others are not
FEWEST_SHARED = 3  # bands, for two images to be aligned
MOST_PARTNERS = 4  # with which one image is aligned
FEWEST_INLIERS = 12
INLIER_PIXELS = 2.5


class Keypoints(NamedTuple):
    places: Array  # rows of x and y
    descriptors: Array


NO_KEYPOINTS = Keypoints(places=np.empty((0, 2), np.float32), descriptors=np.empty((0, DESCRIPTOR_BYTES), np.uint8))


def keypoints_of(image: Array) -> Keypoints:
    """Returns an RGB image's keypoints, or none if it has too few to be aligned."""
    if min(image.shape[:2]) <= 2 * MARGIN:
        return NO_KEYPOINTS
    detector = cv2.ORB.create(nfeatures=KEYPOINTS, edgeThreshold=MARGIN)
    found, descriptors = detector.detectAndCompute(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), None)
    if len(found) < FEWEST_INLIERS:
        return NO_KEYPOINTS
    return Keypoints(places=np.array([each.pt for each in found], np.float32), descriptors=descriptors)


def pairs_that_share_keypoints(images: Mapping[int, Keypoints]) -> Iterator[tuple[int, int]]:
    """Yields the likeliest pairs, by locality-sensitive hashing. Comparing each image with each would be slow."""
    numbers = list(images)
    if not numbers:
        return
    owners = np.repeat(np.arange(len(numbers)), [len(each.places) for each in images.values()])
    descriptors = np.concatenate([each.descriptors for each in images.values()])
    votes = np.zeros((len(numbers), len(numbers)), np.int32)
    for band in descriptors.view(f"u{BAND_BYTES}").T:
        order = np.argsort(band, kind="stable")
        for distance in range(1, MOST_PARTNERS + 1):
            first = order[:-distance]
            second = order[distance:]
            equal = band[first] == band[second]
            np.add.at(votes, (owners[first[equal]], owners[second[equal]]), 1)
    votes += votes.T
    np.fill_diagonal(votes, 0)
    pairs = set()
    for at, row in enumerate(votes):
        for partner in np.argsort(-row, kind="stable")[:MOST_PARTNERS].tolist():
            if row[partner] >= FEWEST_SHARED:
                pairs.add((min(at, partner), max(at, partner)))
    for at, partner in sorted(pairs):
        yield numbers[at], numbers[partner]


def alignment(first: Keypoints, second: Keypoints) -> Array | None:
    """Returns the shift, turn and scale that take the first image's places to the second's, as a 2 x 3 matrix."""
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(first.descriptors, second.descriptors)
    if len(matches) < FEWEST_INLIERS:
        return None
    transform, inliers = cv2.estimateAffinePartial2D(
        first.places[[each.queryIdx for each in matches]],
        second.places[[each.trainIdx for each in matches]],
        ransacReprojThreshold=INLIER_PIXELS,
        maxIters=300,
    )
    return transform if transform is not None and inliers.sum() >= FEWEST_INLIERS else None
