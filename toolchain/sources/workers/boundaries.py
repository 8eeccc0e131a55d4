"""Gives a graph float32 at both ends, which is what every later step feeds and reads."""

from dataclasses import dataclass

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import Index, attribute, redirect, replace_all
from toolchain.records.source import Preprocessing

BYTES = (TensorProto.UINT8, TensorProto.INT8)
OTHER_FLOATS = (TensorProto.FLOAT16, TensorProto.DOUBLE)
MOVING = ("Transpose", "Reshape", "Identity", "Squeeze", "Unsqueeze")
PICKING = ("Flatten", "Slice", "Split", "Gather", "GatherND", "MaxPool", "DepthToSpace", "SpaceToDepth")


@dataclass(frozen=True)
class Affine:
    """The grid of a quantized tensor, on which real = (integer - zero_point) * scale."""

    scale: float
    zero_point: int

    @property
    def as_preprocessing(self) -> Preprocessing:
        """The preprocessing of a model whose input has this grid. A model that takes bytes takes pixels."""
        return Preprocessing(scale=self.scale, mean=self.zero_point * self.scale, std=1.0)

    def real(self, integers: Array) -> Array:
        return ((integers.astype(np.float32) - self.zero_point) * self.scale).astype(np.float32)


def to_float32(graph: GraphProto) -> bool:
    """Converts a float16 or float64 model, and says whether it was one."""
    tensors = list(graph.initializer)
    for node in graph.node:
        for each in node.attribute:
            tensors.append(each.t)
            if node.op_type == "Cast" and each.name == "to" and each.i in OTHER_FLOATS:
                each.i = TensorProto.FLOAT
    others = [tensor for tensor in tensors if tensor.data_type in OTHER_FLOATS]
    for tensor in others:
        values = numpy_helper.to_array(tensor).astype(np.float32)
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.type.tensor_type.elem_type in OTHER_FLOATS:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    return bool(others)


def open_byte_inputs(graph: GraphProto) -> dict[str, Affine]:
    """Makes quantized inputs, and bytes that are only cast, take the reals that they stand for. Returns their grids."""
    grids = {}
    for value in graph.input:
        if value.type.tensor_type.elem_type not in BYTES:
            continue
        index = Index(graph)
        reader = _first_reader(value.name, index)
        if reader is None:
            continue
        if reader.op_type == "Cast" and attribute(reader, "to") == TensorProto.FLOAT:
            grids[value.name] = Affine(scale=1.0, zero_point=0)
        elif reader.op_type == "DequantizeLinear" and (affine := _affine(reader, index)):
            grids[value.name] = affine
            quantized = f"{value.name}/quantized"
            quantize = helper.make_node("QuantizeLinear", [value.name, *reader.input[1:]], [quantized], quantized)
            redirect(graph, value.name, quantized)
            replace_all(graph.node, [quantize, *graph.node])
        else:
            continue
        value.type.tensor_type.elem_type = TensorProto.FLOAT
    return grids


def open_byte_outputs(graph: GraphProto) -> dict[str, Affine]:
    """Makes quantized outputs give the reals that they stand for. Returns their grids."""
    grids = {}
    for value in graph.output:
        index = Index(graph)
        rounding = _rounding_of(value.name, index)
        if rounding is not None and (affine := _affine(rounding, index)):
            grids[value.name] = affine
            quantized = f"{value.name}/quantized"
            redirect(graph, value.name, quantized)
            written = index.producer[value.name].output
            written[list(written).index(value.name)] = quantized
            graph.node.append(helper.make_node("DequantizeLinear", [quantized, *rounding.input[1:]], [value.name]))
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    return grids


def _rounding_of(name: str, index: Index) -> NodeProto | None:
    """Finds a QuantizeLinear on whose grid these integers lie. They may since have been moved, picked or joined."""
    writer = index.producer.get(name)
    if writer is None or writer.op_type == "QuantizeLinear":
        return writer
    if writer.op_type in (*MOVING, *PICKING):
        return _rounding_of(writer.input[0], index)
    if writer.op_type != "Concat":
        return None
    roundings = [_rounding_of(each, index) for each in writer.input]
    grids = {_affine(each, index) if each else None for each in roundings}
    return roundings[0] if len(grids) == 1 else None


def _first_reader(name: str, index: Index) -> NodeProto | None:
    """Finds the first node that makes real values of these integers, which may first be moved, picked or joined."""
    waiting = list(index.consumers[name])
    for reader in waiting:  # The list grows as the integers are followed.
        if reader.op_type in ("DequantizeLinear", "Cast"):
            return reader
        if reader.op_type in (*MOVING, *PICKING, "Concat"):
            following = [node for output in reader.output for node in index.consumers[output]]
            waiting += [node for node in following if node not in waiting]
    return None


def _affine(node: NodeProto, index: Index) -> Affine | None:
    """Returns the grid of a Q or DQ node, if it has one for the whole tensor."""
    scale = index.constant(node.input[1])
    zero_point = index.constant(node.input[2]) if len(node.input) > 2 else np.zeros(1)
    if scale is None or zero_point is None or scale.size != 1:
        return None
    return Affine(scale=float(scale.item()), zero_point=int(zero_point.item()))
