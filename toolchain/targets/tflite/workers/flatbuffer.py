"""Reads the tensors and operators of a TFLite file's main graph."""

import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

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
        # The shape of a scalar is a constant with no data, and has a size of 0.
        return self.size > 0 and not self.data and not self.is_state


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
        if self.name == "BATCH_MATMUL":  # Its left side may be stored transposed.
            batches = math.prod(result.shape[:-2])
            columns = math.prod(result.shape[-1:])
            return batches * math.prod(data.shape[-2:]) * columns
        return 0


@dataclass(frozen=True)
class Tflite:
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    operators: tuple[Operator, ...]
    description: str

    @property
    def tensors(self) -> list[Tensor]:
        """The tensors that some operator reads or writes."""
        by_index = {}
        for operator in self.operators:
            by_index.update({each.index: each for each in (*operator.inputs, *operator.outputs)})
        return list(by_index.values())

    @property
    def misleads_xnnpack(self) -> bool:
        """Whether XNNPACK would compute the file wrongly.

        That delegate takes the zero point of a BATCH_MATMUL's right side for 0, whatever it is.
        """
        return any(op.name == "BATCH_MATMUL" and any(op.inputs[-1].zero_points) for op in self.operators)

    @property
    def cpu_operators(self) -> list[Operator]:
        return [each for each in self.operators if each.name != ACCELERATED]


class DamagedError(Exception):
    """What is wrong with a file's bytes."""


class _Strict(bytes):
    """Bytes that refuse a slice past their end. flatbuffers would give what is left of a string that is cut short."""

    def __getitem__(self, span: Any) -> Any:
        if span.stop > len(self):
            raise DamagedError("it points beyond its end")
        return super().__getitem__(span)


@contextmanager
def checked() -> Iterator[None]:
    """Turns the errors that a bad offset may raise into a DamagedError: flatbuffers verifies nothing."""
    try:
        yield
    except (struct.error, AssertionError, LookupError, OverflowError, TypeError, ValueError):
        raise DamagedError("it points beyond its end, or at the wrong thing") from None


@contextmanager
def reading(title: object) -> Iterator[None]:
    """Turns a DamagedError into an error for the user, which names the file."""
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
    return _Parser(data).parse()


class _Code(NamedTuple):
    """An entry in a file's table of operators."""

    name: str
    code: int
    version: int


class _Parser:
    """Reads one file. Offsets may point at the same bytes again and again, so it limits how much is read in all."""

    def __init__(self, data: bytes) -> None:
        self._allowance = 4 * len(data)
        self._model = tflite.Model.GetRootAs(_Strict(data))
        self._graph = self._model.Subgraphs(_pick(range(self._model.SubgraphsLength()), 0))
        buffers = map(self._model.Buffers, range(self._model.BuffersLength()))
        self._buffers = [memoryview(_array(buffer.DataAsNumpy())) for buffer in buffers]
        self._codes = [self._code(index) for index in range(self._model.OperatorCodesLength())]
        self._tensors = [self._tensor(index) for index in range(self._graph.TensorsLength())]

    def parse(self) -> Tflite:
        return Tflite(
            operators=tuple(self._operator(index) for index in range(self._graph.OperatorsLength())),
            inputs=self._tensors_at(self._graph.InputsAsNumpy()),
            outputs=self._tensors_at(self._graph.OutputsAsNumpy()),
            description=self._text(self._model.Description()),
        )

    def _code(self, index: int) -> _Code:
        table = self._model.OperatorCodes(index)
        code = builtin_code(table)
        builtin = tflite.BUILTIN_OPCODE2NAME.get(code, f"operator {code}")
        return _Code(name=self._text(table.CustomCode()) or builtin, code=code, version=table.Version())

    def _tensor(self, index: int) -> Tensor:
        table = self._graph.Tensors(index)
        shape = self._numbers(table.ShapeAsNumpy())
        grid = table.Quantization()
        scales = self._numbers(grid.ScaleAsNumpy()) if grid else ()
        zero_points = self._numbers(grid.ZeroPointAsNumpy()) if grid else ()
        if len(shape) > MAX_RANK or not all(map(math.isfinite, scales)):
            raise DamagedError("a tensor has a shape or a scale that cannot be")
        return Tensor(
            index=index,
            name=self._text(table.Name()),
            shape=shape,
            dtype=TYPES.get(table.Type(), "other"),
            scales=scales,
            zero_points=zero_points,
            data=_pick(self._buffers, table.Buffer()) if table.Buffer() else memoryview(b""),
            is_dynamic=-1 in self._numbers(table.ShapeSignatureAsNumpy())[1:],
            is_state=table.IsVariable(),
        )

    def _operator(self, index: int) -> Operator:
        table = self._graph.Operators(index)
        kind = _pick(self._codes, table.OpcodeIndex())
        dilations: tuple[int, ...] = ()
        if kind.name in DILATED and (union := table.BuiltinOptions()):
            options = DILATED[kind.name]()
            options.Init(union.Bytes, union.Pos)
            dilations = (options.DilationHFactor(), options.DilationWFactor())
        return Operator(
            name=kind.name,
            code=kind.code,
            version=kind.version,
            inputs=self._tensors_at(table.InputsAsNumpy()),
            outputs=self._tensors_at(table.OutputsAsNumpy()),
            custom_options=memoryview(self._charged(table.CustomOptionsAsNumpy())),
            dilations=dilations,
        )

    def _tensors_at(self, indices: Any) -> tuple[Tensor, ...]:
        """Returns the tensors with these indices, without the optional ones that are left out."""
        return tuple(_pick(self._tensors, index) for index in self._numbers(indices) if index != -1)

    def _numbers(self, vector: Any) -> tuple[Any, ...]:
        return tuple(self._charged(vector).tolist())

    def _text(self, raw: bytes | None) -> str:
        return str(self._charged(raw), errors="replace")

    def _charged(self, vector: Any) -> Any:
        """Charges a vector's length to the allowance, and returns the vector."""
        vector = _array(vector)
        self._allowance -= len(vector)
        if self._allowance < 0:
            raise DamagedError("it refers to itself too often")
        return vector


def builtin_code(table: tflite.OperatorCode) -> int:
    """Gives the larger of an old field and a new one, as LiteRT does. BuiltinCode() overlooks the new one below 127."""
    return int(max(table.DeprecatedBuiltinCode(), table._tab.GetSlot(10, 0, Int32Flags)))


def _array(vector: Any) -> Any:
    """Returns a vector, or an empty one where the schema gives 0 or None because it is absent."""
    return memoryview(b"") if vector is None or isinstance(vector, int) else vector


def _pick(items: Sequence[T], index: int) -> T:
    if not 0 <= index < len(items):
        raise DamagedError("it refers to a part that it lacks")
    return items[index]


def described(tensors: Iterable[Tensor]) -> list[TensorSpec]:
    """Returns tensors as artifact.json describes them."""
    return [
        TensorSpec(name=each.name, shape=list(each.shape), dtype=each.dtype, quantization=_quantization(each))
        for each in tensors
    ]


def _quantization(tensor: Tensor) -> Quantization | None:
    is_rounded = any(tensor.scales) and tensor.zero_points and "float" not in tensor.dtype
    return Quantization(scale=tensor.scales[0], zero_point=tensor.zero_points[0]) if is_rounded else None
