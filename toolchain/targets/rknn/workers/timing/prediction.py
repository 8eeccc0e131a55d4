"""Predicts the layer table that the compiler would print for a graph.

The rules were read from the tables of rknn-toolkit2 2.3.2 for the RK3588.
benchmarks/rockchip_tables.py holds them against it.
"""

import math
from collections.abc import Iterator, Set
from dataclasses import dataclass

from onnx import GraphProto, NodeProto

from toolchain.onnx_graph.index import Index, attribute
from toolchain.targets.rknn.rates import hardware
from toolchain.targets.rknn.rates.layer import CONVERSION, Layer, Shape
from toolchain.targets.rknn.speed import WIDE_BLOCK
from toolchain.targets.rknn.workers.timing.fusion import Fused, Fusion
from toolchain.targets.rknn.workers.timing.operations import ATTENTION, SHUFFLE, Shapes, operations_of

ON_CPU = frozenset(
    """
    ArgMax ArgMin Cast Cos Erf Exp Floor GatherElements GatherND Log NonZero ReduceL2 ReduceMax ReduceMin RoiAlign
    ScatterND Sin SpaceToDepth TopK
    """.split()  # noqa: SIM905
)
WIDEST_WINDOW = 7  # of a pool. A wider one takes several layers
MOST_PIXEL_CHANNELS = 4  # an input with no more is stored without padding, which only a convolution can read
BIAS_BYTES = {1: 8, 2: 4}  # of each output channel, by the size of a value. In int8 it has a scale too


def predict_layers(graph: GraphProto, integer_nodes: Set[str], block_bytes: int = WIDE_BLOCK) -> list[Layer]:
    """Returns the rows of the table for a graph in which these nodes are in int8, and the others in float16."""
    return [hardware.with_cycles(layer, block_bytes) for layer in _Prediction(graph, integer_nodes).layers()]


@dataclass(frozen=True)
class _Rows:
    """Makes rows of one name and one precision."""

    name: str
    is_integer: bool

    @property
    def value_bytes(self) -> int:
        return 1 if self.is_integer else 2

    def moving(self, op: str, inputs: list[Shape], result: Shape, device: str = "NPU") -> Layer:
        """Makes a row that reads each of its inputs once."""
        read = sum(hardware.stored_bytes(shape, self.value_bytes) for shape in inputs)
        return self._row(op, inputs, result, read_bytes=read, device=device)

    def convolving(
        self, op: str, data: Shape, weights: Shape, result: Shape, *, adds: bool = False, reads_pixels: bool = False
    ) -> Layer:
        size = self.value_bytes
        read = math.prod(data) * size if reads_pixels else hardware.stored_bytes(data, size)
        read += hardware.stored_bytes(weights, size) + result[1] * BIAS_BYTES[size]
        if adds:
            read += hardware.stored_bytes(result, size)
        return self._row(op, [data, weights], result, read_bytes=read)

    def _row(self, op: str, inputs: list[Shape], result: Shape, *, read_bytes: int, device: str = "NPU") -> Layer:
        return Layer(
            op=op,
            dtype="INT8" if self.is_integer else "FLOAT16",
            device=device,
            name=f"{op}:{self.name}",
            inputs=tuple(inputs),
            result=result,
            read_kb=read_bytes / 1024,
        )


