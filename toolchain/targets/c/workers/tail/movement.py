"""The operators that only move values. Most of them give another view, and no C at all."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from toolchain.targets.c.workers.tail.node import Node, Translator
from toolchain.targets.c.workers.tail.program import Program, Shape, View


def picked(program: Program, data: View, axis: int, indices: View) -> View:
    """Takes values along an axis. In the other axes, `indices` broadcasts against the data."""
    expression = f"(&{{first}})[ek_position({{index}}, {data.shape[axis]}) * {data.step(axis)}]"
    return program.compute(expression, first=data.along(axis, 0, 1), index=indices)


def padded(program: Program, data: View, before: Sequence[int], shape: Shape, value: float) -> View:
    """Puts the data into a larger tensor, which has `value` all around it."""
    if shape == data.shape:
        return data
    result = program.filled(shape, value)
    window = tuple(slice(start, start + size) for start, size in zip(before, data.shape, strict=True))
    program.copy(data, into=result.moved(lambda places: places[window]))
    return result


def _reshape(node: Node) -> View:
    if node.proto.op_type in ("Reshape", "Squeeze", "Unsqueeze"):
        node.setting(1, "shape")
    return node.program.reshaped(node.input(0), node.shape)


def _transpose(node: Node) -> View:
    return node.input(0).moved(lambda places: places.transpose(node.attribute("perm")))


def _expand(node: Node) -> View:
    node.setting(1, "shape")
    return node.input(0).broadcast(node.shape)


def _tile(node: Node) -> View:
    data = node.input(0)
    repeats = node.setting(1, "repeats")
    interleaved = tuple(size for pair in zip(repeats, data.shape, strict=True) for size in pair)
    repeated = data.with_axes(*range(0, len(interleaved), 2)).broadcast(interleaved)
    return node.program.reshaped(repeated, node.shape)


def _slice(node: Node) -> View:
    starts = node.setting(1, "starts")
    ends = node.setting(2, "ends")
    axes = node.setting(3, "axes", range(len(starts)))
    steps = node.setting(4, "steps", [1] * len(starts))
    window = [slice(None)] * len(node.shape)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        window[axis] = slice(start, end, step)
    return node.input(0).moved(lambda places: places[tuple(window)])


def _split(node: Node) -> list[View]:
    node.setting(1, "split")
    axis = node.axis(default=0)
    return _parts(node.input(0), axis, [shape[axis] for shape in node.output_shapes])


def _concatenate(node: Node) -> View:
    axis = node.axis(default=0)
    parts = node.inputs()
    result = node.program.variable(node.shape)
    for part, room in zip(parts, _parts(result, axis, [each.shape[axis] for each in parts]), strict=True):
        node.program.copy(part, into=room)
    return result


def _parts(whole: View, axis: int, sizes: list[int]) -> list[View]:
    starts = accumulate(sizes, initial=0)
    return [whole.along(axis, start, size) for start, size in zip(starts, sizes, strict=False)]


def _pad(node: Node) -> View:
    node.require_usual(mode="constant")
    pads = node.setting(1, "pads")
    node.require(min(pads) >= 0 and not node.has(3), "crops, or names its axes")
    value = float(np.ravel(node.setting(2, "value", 0))[0])
    return padded(node.program, data=node.input(0), before=pads[: len(node.shape)], shape=node.shape, value=value)


def _depth_to_space(node: Node) -> View:
    data = node.input(0)
    side = node.attribute("blocksize")
    items, _, rows, columns = data.shape
    channels = node.shape[1]
    if node.attribute("mode", "DCR") == "DCR":
        blocks = node.program.reshaped(data, (items, side, side, channels, rows, columns))
        order = (0, 3, 4, 1, 5, 2)
    else:
        blocks = node.program.reshaped(data, (items, channels, side, side, rows, columns))
        order = (0, 1, 4, 2, 5, 3)
    return node.program.reshaped(blocks.moved(lambda places: places.transpose(order)), node.shape)


def _gather(node: Node) -> View:
    data = node.input(0)
    indices = node.input(1)
    axis = node.axis(default=0)
    in_a_row = [1] * len(data.shape)
    in_a_row[axis] = math.prod(indices.shape)
    taken = picked(node.program, data, axis, node.program.reshaped(indices, tuple(in_a_row)))
    return node.program.reshaped(taken, node.shape)


def _gather_elements(node: Node) -> View:
    axis = node.axis(default=0)
    window = [slice(size) for size in node.shape]
    window[axis] = slice(None)
    data = node.input(0).moved(lambda places: places[tuple(window)])
    return picked(node.program, data, axis, node.input(1))


def _gather_by_places(node: Node) -> View:
    """Translates GatherND. Each row of the indices names a place along several axes, after those of the batch."""
    program = node.program
    data = node.input(0)
    indices = node.input(1)
    batch = node.attribute("batch_dims", 0)
    *listed, depth = indices.shape
    offsets = program.filled((*listed, 1), 0.0)
    for column, axis in enumerate(range(batch, batch + depth)):
        statement = f"{{offset}} += ek_position({{index}}, {data.shape[axis]}) * {data.step(axis)};"
        program.for_each(statement, offset=offsets, index=indices.along(-1, column, 1))
        data = data.along(axis, 0, 1)
    rest = data.shape[batch + depth :]
    return program.compute(
        "(&{first})[(long){offset}]",
        first=program.reshaped(data, (*data.shape[:batch], *[1] * (len(listed) - batch), *rest)),
        offset=program.reshaped(offsets, (*listed, *[1] * len(rest))),
    )


def _scatter(node: Node) -> View:
    """Translates ScatterND, which is how PyTorch exports an assignment to a slice."""
    node.require_usual(reduction="none")
    indices = np.array(node.setting(1, "indices"))
    result = node.program.compute("{x}", x=node.input(0))
    places = node.program.constant(result.places[tuple(np.moveaxis(indices, -1, 0))])
    first = result.moved(lambda places: places.flat[0])
    node.program.for_each("(&{first})[(long){place}] = {update};", first=first, place=places, update=node.input(2))
    return result


TRANSLATORS: dict[str, Translator] = {
    **dict.fromkeys(("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"), _reshape),
    "Concat": _concatenate,
    "DepthToSpace": _depth_to_space,
    "Expand": _expand,
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_by_places,
    "Pad": _pad,
    "ScatterND": _scatter,
    "Slice": _slice,
    "Split": _split,
    "Tile": _tile,
    "Transpose": _transpose,
}
