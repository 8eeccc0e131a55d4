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
MOST = 0.8  # This share of the lines must look like poses.
BOX_FORM = "Write the class, centre x, centre y, width and height, the last four from 0 to 1."
POSE_FORM = "Write the class, the box, and x, y and a visibility of 0, 1 or 2 for each keypoint. Places go from 0 to 1."


@dataclass(frozen=True, kw_only=True)
class Row:
    """One line of a label file."""

    label: int | None
    values: list[float]
    place: str  # the file and line
    text: str

    def refusal(self, problem: str, cure: str) -> BuildError:
        return BuildError(f"{self.place}: {self.text[:60]!r} {problem}.", cure)


def read_yolo(given: Labelling, files: Mapping[str, str], wanted: Wanted) -> Found:
    """Reads a `Drawing` for each image. `files` has their label files, and an image without one holds no object."""
    rows: dict[str, list[Row]] = {name: [] for name in given.sizes}
    for name in given.sizes:
        if name in files:
            text, title = given.text(files[name])
            rows[name] = list(_rows(text, title))
    step = _values_per_keypoint(list(chain.from_iterable(rows.values())), wanted)
    by_name = bool(given.classes and given.own_names)

    def drawn(row: Row, size: Size) -> Drawn:
        box = _box(row, size, step)
        if by_name:
            box = box._replace(label=given.by_its_name(box.label, row.place))
        return Drawn(box, row.place)

    drawings = {name: Drawing([drawn(row, given.sizes[name]) for row in each]) for name, each in rows.items()}
    return Found(drawings, by_name=by_name, backgrounds=[name for name in rows if name not in files])


def _rows(text: str, title: str) -> Iterator[Row]:
    for number, line in lines_of(text):
        cells = re.split(r"[\s;]+", line.strip())
        if len(cells) == 1:  # then commas part the values, and are no decimal marks
            cells = line.split(",")
        label, *values = [cell.strip(",") for cell in cells]
        yield Row(label=whole_number(label), values=numbers_in(values), place=f"{title}, line {number}", text=line)


def _values_per_keypoint(rows: list[Row], wanted: Wanted) -> int:
    """Gives 2 or 3 if the lines that are longer than a box are poses, and otherwise 0."""
    longer = [row.values for row in rows if len(row.values) > 5]
    if not longer:
        return 0
    if wanted == "poses":
        _check_equal_lengths(rows, longer)
    elif wanted == "boxes" and not _are_poses(longer):
        return 0
    if wanted == "outlines" and not all(map(_has_visibilities, longer)):
        return 0
    in_threes = [values for values in longer if _is_in_threes(values)]
    return 3 if len(in_threes) > len(longer) / 2 else 2


def _check_equal_lengths(rows: list[Row], poses: list[list[float]]) -> None:
    usual, _ = Counter(map(len, poses)).most_common(1)[0]
    for row in rows:
        if row.values and len(row.values) != usual:
            raise row.refusal(
                f"has {len(row.values) + 1} columns, where other poses have {usual + 1}",
                'Give each object the same keypoints, or set task = "detection".',
            )


def _box(row: Row, size: Size, step: int) -> Box:
    """Reads one line, in the image's pixels. `step` is the number of values for each keypoint, or 0 without any."""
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
    return Box(
        left=box.left * across,
        top=box.top * down,
        width=box.width * across,
        height=box.height * down,
        label=row.label,
        shape=shape,
    )


def _keypoints_in_pixels(row: Row, size: Size, step: int) -> Iterator[float]:
    """Yields the x, the y and the visibility of each keypoint."""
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
    return Box(left=x - width / 2, top=y - height / 2, width=width, height=height)


def _point(x: float, y: float) -> Box:
    return Box(left=x, top=y, width=0, height=0)


def _are_poses(rows: list[list[float]]) -> bool:
    """Tells poses from polygons. One line may pass for either, so all of them vote."""
    if len(set(map(len, rows))) != 1:
        return False
    if any(map(_has_visibilities, rows)):
        return True
    fitting = [values for values in rows if _has_its_points_in_its_box(values)]
    no_polygons = [values for values in fitting if _is_unlike_a_polygon(values)]
    return len(fitting) > MOST * len(rows) and len(no_polygons) > (1 - MOST) * len(rows)


def _has_visibilities(values: list[float]) -> bool:
    """Says whether each keypoint has a visibility. With an even count only a 2 proves it, which no polygon holds."""
    return _is_in_threes(values) and (2 in values[6::3] or len(values) % 2 == 1)


def _is_in_threes(values: list[float]) -> bool:
    """Says whether the values after the box could be x, y and a visibility for each keypoint."""
    return len(values) > 4 and len(values) % 3 == 1 and set(values[6::3]) <= VISIBILITIES


def _keypoints(values: list[float]) -> list[tuple[float, float]]:
    """Gives the x and y of each keypoint, without those at the origin, which were not seen."""
    step = 3 if _is_in_threes(values) else 2
    return [point for point in zip(values[4::step], values[5::step], strict=False) if max(point) > 0]


def _has_its_points_in_its_box(values: list[float]) -> bool:
    box = _centred(values)
    image = Box(left=0, top=0, width=1, height=1)
    return _holds(image, box, SLACK) and all(_holds(box, _point(x, y), SLACK) for x, y in _keypoints(values))


def _is_unlike_a_polygon(values: list[float]) -> bool:
    """Says whether the first pair lies amid the later ones, or the second far from them, as a centre and size do."""
    first_x, first_y, second_x, second_y = values[:4]
    points = _keypoints(values)
    bearings = sorted(math.atan2(y - first_y, x - first_x) for x, y in points) or [0.0]
    bearings.append(bearings[0] + math.tau)
    widest_gap = max(later - earlier for earlier, later in pairwise(bearings))
    if widest_gap < math.pi:
        return True
    rest = Box.around([first_x, first_y, *chain.from_iterable(points)])
    return not _holds(rest, _point(second_x, second_y), slack=max(rest.width, rest.height))


def _holds(outer: Box, inner: Box, slack: float) -> bool:
    left = inner.left - outer.left
    top = inner.top - outer.top
    right = outer.width - left - inner.width
    bottom = outer.height - top - inner.height
    return min(left, top, right, bottom) >= -slack