class _Prediction:
    def __init__(self, graph: GraphProto, integer_nodes: Set[str]) -> None:
        self._index = _index_of(graph)
        self._shapes = Shapes(self._index)
        self._fusion = Fusion(self._index, self._shapes)
        operations, self._outputs = operations_of(graph, self._index, self._shapes, integer_nodes)
        self._declared_outputs = [value.name for value in graph.output]
        self._fused = self._fusion.layers_of(operations, self._outputs)
        self._writers = {name: each for each in self._fused for name in (each.result, *each.first.writes[1:])}
        inputs = (value.name for value in graph.input if len(self._shapes.declared(value.name)) == 4)
        self._pixels = {name for name in inputs if self._shapes.on_npu(name)[1] <= MOST_PIXEL_CHANNELS}

    def layers(self) -> Iterator[Layer]:
        converted = set()
        for fused in self._fused:
            for name in fused.reads:
                if name not in converted and (conversion := self._conversion(name, fused)):
                    converted.add(name)
                    yield conversion
            yield from self._rows(fused)
        for declared, name in zip(self._declared_outputs, self._outputs, strict=True):
            yield from self._unpacking(declared, name)

    def _conversion(self, name: str, reader: Fused) -> Layer | None:
        """Gives the layer that a tensor must pass through before this reader, if there is one."""
        shape = self._shapes.on_npu(name)
        if name in self._pixels and reader.first.op != "Conv":
            padding = _Rows(name, reader.first.is_integer)
            return padding.convolving("Conv", shape, (shape[1], shape[1], 1, 1), shape, reads_pixels=True)
        writer = self._writers.get(name)
        if writer is None or writer.first.is_integer == reader.first.is_integer:
            return None
        return _Rows(name, writer.first.is_integer).moving(CONVERSION, [shape], shape)

    def _unpacking(self, declared: str, name: str) -> Iterator[Layer]:
        """Yields the layer that reshapes an output which is not NCHW. The CPU does that where channels come last."""
        writer = self._writers.get(name)
        shape = self._shapes.declared(declared)
        if writer is None or len(shape) == 4 or writer.first.op == "Reshape":
            return
        ends_in_channels = len(shape) == 3 and writer.first.op in ("Transpose", "exSoftmax13")
        rows = _Rows(declared, writer.first.is_integer)
        stored = self._shapes.on_npu(declared)
        yield rows.moving("Reshape", [stored], stored, device="CPU" if ends_in_channels else "NPU")

    def _rows(self, fused: Fused) -> list[Layer]:
        operation = fused.first
        node = operation.node
        rows = _Rows(node.name, operation.is_integer)
        if self._fusion.has_weights(operation):
            return self._convolution(fused, rows)
        inputs = [self._shapes.on_npu(name) for name in fused.reads]
        result = self._shapes.on_npu(fused.result)
        data = inputs[0]
        match operation.op:
            case "GlobalAveragePool" | "ReduceMean" | "AveragePool" if result == (*data[:2], 1, 1):
                return [rows.convolving("Conv", *stage) for stage in _pooling_stages(data)]
            case "GlobalMaxPool":
                return [rows.moving("MaxPool", [before], after) for before, _, after in _pooling_stages(data)]
            case "MaxPool":
                return [rows.moving("MaxPool", inputs, result)] * _max_pool_layers(node)
            case "ReduceSum" | "ReduceMean" if result == (data[0], 1, *data[2:]):
                return [rows.convolving("Conv", data, (1, data[1], 1, 1), result)]
            case "DepthToSpace":
                block = attribute(node, "blocksize")
                return [rows.convolving("ConvTranspose", data, (result[1], data[1], block, block), result)]
            case "MatMul" | "Gemm":
                return [self._product(node, rows)]
            case "Resize" if not _is_by_whole_factors(data, result):
                return [rows.moving("Resize", inputs, result, device="CPU")]
            case "Concat" if channels := self._unevenly_joined(node, rows.value_bytes):
                return [rows.moving("Concat", [*inputs, (channels, channels, 1, 1)], result)]
            case op if op == SHUFFLE:
                return [rows.convolving("Conv", data, (data[1], data[1], 1, 1), result)]
            case op if op == ATTENTION:
                return [self._attention(node, rows)]
        device = "CPU" if operation.op in ON_CPU else "NPU"
        return [rows.moving(_op_of(operation.op, fused), inputs, result, device)]

    def _convolution(self, fused: Fused, rows: _Rows) -> list[Layer]:
        operation = fused.first
        node = operation.node
        if operation.op in ("Gemm", "MatMul"):  # a 1 x 1 convolution, whose pixels are the rows
            data, result = (_as_tokens(self._shapes.declared(name)) for name in (node.input[0], node.output[0]))
            window: Shape = (1, 1)
        else:
            data, result = (_as_image(self._shapes.declared(name)) for name in (node.input[0], node.output[0]))
            window = _as_image(self._shapes.declared(node.input[1]))[2:]
        groups = self._fusion.separate_groups(operation)
        if groups > 1:
            return _by_groups(rows, groups, data=data, window=window, result=result)
        is_depthwise = self._fusion.is_depthwise(operation)
        layer = rows.convolving(
            _op_of("ConvTranspose" if operation.op == "ConvTranspose" else "Conv", fused),
            data,
            (1, result[1], *window) if is_depthwise else (result[1], data[1], *window),
            result,
            adds="Add" in fused.followers,
            reads_pixels=node.input[0] in self._pixels,
        )
        return [layer]

    def _unevenly_joined(self, concat: NodeProto, value_bytes: int) -> int:
        """Counts the channels of a Concat whose parts end inside a run of them, and gives 0 for any other.

        The NPU moves those channels by a square matrix of weights. For an SSD's anchors, that takes tens of megabytes.
        """
        result = self._shapes.declared(concat.output[0])
        joins_tokens = len(result) == 3 and result[2] % hardware.ATOM_BYTES == 0
        if len(result) < 2 or attribute(concat, "axis") % len(result) != 1 or joins_tokens:
            return 0
        counts = (math.prod(self._shapes.declared(name)[1:2]) for name in concat.input)
        return result[1] if any(count * value_bytes % hardware.ATOM_BYTES for count in counts) else 0

    def _product(self, node: NodeProto, rows: _Rows) -> Layer:
        """Returns the row for a product of two tensors.

        The rows of the first are the kernels of a convolution over the second.
        """
        *batch, height, width = _with_two_axes(self._shapes.declared(node.output[0]))
        depth = math.prod(self._shapes.declared(node.input[0])[-1:])
        count = math.prod(batch)
        return rows.convolving("exMatMul", (count, depth, 1, width), (height, depth, 1, 1), (count, height, 1, width))

    def _attention(self, scores: NodeProto, rows: _Rows) -> Layer:
        *batch, queries, keys = _with_two_axes(self._shapes.declared(scores.output[0]))
        depth = math.prod(self._shapes.declared(scores.input[0])[-1:])
        asking = (math.prod(batch), depth, 1, queries)
        asked = (math.prod(batch), depth, 1, keys)
        return rows.moving(ATTENTION, [asking, asked, asked], asking)


