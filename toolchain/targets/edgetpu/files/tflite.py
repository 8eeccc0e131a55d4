"""The tensors and operators of a TFLite file's main graph."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from toolchain.errors import BuildError
from toolchain.targets.edgetpu.files.builtins import BUILTINS
from toolchain.targets.edgetpu.files.flatbuffer import DamagedError, Table

T = TypeVar("T")

ACCELERATED = "edgetpu-custom-op"
TYPES = {0: "float32", 1: "float16", 2: "int32", 3: "uint8", 4: "int64", 6: "bool", 7: "int16", 9: "int8"}
BYTE_TYPES = ("uint8", "int8")
DILATION_SLOTS = {"CONV_2D": (5, 4), "DEPTHWISE_CONV_2D": (6, 5)}
MAX_RANK, MAX_BYTES = 16, 2**31


@dataclass(frozen=True)
class Tensor:
    index: int
    name: str
    shape: tuple[int, ...]
    dtype: str
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    data: memoryview  # empty unless it is a constant
    is_dynamic: bool
    is_state: bool

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_activation(self) -> bool:
        return self.size > 0 and not (self.data or self.is_state)  # a scalar's shape is a constant with no data


@dataclass(frozen=True)
class Operator:
    name: str  # a built-in's, or the custom one's own
    code: int
    version: int
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    custom_options: memoryview
    dilations: tuple[int, ...] = ()

    @property
    def macs(self) -> int:
        if len(self.inputs) < 2 or not self.outputs:
            return 0
        data, weights, result = *self.inputs[:2], self.outputs[0]
        if self.name in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
            return math.prod(result.shape[:-1]) * weights.size
        if self.name == "TRANSPOSE_CONV" and len(self.inputs) > 2:
            return math.prod(self.inputs[2].shape[:-1]) * weights.size
        if self.name == "BATCH_MATMUL":  # whose left side may be stored transposed
            return math.prod((*result.shape[:-2], *result.shape[-1:], *data.shape[-2:]))
        return 0


@dataclass(frozen=True)
class Tflite:
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    operators: tuple[Operator, ...]
    description: str

    @property
    def tensors(self) -> list[Tensor]:
        return list({each.index: each for op in self.operators for each in (*op.inputs, *op.outputs)}.values())

    @property
    def misleads_xnnpack(self) -> bool:
        """That delegate takes the zero point of a BATCH_MATMUL's right side for 0, whatever it is."""
        return any(op.name == "BATCH_MATMUL" and any(op.inputs[-1].zero_points) for op in self.operators)

    @property
    def cpu_operators(self) -> list[Operator]:
        return [each for each in self.operators if each.name != ACCELERATED]


@contextmanager
def reading(title: object) -> Iterator[None]:
    try:
        yield
    except DamagedError as error:
        raise BuildError(f"{title} is a damaged TFLite file: {error}.", "Build or copy it again.") from None


def read_tflite(path: Path) -> Tflite:
    if path.stat().st_size > MAX_BYTES:
        raise BuildError(f"{path} is larger than 2 GB, the limit for a model.", "Use a smaller one.")
    with reading(path):
        return parse_tflite(path.read_bytes())


def parse_tflite(data: bytes) -> Tflite:
    model = Table.root(memoryview(data), b"TFL3")
    graph, buffers = _pick(model.tables(2), 0), [each.data(0) for each in model.tables(4)]
    tensors = [_tensor(index, table, buffers) for index, table in enumerate(graph.tables(0))]
    kinds = [_kind(each) for each in model.tables(1)]

    def listed(table: Table, slot: int) -> tuple[Tensor, ...]:
        return tuple(_pick(tensors, index) for index in table.numbers(slot, "i") if index != -1)

    def operator(table: Table) -> Operator:
        kind = _pick(kinds, table.number(0, "I"))
        options = table.table(4) if kind[0] in DILATION_SLOTS else None
        dilations = tuple(options.number(slot, "i", 1) for slot in DILATION_SLOTS[kind[0]]) if options else ()
        return Operator(*kind, listed(table, 1), listed(table, 2), table.data(5), dilations)

    operators = tuple(map(operator, graph.tables(3)))
    return Tflite(listed(graph, 1), listed(graph, 2), operators, model.text(3))


def _pick(items: Sequence[T], index: int) -> T:
    if not 0 <= index < len(items):
        raise DamagedError("it refers to a part that it lacks")
    return items[index]


def _kind(table: Table) -> tuple[str, int, int]:
    code = max(table.number(0, "b"), table.number(3, "i"))  # the first is from before there were 128 operators
    builtin = BUILTINS[code] if 0 <= code < len(BUILTINS) else f"operator {code}"
    return table.text(1) or builtin, code, table.number(2, "i", 1)


def _tensor(index: int, table: Table, buffers: Sequence[memoryview]) -> Tensor:
    shape, grid, stored = table.numbers(0, "i"), table.table(4), table.number(2, "I")
    scales, zero_points = (grid.numbers(2, "f"), grid.numbers(3, "q")) if grid else ((), ())
    if len(shape) > MAX_RANK or not all(map(math.isfinite, scales)):
        raise DamagedError("a tensor has a shape or a scale that cannot be")
    return Tensor(
        index,
        table.text(3),
        shape,
        TYPES.get(table.number(1, "b"), "other"),
        scales,
        zero_points,
        _pick(buffers, stored) if stored else memoryview(b""),
        is_dynamic=-1 in table.numbers(7, "i")[1:],
        is_state=bool(table.number(5, "B")),
    )
