"""Finds the image files that show one picture: saved again, resized, mirrored or cropped.

Thumbnails and ORB keypoints only propose pairs. A pair counts if its pixels agree wherever the two overlap, so
frames of a fixed camera in which something has moved stay different pictures.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from toolchain.board.arrays import Array
from toolchain.data.listing import subset
from toolchain.data.pictures.workers.alignment import Keypoints, alignment, keypoints_of, pairs_that_share_keypoints
from toolchain.data.pictures.workers.pixels import show_the_same
from toolchain.data.workers.images import decode, opened
from toolchain.engine.worker import tracked

WORKING_SIDE = 256  # to which the longer side is reduced
THUMBNAIL_SIDE = 6
THUMBNAIL_SLACK = 4  # gray levels, on average, by which a copy's thumbnail may differ
NEAREST = 3  # thumbnails, whose pixels are then compared
MOST_SEARCHED = 500  # files of a set, among which crops are looked for


@dataclass(frozen=True, kw_only=True)
class ImageFile:
    sha256: str
    path: Path
    bits: int | None


def find_copies(sets: Mapping[str, Sequence[ImageFile]]) -> dict[str, str]:
    """Maps each file's SHA-256 to that of one file, which stands for all that show its picture."""
    files = list({each.sha256: each for listed in sets.values() for each in listed}.values())
    searched: set[str] = set()
    for listed in sets.values():
        searched.update(subset({each.sha256 for each in listed}, MOST_SEARCHED, "crops"))

    thumbnails = np.empty((len(files), THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3), np.float32)
    keypoints: dict[int, Keypoints] = {}
    for at, file in enumerate(tracked(files, "comparing pictures", len(files))):
        image = _reduced(file)
        thumbnails[at] = cv2.resize(image, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA)
        if file.sha256 in searched:
            keypoints[at] = keypoints_of(image)

    groups = _Groups(len(files))
    for first, second, is_mirrored in _like_thumbnails(thumbnails):
        if not groups.are_joined(first, second) and _is_copy(files[first], files[second], is_mirrored=is_mirrored):
            groups.join(first, second)
    for first, second in pairs_that_share_keypoints(keypoints):
        if groups.are_joined(first, second):
            continue
        transform = alignment(keypoints[first], keypoints[second])
        if transform is not None and show_the_same(_reduced(files[first]), _reduced(files[second]), transform):
            groups.join(first, second)
    return {file.sha256: files[groups.root(at)].sha256 for at, file in enumerate(files)}


class _Groups:
    """Disjoint sets of numbers, each named by its lowest."""

    def __init__(self, count: int) -> None:
        self._parents = list(range(count))

    def root(self, member: int) -> int:
        while self._parents[member] != member:
            self._parents[member] = self._parents[self._parents[member]]
            member = self._parents[member]
        return member

    def are_joined(self, first: int, second: int) -> bool:
        return self.root(first) == self.root(second)

    def join(self, first: int, second: int) -> None:
        lower, higher = sorted((self.root(first), self.root(second)))
        self._parents[higher] = lower


@lru_cache(64)
def _reduced(file: ImageFile) -> Array:
    """Returns the upright RGB pixels, at the working size or less."""
    size = (WORKING_SIDE, WORKING_SIDE)
    with opened(file.path, file.path.name) as source:
        if source.format == "JPEG":  # which decodes much faster at a fraction of its size
            scale = WORKING_SIDE / max(source.size)
            source.draft("RGB", (math.ceil(scale * source.width), math.ceil(scale * source.height)))
            image = ImageOps.exif_transpose(source).convert("RGB")
        else:
            image = decode(file.path, file.path.name, file.bits or 16)
    image.thumbnail(size, Image.Resampling.BILINEAR, reducing_gap=None)
    return np.asarray(image)


def _like_thumbnails(thumbnails: Array) -> Iterator[tuple[int, int, bool]]:
    """Yields each image with the few that look most like it, and whether that is as their mirror image."""
    brightness = thumbnails.mean((1, 2, 3))
    order = np.argsort(brightness, kind="stable")
    ends = np.searchsorted(brightness[order], brightness[order] + THUMBNAIL_SLACK / 2, "right")
    for position, first in enumerate(order.tolist()):
        others = order[position + 1 : ends[position]]
        for is_mirrored in (False, True):
            own = thumbnails[first, :, ::-1] if is_mirrored else thumbnails[first]
            distances = np.abs(thumbnails[others] - own).mean((1, 2, 3))
            for at in np.argsort(distances, kind="stable")[:NEAREST]:
                if distances[at] <= THUMBNAIL_SLACK:
                    yield first, int(others[at]), is_mirrored


def _is_copy(first: ImageFile, second: ImageFile, *, is_mirrored: bool) -> bool:
    one = _reduced(first)[:, ::-1] if is_mirrored else _reduced(first)
    other = _reduced(second)
    size = (min(one.shape[1], other.shape[1]), min(one.shape[0], other.shape[0]))
    one = cv2.resize(one, size, interpolation=cv2.INTER_AREA)
    other = cv2.resize(other, size, interpolation=cv2.INTER_AREA)
    return show_the_same(one, other)
