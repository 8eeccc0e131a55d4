"""The operators that sum, compare or rank along axes."""

import math
from collections.abc import Collection
from typing import NamedTuple

from toolchain.targets.c.workers.syntax import literal
from toolchain.targets.c.workers.tail.node import Node, Translator
from toolchain.targets.c.workers.tail.program import Program, View

FIRST_SOFTMAX_ALONG_ONE_AXIS = 13  # an opset. Before it, a softmax takes in all later axes too


class Reduction(NamedTuple):
    start: float
    step: str  # a statement in C
    finish: str | None = None  # an expression of the total, and of the count of values


SUM = Reduction(start=0.0, step="{total} += {x};")
MEAN = SUM._replace(finish="{total} / {count}")
MAX = Reduction(start=-math.inf, step="{total} = fmaxf({total}, {x});")
SQUARES = Reduction(start=0.0, step="{total} += {x} * {x};")
L1 = Reduction(start=0.0, step="{total} += fabsf({x});")
L2 = SQUARES._replace(finish="sqrtf({total})")
REDUCTIONS = {
    "ReduceL1": L1,
    "ReduceL2": L2,
    "ReduceMax": MAX,
    "ReduceMean": MEAN,
    "ReduceMin": Reduction(start=math.inf, step="{total} = fminf({total}, {x});"),
    "ReduceProd": Reduction(start=1.0, step="{total} *= {x};"),
    "ReduceSum": SUM,
    "ReduceSumSquare": SQUARES,
}
GLOBAL_POOLS = {"GlobalAveragePool": MEAN, "GlobalMaxPool": MAX}


def reduced(program: Program, x: View, axes: Collection[int], how: Reduction) -> View:
    """Reduces a tensor along some axes, which the result keeps with a size of 1."""
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    total = program.filled(shape, how.start)
    program.for_each(how.step, total=total, x=x)
    if how.finish:
        count = math.prod(x.shape[axis] for axis in axes)
        expression = how.finish.replace("{count}", literal(float(count)))
        program.for_each(f"{{total}} = {expression};", total=total)
    return total


def _reduce(node: Node) -> View:
    x = node.input(0)
    rank = len(x.shape)
    axes = node.setting(1, "axes")
    if not axes:
        axes = [] if node.attribute("noop_with_empty_axes") else range(rank)
    total = reduced(node.program, x, {axis % rank for axis in axes}, REDUCTIONS[node.proto.op_type])
    return node.program.reshaped(total, node.shape)


def _pool_globally(node: Node) -> View:
    return reduced(node.program, node.input(0), range(2, len(node.shape)), GLOBAL_POOLS[node.proto.op_type])


def _softmax(node: Node) -> View:
    program = node.program
    x = node.input(0)
    if node.opset >= FIRST_SOFTMAX_ALONG_ONE_AXIS:
        axes = [node.axis(default=-1)]
    else:
        axes = list(range(node.axis(default=1), len(x.shape)))
    peak = reduced(program, x, axes, MAX)
    odds = program.compute("expf({x} - {peak})", x=x, peak=peak)
    total = reduced(program, odds, axes, SUM)
    if node.proto.op_type == "LogSoftmax":
        return program.compute("{x} - {peak} - logf({total})", x=x, peak=peak, total=total)
    program.for_each("{odds} /= {total};", odds=odds, total=total)
    return odds


def _normalize_length(node: Node) -> View:
    x = node.input(0)
    length = reduced(node.program, x, [node.axis(default=-1)], L1 if node.attribute("p") == 1 else L2)
    return node.program.compute("{length} != 0 ? {x} / {length} : 0", x=x, length=length)


def _normalize_layer(node: Node) -> View:
    node.require(len(node.proto.output) == 1, "also gives its statistics")
    program = node.program
    x = node.input(0)
    axes = range(node.axis(default=-1), len(x.shape))
    centred = program.compute("{x} - {mean}", x=x, mean=reduced(program, x, axes, MEAN))
    epsilon = literal(node.attribute("epsilon", 1e-5))
    deviation = reduced(program, centred, axes, SQUARES._replace(finish=f"sqrtf({{total}} / {{count}} + {epsilon})"))
    program.for_each("{x} *= {scale} / {deviation};", x=centred, scale=node.input(1), deviation=deviation)
    if node.has(2):
        program.for_each("{x} += {bias};", x=centred, bias=node.input(2))
    return centred


def _top(node: Node) -> list[View]:
    count = node.setting(1, "k")
    count = count if isinstance(count, int) else count[0]
    return _ranked(node, node.axis(default=-1), count, largest=bool(node.attribute("largest", 1)))


def _place_of_extreme(node: Node) -> View:
    node.require_usual(select_last_index=0)
    _, places = _ranked(node, node.axis(default=0), count=1, largest=node.proto.op_type == "ArgMax")
    return node.program.reshaped(places, node.shape)


def _ranked(node: Node, axis: int, count: int, *, largest: bool) -> list[View]:
    """Returns the `count` largest or smallest values along an axis, and their positions."""
    x = node.input(0)
    shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
    values = node.program.variable(shape)
    places = node.program.variable(shape)
    source = f"&{{x}}, {x.shape[axis]}, {x.step(axis)}"
    destination = f"&{{values}}, &{{places}}, {count}, {values.step(axis)}"
    node.program.for_each(
        f"ek_rank({source}, {literal(largest)}, {destination});",
        x=x.along(axis, 0, 1),
        values=values.along(axis, 0, 1),
        places=places.along(axis, 0, 1),
    )
    return [values, places]


TRANSLATORS: dict[str, Translator] = {
    **dict.fromkeys(REDUCTIONS, _reduce),
    **dict.fromkeys(GLOBAL_POOLS, _pool_globally),
    "ArgMax": _place_of_extreme,
    "ArgMin": _place_of_extreme,
    "LayerNormalization": _normalize_layer,
    "LogSoftmax": _softmax,
    "LpNormalization": _normalize_length,
    "Softmax": _softmax,
    "TopK": _top,
}
