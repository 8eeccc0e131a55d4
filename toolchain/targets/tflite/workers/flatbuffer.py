"""The tensors and operators of a TFLite file's main graph."""

import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import tflite
from flatbuffers.number_types import Int32Flags

from toolchain.errors import BuildError
from toolchain.records.artifact import Quantization, TensorSpec

T = TypeVar("T")

ACCELERATED = "edgetpu-custom-op"
DTYPES = ("float32", "float16", "int32", "uint8", "int64", "bool", "int16", "int8")
TYPES = {getattr(tflite.TensorType, name.upper()): name for name in DTYPES}
BYTE_TYPES = ("uint8", "int8")
DILATED = {"CONV_2D": tflite.Conv2DOptions, "DEPTHWISE_CONV_2D": tflite.DepthwiseConv2DOptions}
MAX_RANK = 16
MAX_BYTES = 2**31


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
        data, weights = self.inputs[:2]
        result = self.outputs[0]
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
        """Say whether XNNPACK would compute the file wrongly.

        That delegate takes the zero point of a BATCH_MATMUL's right side for 0, whatever it is.
        """
        return any(op.name == "BATCH_MATMUL" and any(op.inputs[-1].zero_points) for op in self.operators)

    @property
    def cpu_operators(self) -> list[Operator]:
        return [each for each in self.operators if each.name != ACCELERATED]


class DamagedError(Exception):
    pass


class _Strict(bytes):
    def __getitem__(self, span: Any) -> Any:
        if span.stop > len(self):  # flatbuffers would give what is left of a string that is cut short
            raise DamagedError("it points beyond its end")
        return super().__getitem__(span)


@contextmanager
def checked() -> Iterator[None]:
    """Turn the errors that a bad offset may raise into a DamagedError: flatbuffers verifies nothing."""
    try:
        yield
    except (struct.error, AssertionError, LookupError, OverflowError, TypeError, ValueError):
        raise DamagedError("it points beyond its end, or at the wrong thing") from None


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


@checked()
def parse_tflite(data: bytes) -> Tflite:
    if not tflite.Model.ModelBufferHasIdentifier(data, 0):
        raise DamagedError("it lacks the mark TFL3")
    model = tflite.Model.GetRootAs(_Strict(data))
    allowance = 4 * len(data)

    def spent(vector: Any) -> Any:
        """Charge a vector's length to the allowance, and return the vector.

        Offsets may point at the same bytes again and again, so a small file could ask for endless work.
        """
        nonlocal allowance
        vector = _array(vector)
        allowance -= len(vector)
        if allowance < 0:
            raise DamagedError("it refers to itself too often")
        return vector

    def numbers(vector: Any) -> tuple[Any, ...]:
        return tuple(spent(vector).tolist())

    def text(raw: bytes | None) -> str:
        return str(spent(raw), errors="replace")

    def kind(table: tflite.OperatorCode) -> tuple[str, int, int]:
        code = builtin_code(table)
        builtin = tflite.BUILTIN_OPCODE2NAME.get(code, f"operator {code}")
        return text(table.CustomCode()) or builtin, code, table.Version()

    def tensor(index: int, table: tflite.Tensor) -> Tensor:
        shape = numbers(table.ShapeAsNumpy())
        grid = table.Quantization()
        scales = numbers(grid.ScaleAsNumpy()) if grid else ()
        zero_points = numbers(grid.ZeroPointAsNumpy()) if grid else ()
        if len(shape) > MAX_RANK or not all(map(math.isfinite, scales)):
            raise DamagedError("a tensor has a shape or a scale that cannot be")
        name = text(table.Name())
        dtype = TYPES.get(table.Type(), "other")
        stored = _pick(buffers, table.Buffer()) if table.Buffer() else memoryview(b"")
        is_dynamic = -1 in numbers(table.ShapeSignatureAsNumpy())[1:]
        return Tensor(
            index=index,
            name=name,
            shape=shape,
            dtype=dtype,
            scales=scales,
            zero_points=zero_points,
            data=stored,
            is_dynamic=is_dynamic,
            is_state=table.IsVariable(),
        )

    def listed(table: tflite.Operator | tflite.SubGraph) -> Iterator[tuple[Tensor, ...]]:
        for indexes in (table.InputsAsNumpy(), table.OutputsAsNumpy()):
            yield tuple(_pick(tensors, index) for index in numbers(indexes) if index != -1)

    def operator(table: tflite.Operator) -> Operator:
        name, code, version = _pick(kinds, table.OpcodeIndex())
        inputs, outputs = listed(table)
        dilations: tuple[int, ...] = ()
        if name in DILATED and (union := table.BuiltinOptions()):
            options = DILATED[name]()
            options.Init(union.Bytes, union.Pos)
            dilations = options.DilationHFactor(), options.DilationWFactor()
        custom = memoryview(spent(table.CustomOptionsAsNumpy()))
        return Operator(
            name=name,
            code=code,
            version=version,
            inputs=inputs,
            outputs=outputs,
            custom_options=custom,
            dilations=dilations,
        )

    graph = model.Subgraphs(_pick(range(model.SubgraphsLength()), 0))
    buffers = [memoryview(_array(model.Buffers(at).DataAsNumpy())) for at in range(model.BuffersLength())]
    kinds = [kind(model.OperatorCodes(at)) for at in range(model.OperatorCodesLength())]
    tensors = [tensor(at, graph.Tensors(at)) for at in range(graph.TensorsLength())]
    operators = tuple(operator(graph.Operators(at)) for at in range(graph.OperatorsLength()))
    inputs, outputs = listed(graph)
    return Tflite(inputs=inputs, outputs=outputs, operators=operators, description=text(model.Description()))


def builtin_code(table: tflite.OperatorCode) -> int:
    """Gives the larger of an old field and a new one, as LiteRT does. BuiltinCode() overlooks the new one below 127."""
    return int(max(table.DeprecatedBuiltinCode(), table._tab.GetSlot(10, 0, Int32Flags)))


def _array(vector: Any) -> Any:
    """Return a vector, or an empty one where the schema gives 0 or None because it is absent."""
    return memoryview(b"") if vector is None or isinstance(vector, int) else vector


def _pick(items: Sequence[T], index: int) -> T:
    if not 0 <= index < len(items):
        raise DamagedError("it refers to a part that it lacks")
    return items[index]


def described(tensors: Iterable[Tensor]) -> list[TensorSpec]:
    return [TensorSpec(each.name, list(each.shape), each.dtype, quantization=_quantization(each)) for each in tensors]


def _quantization(tensor: Tensor) -> Quantization | None:
    is_rounded = any(tensor.scales) and tensor.zero_points and "float" not in tensor.dtype
    return Quantization(tensor.scales[0], tensor.zero_points[0]) if is_rounded else None
