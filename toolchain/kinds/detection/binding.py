"""Binds the description of a head to a model's outputs, from their names and shapes alone."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import permutations, product
from typing import NamedTuple

from toolchain.board.misfit import MisfitError
from toolchain.kinds.detection.board.head import (
    AngleCoding,
    BoxCoding,
    Head,
    KeypointCoding,
    Level,
    Place,
    Prototypes,
    ScoreRule,
)
from toolchain.kinds.detection.columns import Counts, divided, entries_for
from toolchain.kinds.detection.layouts import PYRAMIDS, STRIDES, Block, Grid, Shapes, blocks_on, lists_in, places_on
from toolchain.records.frozen import Frozen
from toolchain.records.heads import Description, Part

PROTOTYPE_STRIDES = (1, 2, 4, 8)
USUAL_ANCHOR_COUNTS = (1, 2, 3, 4)
MOST_BLOCKS = 8  # So many are tried in every order.
BOX_NAME = re.compile("box|loc|reg|dis", re.IGNORECASE)
SET_KEYPOINTS = "Set `classes` and `keypoints` in the model's `decode` table."
SET_ANCHORS = "Set `anchors` in the model's `decode` table."
# The fields of a Level that are not named as their part is.
LEVEL_FIELDS: dict[Part, str] = {"classes": "scores", "score": "scores"}
ANGLES = {
    "radians": AngleCoding(),
    "degrees": AngleCoding(scale=math.pi / 180),
    "ultralytics": AngleCoding(offset=-0.25, scale=math.pi),
}


class Wanted(Frozen, kw_only=True):
    """A model's outputs and input size, and what its task and its user say that they hold."""

    shapes: Shapes
    width: int
    height: int
    follows: Part | None = None  # what the task reads beside boxes
    classes: int | None = None
    keypoints: int | None = None


class ColumnsError(MisfitError):
    """The outputs have the description's grids, but not its parts. This says more than that no grid fits."""


class Assignment(NamedTuple):
    """One way in which the outputs hold the parts."""

    grids: Sequence[Grid]
    places: dict[Part, list[Place]]  # for each grid
    outputs: set[str]


def bound_forms(descriptions: Sequence[Description], wanted: Wanted) -> list[tuple[Description, Head]]:
    """Gives each way in which any of a family's forms fits the outputs, in order, or raises a MisfitError.

    A head that reads only some of the outputs that another head reads is left out.
    """
    if not descriptions:
        raise MisfitError("nothing describes them", "Describe them in the model's `decode.head` table.")
    misfits = []
    bound = []
    for description in descriptions:
        try:
            bound += [(description, head) for head in bindings(description, wanted)]
        except MisfitError as error:
            misfits.append(error)
    if not bound:
        about_columns = [each for each in misfits if isinstance(each, ColumnsError)]
        raise (about_columns or misfits)[0]
    all_read = [head.outputs for _, head in bound]
    return [form for form, read in zip(bound, all_read, strict=True) if not any(read < more for more in all_read)]


def bindings(description: Description, wanted: Wanted) -> list[Head]:
    """Gives each way in which the description fits the outputs, the likeliest first, or raises a MisfitError.

    What the description leaves to the outputs' values is bound as probabilities and as pixels.
    """
    prototypes = _prototypes(wanted) if wanted.follows == "mask_weights" else None
    if prototypes:
        other_shapes = {name: shape for name, shape in wanted.shapes.items() if name != prototypes.output}
        wanted = replace(wanted, shapes=other_shapes)
    counts = Counts(
        classes=wanted.classes or description.classes,
        keypoints=wanted.keypoints,
        mask_weights=prototypes.channels if prototypes else None,
    )
    options = list(_grids_with_blocks(description, wanted))
    found: list[Assignment] = []
    for grids, blocks in options:
        found += _assignments(description, wanted, counts=counts, grids=grids, blocks=blocks)
    if not found:
        raise _misfit(description, wanted, options)
    found.sort(key=lambda each: (-len(each.outputs), not _has_a_box_name(each)))
    return list(dict.fromkeys(_head(description, wanted, each, prototypes) for each in found))


def _grids_with_blocks(description: Description, wanted: Wanted) -> Iterator[tuple[Sequence[Grid], list[Block]]]:
    """Yields each set of grids on which the candidates may lie, with the blocks that the outputs hold on it."""
    if description.is_list:
        for rows, blocks in lists_in(wanted.shapes).items():
            yield [Grid.flat(rows)], blocks
        return
    pyramids = list(_pyramids(description, wanted))
    are_finished = description.box_origin == "image"
    if are_finished:
        # Finished boxes need no cells, so one table is read in one pass. Its longer side likelier counts them.
        totals = {sum(grid.candidates for grid in grids) for grids in pyramids}
        tables = [[Grid.flat(total)] for total in sorted(totals, reverse=True)]
        pyramids = tables + pyramids
    for grids in pyramids:
        blocks = blocks_on(grids, wanted.shapes, by_anchor=description.order == "anchor")
        are_tables = all(len(block.outputs) == 1 for block in blocks)
        repeats_a_flat_grid = are_finished and grids[0].stride and are_tables
        if blocks and not repeats_a_flat_grid:
            yield grids, blocks


