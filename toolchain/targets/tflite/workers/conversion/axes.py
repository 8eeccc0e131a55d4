"""ONNX is channels first, and TFLite channels last. We track where each axis lies, and move data only when we must.

An order lists, for each position in the stored tensor, the ONNX axis that lies there.
"""

from collections.abc import Iterator, Sequence

TvmBuild = tuple[int, ...]


def natural(rank: int) -> TvmBuild:
    return tuple(range(rank))


def channels_last(rank: int) -> TvmBuild:
    return (0, *range(2, rank), 1)


def with_last(order: TvmBuild, axis: int) -> TvmBuild:
    axis %= len(order)
    return (*(each for each in order if each != axis), axis)


def same_in_memory(shape: Sequence[int], first: TvmBuild, second: TvmBuild) -> bool:
    return _long(shape, first) == _long(shape, second)


def plan_reshape(shape: Sequence[int], order: TvmBuild, new_shape: Sequence[int]) -> tuple[TvmBuild, TvmBuild]:
    """The order that a reshape needs its input in, as near to `order` as can be, and the order of its result."""
    blocks = sorted(_blocks(shape, new_shape), key=lambda block: min(map(order.index, block[0])))
    before, after = ([axis for block in blocks for axis in block[side]] for side in (0, 1))
    needed = order if before == _long(shape, order) else _behind_ones(shape, before)
    return needed, natural(len(new_shape)) if after == sorted(after) else _behind_ones(new_shape, after)


def _blocks(shape: Sequence[int], new_shape: Sequence[int]) -> Iterator[tuple[list[int], list[int]]]:
    """The shortest runs of old axes and of new ones that hold the same values."""
    old, new = (_long(each, natural(len(each))) for each in (shape, new_shape))
    while old:
        sources, results = [old.pop(0)], [new.pop(0)]
        held, made = shape[sources[0]], new_shape[results[0]]
        while held != made:
            if held < made:
                sources.append(old.pop(0))
                held *= shape[sources[-1]]
            else:
                results.append(new.pop(0))
                made *= new_shape[results[-1]]
        yield sources, results


def _long(shape: Sequence[int], order: TvmBuild) -> list[int]:
    """An axis of one value can lie anywhere."""
    return [axis for axis in order if shape[axis] > 1]


def _behind_ones(shape: Sequence[int], long_axes: list[int]) -> TvmBuild:
    return (*(axis for axis, size in enumerate(shape) if size == 1), *long_axes)