def _index_of(graph: GraphProto) -> Index:
    """Counts weights that are stored as integers among the constants too."""
    index = Index(graph)
    for node in graph.node:
        if node.op_type == "DequantizeLinear" and node.input[0] in index.constants:
            index.constants[node.output[0]] = index.constants[node.input[0]]
    return index


def _op_of(op: str, fused: Fused) -> str:
    """Names a layer as the table does, such as ConvExSwish."""
    return op + "".join(each[0].upper() + each[1:] for each in fused.followers)


def _with_two_axes(shape: Shape) -> Shape:
    """Returns a shape that has rows and columns, even if this one is a vector's."""
    return (1, 1, *shape)


def _as_tokens(shape: Shape) -> Shape:
    return (1, math.prod(shape[-1:]), 1, math.prod(shape[:-1]))


def _as_image(shape: Shape) -> Shape:
    """Makes the operand of a convolution over any number of axes that of one over two."""
    padded = (*shape, 1, 1)
    batch, channels = padded[:2]
    rest = shape[2:]
    return (batch, channels, math.prod(rest[:-1]), math.prod(rest[-1:]))


def _by_groups(rows: _Rows, groups: int, *, data: Shape, window: Shape, result: Shape) -> list[Layer]:
    part = (data[0], data[1] // groups, *data[2:])
    made = (result[0], result[1] // groups, *result[2:])
    split = rows.moving("Split", [data], part)
    convolutions = [rows.convolving("Conv", part, (made[1], part[1], *window), made)] * groups
    joined = rows.moving("Concat", [made] * groups, result)
    return [split, *convolutions, joined]


def _pooling_stages(data: Shape) -> Iterator[tuple[Shape, Shape, Shape]]:
    """Gives the input, the depthwise weights and the result of each layer that pools a whole map."""
    batch, channels, height, width = data
    while height * width > 1:
        before = (batch, channels, height, width)
        weights = (1, channels, min(height, WIDEST_WINDOW), min(width, WIDEST_WINDOW))
        height = hardware.runs_of(height, WIDEST_WINDOW)
        width = hardware.runs_of(width, WIDEST_WINDOW)
        yield before, weights, (batch, channels, height, width)


def _is_by_whole_factors(data: Shape, result: Shape) -> bool:
    return all(max(sizes) % min(sizes) == 0 for sizes in zip(data, result, strict=True))


def _max_pool_layers(node: NodeProto) -> int:
    """Counts the layers of a max pool. A window that is too wide is halved, and an odd one is halved twice."""
    widest = max(attribute(node, "kernel_shape"))
    if widest <= WIDEST_WINDOW:
        return 1
    return 4 if widest % 2 else 2
