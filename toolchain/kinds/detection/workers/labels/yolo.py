"""Boxes from YOLO text files, whose lines may also hold polygons or poses."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, pairwise

from toolchain.data.tables import lines_of
from toolchain.data.workers.labels.classes import whole_number
from toolchain.data.workers.labels.labelling import Found, Labelling, Size
from toolchain.engine.worker import warn
from toolchain.errors import BuildError, abbreviate
from toolchain.kinds.detection.workers.labels.boxes import numbers_in
from toolchain.kinds.detection.workers.objects import Box, Shape

VISIBILITIES = {0.0, 1.0, 2.0}
MOST = 0.8
SLACK = 0.02  # of the image, by which a box may pass its edge, and a keypoint its box


@dataclass(frozen=True)
class Row:
    label: int | None
    values: list[float]
    quote: str  # for a message


def read_yolo(given: Labelling, files: Mapping[str, str], *, poses: bool) -> Found:
    """`files` has the label file of each image that has one."""
    rows = {name: list(_rows(*given.text(files[name]))) if name in files else [] for name in given.sizes}
    if empty := [name for name in rows if name not in files]:
        warn(f"{given.title} has no file for {abbreviate(empty)}. As in YOLO, such images count as holding no object.")
    longer = [row.values for each in rows.values() for row in each if len(row.values) > 5]
    poses = (poses and len(set(map(len, longer))) == 1) or _are_poses(longer)
    step = 0 if not poses else 3 if all(map(_is_in_threes, longer)) else 2
    boxes = {name: [_box(row, given.sizes[name], step) for row in each] for name, each in rows.items()}
    if not (given.classes and given.own_names):
        return Found(boxes)
    renamed = {name: [box._replace(label=given.by_its_name(box.label)) for box in each] for name, each in boxes.items()}
    return Found(renamed, by_name=True)


def _rows(text: str, title: str) -> Iterator[Row]:
    for number, line in lines_of(text):
        cells = re.split(r"[\s;]+", line.strip())
        label, *values = [cell.strip(",") for cell in cells] if len(cells) > 1 else line.split(",")
        yield Row(whole_number(label), numbers_in(values), f"{title}, line {number}: {line[:60]!r}")


def _box(row: Row, size: Size, step: int) -> Box:
    """`step` is the number of values for each keypoint, or 0 without any."""
    values = row.values[:4] if step or _has_visibilities(row.values) else row.values
    is_polygon = len(values) >= 6 and len(values) % 2 == 0
    if row.label is None or not (len(values) in (4, 5) or is_polygon) or not all(-0.5 <= v <= 1.5 for v in values):
        raise BuildError(
            f"{row.quote} is not a YOLO box.",
            "Write the class, centre x, centre y, width and height, the last four from 0 to 1.",
        )
    box, (across, down), shape = Box.around(values) if is_polygon else _centred(values), size, Shape()
    if is_polygon:
        shape["polygons"] = [[value * size[at % 2] for at, value in enumerate(values)]]
    elif step:
        points = (row.values[at : at + step] for at in range(4, len(row.values) - step + 1, step))
        triples = ((x * across, y * down, seen[0] if seen else float(min(x, y) >= 0)) for x, y, *seen in points)
        shape["keypoints"] = list(chain(*triples))
    return Box(box.left * across, box.top * down, box.width * across, box.height * down, row.label, shape=shape)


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
    left, top = inner.left - outer.left, inner.top - outer.top
    return min(left, top, outer.width - left - inner.width, outer.height - top - inner.height) >= -slack
