"""Tracks where each axis of a tensor lies, so that data is moved only when it must be.

ONNX is channels first, and TFLite channels last.
An order lists, for each position in the stored tensor, the ONNX axis that lies there.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

Order = tuple[int, ...]


class Block(NamedTuple):
    """Neighbouring axes before a reshape, and those after it that hold the same values."""

    old_axes: list[int]
    new_axes: list[int]


def natural(rank: int) -> Order:
    return tuple(range(rank))


def channels_last(rank: int) -> Order:
    return (0, *range(2, rank), 1)


def with_last(order: Order, axis: int) -> Order:
    """Returns the order with one axis moved to its end."""
    axis %= len(order)
    return (*(each for each in order if each != axis), axis)


def with_rank(shape: Sequence[int], rank: int) -> list[int]:
    """Returns a shape with as many leading ones as broadcasting to this rank would add."""
    return [1] * (rank - len(shape)) + list(shape)


def same_in_memory(shape: Sequence[int], first: Order, second: Order) -> bool:
    """Says whether two orders of axes put a tensor's values in the same places."""
    return _long(shape, first) == _long(shape, second)


def plan_reshape(shape: Sequence[int], order: Order, new_shape: Sequence[int]) -> tuple[Order, Order]:
    """Returns the order in which a reshape needs its input, as near to `order` as can be, and that of its result."""
    blocks = sorted(_blocks(shape, new_shape), key=lambda block: min(map(order.index, block.old_axes)))
    before = [axis for block in blocks for axis in block.old_axes]
    after = [axis for block in blocks for axis in block.new_axes]
    needed = order if before == _long(shape, order) else _behind_ones(shape, before)
    result = natural(len(new_shape)) if after == sorted(after) else _behind_ones(new_shape, after)
    return needed, result


def _blocks(shape: Sequence[int], new_shape: Sequence[int]) -> Iterator[Block]:
    """Divides a reshape into its smallest blocks."""
    old = _long(shape, natural(len(shape)))
    new = _long(new_shape, natural(len(new_shape)))
    while old:
        sources = [old.pop(0)]
        results = [new.pop(0)]
        held = shape[sources[0]]
        made = new_shape[results[0]]
        while held != made:
            if held < made:
                sources.append(old.pop(0))
                held *= shape[sources[-1]]
            else:
                results.append(new.pop(0))
                made *= new_shape[results[-1]]
        yield Block(old_axes=sources, new_axes=results)


def _long(shape: Sequence[int], order: Order) -> list[int]:
    """Returns the axes that have more than one value, in this order. The others can lie anywhere."""
    return [axis for axis in order if shape[axis] > 1]


def _behind_ones(shape: Sequence[int], long_axes: list[int]) -> Order:
    """Returns the order that has the axes of length 1 first, and then these."""
    return (*(axis for axis, size in enumerate(shape) if size == 1), *long_axes)
