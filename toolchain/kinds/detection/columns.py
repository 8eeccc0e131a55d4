"""Divides an output's columns among the parts of a head that it holds."""

from collections.abc import Sequence
from typing import NamedTuple

from toolchain.records.heads import Description, Part

FOLLOWING: tuple[Part, ...] = ("keypoints", "mask_weights", "angle")  # each is read by one task only
USUAL_BINS = (1, 8, 11, 16, 17)


class Counts(NamedTuple):
    """The numbers of a model's classes, keypoints and mask weights, where they are known."""

    classes: int | None
    keypoints: int | None
    mask_weights: int | None


def entries_for(description: Description, follows: Part | None) -> list[tuple[Part, ...]]:
    """Lists the outputs that a task needs, each by its parts.

    A part that the task reads and the description does not name takes the place of `rest`, or has its own output.
    """
    unread = set(FOLLOWING) - {follows}
    entries = [entry for entry in description.outputs if not unread.issuperset(entry)]
    if follows is None or any(follows in entry for entry in entries):
        return entries
    if any("rest" in entry for entry in entries):
        return [tuple(follows if part == "rest" else part for part in entry) for entry in entries]
    return [*entries, (follows,)]


def divided(
    entry: Sequence[Part], columns: int, *, description: Description, counts: Counts, follows: Part | None
) -> dict[Part, range] | None:
    """Gives the columns of each part that is read, or None if the parts cannot fill just so many."""
    widths = [_known_width(part, description, counts) for part in entry]
    if "keypoints" in entry and "classes" in entry and not counts.classes:
        widths[entry.index("classes")] = 1 + _background_columns(description)
    if "rest" in entry and widths.count(None) > 1:
        widths[entry.index("rest")] = 0
    if widths.count(None) > 1:
        return None
    spare = columns - sum(filter(None, widths))
    if spare < 0 or (spare and None not in widths):
        return None

    spans: dict[Part, range] = {}
    first = 0
    for part, known in zip(entry, widths, strict=True):
        width = spare if known is None else known
        is_read = part != "unused" and (part not in FOLLOWING or part == follows)
        if is_read and not _is_possible(part, width, description, counts):
            return None
        if is_read and width:
            spans[part] = range(first, first + width)
        first += width
    return spans


def _known_width(part: Part, description: Description, counts: Counts) -> int | None:
    if part == "box":
        if description.bins:
            return 4 * description.bins
        return None if description.box == "distances" else 4
    if part == "classes":
        return counts.classes + _background_columns(description) if counts.classes else None
    if part == "keypoints":
        if counts.keypoints and description.keypoint_values:
            return counts.keypoints * description.keypoint_values
        return None
    if part == "mask_weights":
        return counts.mask_weights
    return None if part == "rest" else 1


def _is_possible(part: Part, width: int, description: Description, counts: Counts) -> bool:
    if part == "box":
        return bool(description.bins) or width in [4 * bins for bins in USUAL_BINS]
    if part == "classes":
        return width > _background_columns(description)
    if part == "keypoints":
        values = [description.keypoint_values] if description.keypoint_values else [2, 3]
        if counts.keypoints:
            return any(width == each * counts.keypoints for each in values)
        return width > 0 and any(width % each == 0 for each in values)
    return True


def _background_columns(description: Description) -> int:
    return 0 if description.background == "none" else 1