def _pyramids(description: Description, wanted: Wanted) -> Iterator[list[Grid]]:
    """Yields the grids of each run of strides, and each number of anchors, that the description allows."""
    if description.anchor_counts:
        anchor_counts = [description.anchor_counts]
    elif description.box_origin == "image":
        anchor_counts = [(count,) for count in USUAL_ANCHOR_COUNTS]
    else:
        anchor_counts = [(1,)]
    pyramids = [description.strides] if description.strides else PYRAMIDS

    for strides, counts in product(pyramids, anchor_counts):
        if len(counts) == 1 and not description.anchors:
            counts *= len(strides)
        if len(counts) == len(strides):
            yield [
                Grid.over(wanted.width, wanted.height, stride=stride, anchors=count)
                for stride, count in zip(strides, counts, strict=True)
            ]


def _assignments(
    description: Description, wanted: Wanted, *, counts: Counts, grids: Sequence[Grid], blocks: list[Block]
) -> Iterator[Assignment]:
    """Yields each way to give a block to each of the description's outputs, starting with the model's own order."""
    entries = entries_for(description, wanted.follows)
    for chosen in permutations(blocks[:MOST_BLOCKS], len(entries)):
        outputs = {name for block in chosen for name in block.outputs}
        uses_an_output_twice = len(outputs) < sum(len(block.outputs) for block in chosen)
        if uses_an_output_twice:
            continue
        block_of = list(zip(entries, chosen, strict=True))
        places = _places(description, wanted, counts, block_of)
        if places is None:
            continue
        boxes = next(block for entry, block in block_of if "box" in entry)
        is_joined = len(boxes.outputs) == 1
        if description.joined not in (None, is_joined):
            continue
        if not _lacks_a_level(description, wanted, grids=grids, boxes=boxes, read=outputs):
            yield Assignment(grids=grids, places=places, outputs=outputs)


def _places(
    description: Description, wanted: Wanted, counts: Counts, block_of: Sequence[tuple[Sequence[Part], Block]]
) -> dict[Part, list[Place]] | None:
    """Gives the place of each part on each grid, or None if a block cannot hold the parts that it was given."""
    places: dict[Part, list[Place]] = {}
    for entry, block in block_of:
        spans = divided(entry, block.columns, description=description, counts=counts, follows=wanted.follows)
        if spans is None or not _has_its_names(description, entry, block):
            return None
        for part, span in spans.items():
            places[part] = block.sliced(span.start, len(span))
    return places


def _has_its_names(description: Description, entry: Sequence[Part], block: Block) -> bool:
    patterns = [pattern for part, pattern in (description.names or {}).items() if part in entry]
    return all(fnmatchcase(name, pattern) for name in block.outputs for pattern in patterns)


def _has_a_box_name(assignment: Assignment) -> bool:
    """Says whether the boxes come from outputs that are named so. It only breaks ties, since some names are wrong."""
    return all(BOX_NAME.search(place.output) for place in assignment.places["box"])


def _lacks_a_level(
    description: Description, wanted: Wanted, *, grids: Sequence[Grid], boxes: Block, read: set[str]
) -> bool:
    """Says whether an output that is not read holds boxes at another stride, whose objects would all be lost."""
    unread = {name: shape for name, shape in wanted.shapes.items() if name not in read}
    if description.is_list:
        shape = wanted.shapes[boxes.places[0].output]
        return any(len(each) == len(shape) and each[-1] == shape[-1] and each != shape for each in unread.values())
    if len(boxes.outputs) < len(grids) or not grids[0].stride:
        return False

    other_strides = set(STRIDES) - {grid.stride for grid in grids}
    anchor_counts = {grid.anchors for grid in grids}
    cell_counts = {grid.cells for grid in grids}
    for stride, anchors, name in product(other_strides, anchor_counts, unread):
        grid = Grid.over(wanted.width, wanted.height, stride, anchors)
        if grid.cells in cell_counts:
            continue
        for layout, place in places_on(grid, name, unread[name], by_anchor=description.order == "anchor"):
            if layout == boxes.layout and place.columns == boxes.columns:
                return True
    return False


def _prototypes(wanted: Wanted) -> Prototypes:
    """Finds the prototypes of masks, which are the map on the finest grid."""
    for stride in PROTOTYPE_STRIDES:
        grid = Grid.over(wanted.width, wanted.height, stride)
        for name, shape in wanted.shapes.items():
            for layout, place in places_on(grid, name, shape, by_anchor=False):
                if len(shape) == 4 and layout in ("channels first", "channels last"):
                    return Prototypes(
                        output=name,
                        channels=place.columns,
                        rows=grid.rows,
                        columns=grid.columns,
                        channels_last=layout == "channels last",
                    )
    raise MisfitError(f"none holds the prototypes of masks for a {wanted.width} x {wanted.height} input")


