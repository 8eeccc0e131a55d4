"""Builds a C function out of loops over arrays of floats that share one block of memory."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from toolchain.board.arrays import Array
from toolchain.targets.c.workers.syntax import INDENT, literal, numbers

Shape = tuple[int, ...]


@dataclass(eq=False)
class Buffer:
    """An array in C."""

    name: str
    size: int
    constant: Array | None = None
    first_use: float = math.inf  # these two count statements
    last_use: float = -math.inf
    offset: int = 0  # in the block of memory, once that is planned

    @property
    def is_used(self) -> bool:
        return math.isfinite(self.first_use)

    def lives_beside(self, other: "Buffer") -> bool:
        """Says whether the two buffers are in use at the same time, and so cannot share memory."""
        return self.first_use <= other.last_use and other.first_use <= self.last_use


@dataclass(frozen=True)
class View:
    """A tensor whose values lie in a buffer at even steps.

    `places` has the tensor's shape, and holds each value's index in the buffer. So numpy works out the steps of any
    slice, transposition or broadcast, and none of those costs the C a copy.
    """

    buffer: Buffer
    places: Array

    @classmethod
    def whole(cls, buffer: Buffer, shape: Shape) -> Self:
        return cls(buffer, np.arange(buffer.size, dtype=np.int32).reshape(shape))

    @property
    def shape(self) -> Shape:
        return self.places.shape

    @property
    def start(self) -> int:
        return int(self.places.flat[0])

    def step(self, axis: int) -> int:
        """Returns how many floats apart two neighbours along an axis lie."""
        return self.places.strides[axis] // self.places.itemsize

    def moved(self, movement: Callable[[Array], Array]) -> "View":
        """Applies one of numpy's functions that give a view."""
        return View(self.buffer, np.asarray(movement(self.places)))

    def along(self, axis: int, start: int, length: int) -> "View":
        """Returns a slice along one axis."""
        window = [slice(None)] * len(self.shape)
        window[axis] = slice(start, start + length)
        return self.moved(lambda places: places[tuple(window)])

    def with_axes(self, *axes: int) -> "View":
        """Adds axes of size 1."""
        return self.moved(lambda places: np.expand_dims(places, axes))

    def broadcast(self, shape: Shape) -> "View":
        return self.moved(lambda places: np.broadcast_to(places, shape))


@dataclass(frozen=True)
class Loop:
    count: int
    steps: tuple[int, ...]  # for each operand


class Program:
    """The statements and the buffers of the function that is being built."""

    def __init__(self) -> None:
        self._buffers: list[Buffer] = []
        self._statements: list[str] = []

    def constant(self, values: Array) -> View:
        buffer = Buffer(name=f"constant{len(self._buffers)}", size=values.size, constant=values.astype(np.float32))
        self._buffers.append(buffer)
        return View.whole(buffer, values.shape)

    def variable(self, shape: Shape) -> View:
        buffer = Buffer(name=f"t{len(self._buffers)}", size=math.prod(shape))
        self._buffers.append(buffer)
        return View.whole(buffer, shape)

    def comment(self, text: str) -> None:
        self._statements.append(f"/* {text} */")

    def for_each(self, statement: str, **operands: View) -> None:
        """Runs a statement at each place of the operands, which are broadcast. It names them in braces.

        An operand that is written to may be broadcast too, which sums over an axis.
        """
        shape = np.broadcast_shapes(*(each.shape for each in operands.values()))
        if not math.prod(shape):
            return
        views = [each.broadcast(shape) for each in operands.values()]
        loops = _loops(shape, views)
        elements = {}
        for position, (name, view) in enumerate(zip(operands, views, strict=True)):
            steps = [loop.steps[position] for loop in loops]
            elements[name] = self._element(view, steps, needs_address=f"&{{{name}}}" in statement)
        lines = [f"for (long i{depth} = 0; i{depth} < {loop.count}; i{depth}++)" for depth, loop in enumerate(loops)]
        lines.append(statement.format(**elements))
        self._statements.append("\n".join(INDENT * depth + line for depth, line in enumerate(lines)))

    def compute(self, expression: str, **operands: View) -> View:
        """Returns a new tensor, which has the value of an expression at each place of the operands."""
        result = self.variable(np.broadcast_shapes(*(each.shape for each in operands.values())))
        self.for_each(f"{{result}} = {expression};", result=result, **operands)
        return result

    def filled(self, shape: Shape, value: float) -> View:
        result = self.variable(shape)
        self.for_each(f"{{result}} = {literal(value)};", result=result)
        return result

    def copy(self, source: View, into: View) -> None:
        self.for_each("{into} = {source};", into=into, source=source)

    def reshaped(self, view: View, shape: Shape) -> View:
        try:
            return view.moved(lambda places: places.reshape(shape, copy=False))
        except ValueError:  # no even steps lead through the values in that order
            return self.reshaped(self.compute("{x}", x=view), shape)

    def result(self, view: View) -> View:
        """Lays a tensor out in order, where nothing overwrites it."""
        if view.buffer.constant is not None or not view.places.flags.c_contiguous:
            view = self.compute("{x}", x=view)
        view.buffer.last_use = math.inf
        return view

    def plan_memory(self) -> int:
        """Gives each buffer the lowest offset that is free all its life, largest first. Returns the floats needed."""
        placed: list[Buffer] = []
        for buffer in sorted(self._variables(), key=lambda each: -each.size):
            concurrent = filter(buffer.lives_beside, placed)
            for other in sorted(concurrent, key=lambda each: each.offset):
                if buffer.offset + buffer.size <= other.offset:
                    break
                buffer.offset = max(buffer.offset, other.offset + other.size)
            placed.append(buffer)
        return max((each.offset + each.size for each in placed), default=0)

    def body(self) -> list[str]:
        """Returns the statements, after the constants and the pointers into `memory` that they use."""
        constants = [
            f"static const float {each.name}[] = {numbers(each.constant.ravel().tolist())};"
            for each in self._buffers
            if each.is_used and each.constant is not None
        ]
        pointers = [f"float *const {each.name} = memory + {each.offset};" for each in self._variables()]
        return [*constants, *pointers, "", *self._statements]

    def _variables(self) -> list[Buffer]:
        return [each for each in self._buffers if each.is_used and each.constant is None]

    def _element(self, view: View, steps: Sequence[int], *, needs_address: bool) -> str:
        """Returns the C for a view's element inside the loops, and notes that its buffer is in use."""
        buffer = view.buffer
        if buffer.constant is not None and not any(steps) and not needs_address:
            return f"({literal(float(buffer.constant.flat[view.start]))})"
        buffer.first_use = min(buffer.first_use, len(self._statements))
        buffer.last_use = max(buffer.last_use, len(self._statements))
        terms = [f"i{depth}" if step == 1 else f"i{depth} * {step}" for depth, step in enumerate(steps) if step]
        if view.start or not terms:
            terms.insert(0, str(view.start))
        return f"{buffer.name}[{' + '.join(terms)}]"


def _loops(shape: Shape, views: Sequence[View]) -> list[Loop]:
    """Returns a loop for each axis. Neighbouring axes that every operand passes through evenly share one."""
    loops: list[Loop] = []
    for axis, count in enumerate(shape):
        if count == 1:
            continue
        steps = tuple(view.step(axis) for view in views)
        if loops and loops[-1].steps == tuple(step * count for step in steps):
            loops[-1] = Loop(count=loops[-1].count * count, steps=steps)
        else:
            loops.append(Loop(count=count, steps=steps))
    return loops
