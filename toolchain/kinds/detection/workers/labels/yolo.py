"""Boxes from YOLO text files, whose lines may also hold polygons or poses."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, pairwise

from toolchain.data.tables import lines_of
from toolchain.data.workers.labels.classes import whole_number
from toolchain.data.workers.labels.labelling import Found, Labelling, Size
from toolchain.errors import BuildError
from toolchain.kinds.detection.workers.labels.boxes import SLACK, Drawing, Drawn, Wanted, numbers_in
from toolchain.kinds.detection.workers.objects import Box, Shape

VISIBILITIES = {0.0, 1.0, 2.0}
MOST = 0.8
BOX_FORM = "Write the class, centre x, centre y, width and height, the last four from 0 to 1."
POSE_FORM = "Write the class, the box, and x, y and a visibility of 0, 1 or 2 for each keypoint. Places go from 0 to 1."


@dataclass(frozen=True)
class Row:
    label: int | None
    values: list[float]
    place: str  # the file and line
    text: str

    def refusal(self, problem: str, cure: str) -> BuildError:
        return BuildError(f"{self.place}: {self.text[:60]!r} {problem}.", cure)


def read_yolo(given: Labelling, files: Mapping[str, str], wanted: Wanted) -> Found:
    """`files` has the label file of each image that has one. As in YOLO, the others hold no object."""
    rows = {name: list(_rows(*given.text(files[name]))) if name in files else [] for name in given.sizes}
    step = _values_per_keypoint(list(chain(*rows.values())), wanted)
    by_name = bool(given.classes and given.own_names)

    def drawn(row: Row, size: Size) -> Drawn:
        box = _box(row, size, step)
        return Drawn(box._replace(label=given.by_its_name(box.label, row.place)) if by_name else box, row.place)

    drawings = {name: Drawing([drawn(row, given.sizes[name]) for row in each]) for name, each in rows.items()}
    return Found(drawings, by_name=by_name, backgrounds=[name for name in rows if name not in files])


def _rows(text: str, title: str) -> Iterator[Row]:
    for number, line in lines_of(text):
        cells = re.split(r"[\s;]+", line.strip())
        label, *values = [cell.strip(",") for cell in cells] if len(cells) > 1 else line.split(",")
        yield Row(whole_number(label), numbers_in(values), f"{title}, line {number}", line)


def _values_per_keypoint(rows: list[Row], wanted: Wanted) -> int:
    """2 or 3 if the longer lines are poses, and otherwise 0."""
    longer = [row.values for row in rows if len(row.values) > 5]
    if not longer:
        return 0
    if wanted == "poses":
        usual = Counter(map(len, longer)).most_common(1)[0][0]
        for row in rows:
            if row.values and len(row.values) != usual:
                raise row.refusal(
                    f"has {len(row.values) + 1} columns, where other poses have {usual + 1}",
                    'Give each object the same keypoints, or set task = "detection".',
                )
    elif not (_are_poses(longer) if wanted == "boxes" else all(map(_has_visibilities, longer))):
        return 0
    return 3 if 2 * sum(map(_is_in_threes, longer)) > len(longer) else 2


def _box(row: Row, size: Size, step: int) -> Box:
    """`step` is the number of values for each keypoint, or 0 without any."""
    if len(row.values) == 5 and row.label is not None:
        raise row.refusal(
            "has a sixth column, which may be a score, a track or an angle",
            "Remove it. For a rotated box, write the class and its four corners.",
        )
    values = row.values[:4] if step or _has_visibilities(row.values) else row.values
    is_polygon = len(values) >= 6 and len(values) % 2 == 0
    is_box = len(values) == 4 and min(values[2:]) >= 0
    if row.label is None or not (is_box or is_polygon) or not all(map(_is_near_image, values)):
        raise row.refusal("is not a YOLO box", BOX_FORM)
    box = Box.around(values) if is_polygon else _centred(values)
    shape = Shape()
    if is_polygon:
        shape["polygons"] = [[value * size[at % 2] for at, value in enumerate(values)]]
    elif step:
        shape["keypoints"] = list(_keypoints_in_pixels(row, size, step))
    across, down = size
    return Box(box.left * across, box.top * down, box.width * across, box.height * down, row.label, shape=shape)


def _keypoints_in_pixels(row: Row, size: Size, step: int) -> Iterator[float]:
    """x, y and whether it is labelled, for each."""
    if (len(row.values) - 4) % step:
        raise row.refusal("is not a YOLO pose", POSE_FORM)
    for at in range(4, len(row.values), step):
        x, y, *stated = row.values[at : at + step]
        visibility = stated[0] if stated else float(min(x, y) >= 0)
        if visibility not in VISIBILITIES or (visibility and not (_is_near_image(x) and _is_near_image(y))):
            raise row.refusal("is not a YOLO pose", POSE_FORM)
        yield from (x * size[0], y * size[1], visibility)


def _is_near_image(value: float) -> bool:
    return -0.5 <= value <= 1.5


def _centred(values: list[float]) -> Box:
    x, y, width, height = values[:4]
    return Box(x - width / 2, y - height / 2, width, height)


def _are_poses(rows: list[list[float]]) -> bool:
    """A pose is a box and a fixed number of keypoints. One line may also pass for a polygon, so all of them vote."""
    if len(set(map(len, rows))) != 1:
        return False
    if any(map(_has_visibilities, rows)):
        return True
    fitting = [values for values in rows if _has_its_points_in_its_box(values)]
    return len(fitting) > MOST * len(rows) and sum(map(_is_unlike_a_polygon, fitting)) > (1 - MOST) * len(rows)


def _has_visibilities(values: list[float]) -> bool:
    """A line with an even count proves it only by a 2, which no polygon holds."""
    return _is_in_threes(values) and (2 in values[6::3] or len(values) % 2 == 1)


def _is_in_threes(values: list[float]) -> bool:
    return len(values) > 4 and len(values) % 3 == 1 and set(values[6::3]) <= VISIBILITIES


def _keypoints(values: list[float]) -> list[tuple[float, float]]:
    """Without those at the origin, which were not seen."""
    step = 3 if _is_in_threes(values) else 2
    return [point for point in zip(values[4::step], values[5::step], strict=False) if max(point) > 0]


def _has_its_points_in_its_box(values: list[float]) -> bool:
    box = _centred(values)
    return _holds(Box(0, 0, 1, 1), box, SLACK) and all(_holds(box, Box(*at, 0, 0), SLACK) for at in _keypoints(values))


def _is_unlike_a_polygon(values: list[float]) -> bool:
    """A polygon's first corner is seldom amid the later ones, and its second is not far from the rest."""
    points = _keypoints(values)
    bearings = sorted(math.atan2(y - values[1], x - values[0]) for x, y in points) or [0.0]
    is_amid = max(later - earlier for earlier, later in pairwise([*bearings, bearings[0] + math.tau])) < math.pi
    rest = Box.around([*values[:2], *chain(*points)])
    return is_amid or not _holds(rest, Box(values[2], values[3], 0, 0), max(rest.width, rest.height))


def _holds(outer: Box, inner: Box, slack: float) -> bool:
    left = inner.left - outer.left
    top = inner.top - outer.top
    return min(left, top, outer.width - left - inner.width, outer.height - top - inner.height) >= -slack