def _head(description: Description, wanted: Wanted, assignment: Assignment, prototypes: Prototypes | None) -> Head:
    sigmoid = "sigmoid" if description.logits else "none"
    is_yolo = description.box in ("yolov5", "yolov3")
    cell_offset = 0.0 if is_yolo else description.cell_offset
    suppression: str = description.suppression
    if wanted.follows == "angle" and suppression != "none":
        suppression = "rotated"
    return Head(
        levels=tuple(_level(description, wanted, assignment, number) for number in range(len(assignment.grids))),
        box=BoxCoding(
            coding=description.box,
            cell_offset=cell_offset,
            bins=assignment.places["box"][0].columns // 4,
            variances=(description.variances[0], description.variances[1]),
            activation=sigmoid if is_yolo else "none",
            y_first=description.y_first,
        ),
        score=ScoreRule(
            activation=description.activation if description.logits else "none",
            background=description.background,
            objectness_activation=sigmoid if "objectness" in assignment.places else "none",
            root=description.root,
        ),
        suppression=suppression,
        keypoints=_keypoints(description, wanted, assignment, cell_offset) if wanted.follows == "keypoints" else None,
        angle=ANGLES[description.angle] if wanted.follows == "angle" else None,
        prototypes=prototypes,
        is_list=description.is_list,
        count_output=_count_of(wanted, assignment) if description.is_list else None,
    )


def _level(description: Description, wanted: Wanted, assignment: Assignment, number: int) -> Level:
    grid = assignment.grids[number]
    stride = (float(grid.stride), float(grid.stride))
    if description.box_origin == "image":
        stride = (0.0, 0.0)
    elif description.fit_to_input:
        stride = (wanted.width / grid.columns, wanted.height / grid.rows)

    if description.box_unit == "anchor":
        assert description.anchors
        sizes = description.anchors[number]
        anchors = list(zip(sizes[::2], sizes[1::2], strict=True))
        if description.fit_to_input:
            anchors = [(min(across, wanted.width), min(down, wanted.height)) for across, down in anchors]
    else:
        units = {"stride": stride, "input": (wanted.width, wanted.height)}
        anchors = [units.get(description.box_unit or "pixels", (1.0, 1.0))] * grid.anchors

    places = {LEVEL_FIELDS.get(part, part): each[number] for part, each in assignment.places.items()}
    return Level(rows=grid.rows, columns=grid.columns, stride=stride, anchors=tuple(anchors), **places)


def _keypoints(description: Description, wanted: Wanted, assignment: Assignment, cell_offset: float) -> KeypointCoding:
    columns = assignment.places["keypoints"][0].columns
    values = description.keypoint_values or (2 if columns % 3 else 3)
    if wanted.keypoints:
        values = columns // wanted.keypoints
    scale = description.keypoint_scale
    if (description.keypoint_origin or description.box_origin) == "image":
        if description.keypoint_unit == "input":
            return KeypointCoding(coding="absolute", values=values, scale=(scale * wanted.width, scale * wanted.height))
        return KeypointCoding(coding="absolute", values=values, scale=(scale, scale))
    return KeypointCoding(
        coding="stride" if description.keypoint_unit == "stride" else "anchor",
        values=values,
        scale=(scale, scale),
        cell_offset=cell_offset if description.keypoint_offset is None else description.keypoint_offset,
        activation="sigmoid" if description.logits and values == 3 else "none",
    )


def _count_of(wanted: Wanted, assignment: Assignment) -> str | None:
    """Names the output with a single number that says how many finished boxes a list holds, if there is one."""
    if "class_id" not in assignment.places:
        return None
    unread = (name for name in wanted.shapes if name not in assignment.outputs)
    return next((name for name in unread if list(wanted.shapes[name]) in ([], [1], [1, 1])), None)


def _misfit(
    description: Description, wanted: Wanted, options: Sequence[tuple[Sequence[Grid], list[Block]]]
) -> MisfitError:
    """Explains why the description fits none of the `options`, which are the grids that the outputs could hold."""
    size = f"a {wanted.width} x {wanted.height} input"
    cures = [SET_ANCHORS] if description.box in ("yolov5", "yolov3") else []
    if not options:
        if description.is_list:
            return MisfitError("none is a list with a row for each box")
        strides = f"the strides {_listed(description.strides)}" if description.strides else "any usual strides"
        counts = description.anchor_counts or (1,)
        anchors = f", with {_listed(counts)} anchors in a cell" if max(counts) > 1 else ""
        return MisfitError(f"they do not fit the grids of {size} at {strides}{anchors}", *cures)

    grids, blocks = max(options, key=lambda each: len({name for block in each[1] for name in block.outputs}))
    where = f"for each of {grids[0].candidates} candidates"
    if grids[0].stride:
        where = f"at the strides {_listed([grid.stride for grid in grids])}"
    if not description.is_list:
        where += f" of {size}"
    entries = entries_for(description, wanted.follows)
    parts = " and ".join(f"[{', '.join(part for part in entry if part != 'rest')}]" for entry in entries)
    if wanted.follows == "keypoints":
        cures = [SET_KEYPOINTS]
    widths = _listed([block.columns for block in blocks])
    return ColumnsError(f"{where} they have {widths} values, which do not divide into {parts}", *cures)


def _listed(numbers: Sequence[int]) -> str:
    return ", ".join(map(str, numbers))
