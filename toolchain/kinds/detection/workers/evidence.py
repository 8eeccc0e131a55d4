"""What a detector's boxes show without labels: how well it sees, and whether its decoder is the right one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from toolchain.board.arrays import Array
from toolchain.kinds.detection.board.suppression import areas, overlaps
from toolchain.kinds.detection.workers.boxes import CONFIDENT, SAME_OBJECT
from toolchain.kinds.detection.workers.covering import size_fault
from toolchain.kinds.workers.reader import OutputReader
from toolchain.kinds.workers.verdict import Verdict
from toolchain.kinds.workers.views import FARTHER, MIRRORED, NEARER, PLAIN, Views, Warp
from toolchain.records.heads import CUSTOM

MOST_FOLLOWED = 5  # boxes of one image, so that no crowd decides alone
MOST_PARTNERS = 20  # among very many boxes, one would be in the right place by chance
FAINT = 0.1  # the least score of a box that is found again
TOUCHING = 0.1  # the least overlap of a box that is found again, however badly
LOOSE = 0.65
SMALLEST_SHRUNK = 32  # pixels. A smaller object is lost from farther away
FEWEST_IMAGES = 3  # with objects, for a verdict
ENOUGH_IMAGES = 8
ENOUGH_SIGHTINGS = 60
PLAIN_JUNK = 0.4  # a median overlap
BEYOND_CHANCE = 0.2  # the overlap that a zoom must gain. A zoomed box overlaps its former self by 0.55 at most
RECURRING = 0.6  # the share of the boxes that must be found again
TIGHT = 0.78  # their median overlap, in the mirror and in the zoom alike. Right decoders reach 0.85 to 0.94


@dataclass(frozen=True, kw_only=True)
class Sighting:
    """An object, and the one that lies nearest to it in a warped image."""

    row: Array
    partner: Array | None
    warp: Warp
    overlap: float  # of the partner's box with the place where it should be
    by_chance: float  # the overlap that some box of the unwarped image has with that place

    @property
    def weight(self) -> float:
        """How much it counts. A faint box is often no object at all, whichever decoder reads it."""
        return float(self.row[4] ** 4)


class Likeness(Protocol):
    def __call__(self, sighting: Sighting, size: tuple[int, int]) -> float | None:
        """Says how alike an object and its partner are in what follows their class, from 0 to 1, if that shows."""


def same_boxes(reader: OutputReader, views: Views) -> Array:
    """Gives how surely each image's objects are found again in its mirror, and not in another image.

    A box that is not found again counts against it, since a model that is fed wrongly may see objects everywhere.
    """
    plain = [_confident(reader.decode(views.outputs(at))) for at in range(len(views))]
    found = np.zeros(len(views))
    for at, rows in enumerate(plain):
        if len(rows):
            mirrored = _warped(_partners(reader, views, at, MIRRORED), MIRRORED, reader.size)
            best = rows[:MOST_FOLLOWED]
            gains = _found_again(best, mirrored) - _found_again(best, plain[at - 1]).clip(min=0)
            found[at] = best[:, 4] ** 2 @ gains
    return found


def boxes_verdict(reader: OutputReader, views: Views) -> Verdict:
    """Judges a decoder of plain boxes."""
    return objects_verdict(reader, views)


def objects_verdict(
    reader: OutputReader, views: Views, *, parts: str = "", likeness: Likeness | None = None, least: float = 0
) -> Verdict:
    """Judges whether boxes follow a mirror and a zoom, and have their objects' size.

    Objects that have further `parts`, such as keypoints, must also reach a median `likeness` of `least` in those.
    """
    by_image: list[list[Sighting]] = [[] for _ in range(len(views))]
    sightings: list[Sighting] = []
    images_with_objects = 0
    for at in range(len(views)):
        by_image[at] = list(_sightings(reader, views, at))
        sightings += by_image[at]
        if by_image[at]:
            images_with_objects += 1
        if _are_enough(sightings, images=images_with_objects):
            break

    def alike(sighting: Sighting) -> float | None:
        return likeness(sighting, reader.size) if likeness and sighting.overlap >= SAME_OBJECT else None

    def agreement(sighting: Sighting) -> float:
        in_parts = alike(sighting)
        return sighting.overlap if in_parts is None else sighting.overlap * in_parts

    agreements = [np.array([agreement(each) for each in image]) for image in by_image]
    if not sightings:
        return Verdict(agreements=agreements, doubt="it finds nothing in your images")
    fault = _movement_fault(sightings) or _flood_fault(reader, views)
    likenesses = [(value, each.weight) for each in sightings if (value := alike(each)) is not None]
    if not fault and likenesses and _weighted_median(likenesses) < least:
        fault = f"its {parts} do not move with the image"
    if fault:
        return Verdict(agreements=agreements, doubt=fault, is_refuted=True)
    if images_with_objects < FEWEST_IMAGES:
        return Verdict(agreements=agreements, doubt=f"it finds something in only {images_with_objects} of your images")
    best = {at: image[0].row for at, image in enumerate(by_image) if image}
    fault = size_fault(reader, views, best)
    return Verdict(agreements=agreements, doubt=fault, is_refuted=bool(fault))


def _are_enough(sightings: list[Sighting], *, images: int) -> bool:
    """Tells whether more images would change nothing. Most heads that are tried give plain junk, which soon shows."""
    if images >= ENOUGH_IMAGES and len(sightings) >= ENOUGH_SIGHTINGS:
        return True
    is_crowded = images >= 2 and len(sightings) >= 1.5 * MOST_FOLLOWED * images
    return is_crowded and _weighted_median([(each.overlap, each.weight) for each in sightings]) < PLAIN_JUNK


def _movement_fault(sightings: list[Sighting]) -> str | None:
    """Says how the boxes fail to follow the image, if they do."""
    recurs = [each.overlap >= TOUCHING for each in sightings]
    if np.average(recurs, weights=[each.weight for each in sightings]) < RECURRING:
        return "its boxes do not move with the image"
    for words, warps in (("mirrored", [MIRRORED]), ("zoomed", [NEARER, FARTHER])):
        weighted = [(each.overlap, each.weight) for each in sightings if each.warp in warps]
        if weighted and (median := _weighted_median(weighted)) < TIGHT:
            return f"in a {words} image, its boxes overlap their places by only {median:.0%}"
    gains = [(each.overlap - each.by_chance, each.weight) for each in sightings if each.warp != MIRRORED]
    if gains and _weighted_median(gains) < BEYOND_CHANCE:
        return "it gives so many boxes that some lie in any place"
    return None


def _flood_fault(reader: OutputReader, views: Views) -> str | None:
    """Refutes a head of no family that is sure of boxes everywhere. Of the many that are tried, some move by luck."""
    if reader.decoder != CUSTOM:
        return None
    counts = [len(_confident(reader.decode(views.outputs(at)))) for at in range(min(len(views), ENOUGH_IMAGES))]
    return "it finds objects all over every image" if np.median(counts) > MOST_PARTNERS else None


def _weighted_median(pairs: list[tuple[float, float]]) -> float:
    """Gives the median of values that each have a weight."""
    values, weights = np.transpose(sorted(pairs))
    totals = weights.cumsum()
    return float(values[np.searchsorted(totals, totals[-1] / 2)])


def _sightings(reader: OutputReader, views: Views, at: int) -> Iterator[Sighting]:
    """Looks for an image's best objects in its mirror, and in the zoom that suits each."""
    unwarped = _partners(reader, views, at, PLAIN)
    rows = _confident(unwarped)[:MOST_FOLLOWED]
    enlarged = _warped(rows, NEARER, reader.size)
    stays_inside = (enlarged[:, :2] >= 0).all(1) & (enlarged[:, 2:4] <= reader.size).all(1)
    may_shrink = ~stays_inside & (areas(rows) >= SMALLEST_SHRUNK**2)
    for warp, followed in ((MIRRORED, rows), (NEARER, rows[stays_inside]), (FARTHER, rows[may_shrink])):
        if not len(followed):
            continue
        others = _partners(reader, views, at, warp)
        places = _warped(followed, warp, reader.size)
        by_chance = overlaps(places, unwarped).max(1)
        for row, overlap, chance in zip(followed, overlaps(places, others), by_chance, strict=True):
            partner = others[overlap.argmax()] if len(others) else None
            yield Sighting(row=row, partner=partner, warp=warp, overlap=float(overlap.max(initial=0)), by_chance=chance)


def _partners(reader: OutputReader, views: Views, at: int, warp: Warp) -> Array:
    return _confident(reader.decode(views.outputs(at, warp)), least=FAINT)[:MOST_PARTNERS]


def _confident(rows: Array, least: float = CONFIDENT) -> Array:
    """Keeps the rows that score so much, the best first."""
    kept = rows[rows[:, 4] >= least]
    return kept[np.argsort(-kept[:, 4], kind="stable")]


def _warped(rows: Array, warp: Warp, size: tuple[int, int]) -> Array:
    """Gives each row's box after a warp, with its score and class."""
    corners = warp.moved(rows[:, :4].reshape(-1, 2, 2), size)
    if warp.across < 0:
        corners[:, :, 0] = corners[:, ::-1, 0].copy()
    return np.hstack([corners.reshape(-1, 4), rows[:, 4:6]])


def _found_again(rows: Array, others: Array) -> Array:
    """Gives each box 1 if another of its class lies just on it, 0 for a loose fit, and down to -1 for none."""
    same_class = rows[:, 5:6] == others[:, 5]
    best_overlap = np.where(same_class, overlaps(rows, others), 0).max(1, initial=0)
    return np.asarray(((best_overlap - LOOSE) / (1 - LOOSE)).clip(min=-1))
