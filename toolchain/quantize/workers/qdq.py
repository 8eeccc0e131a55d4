"""Exports encodings as a QDQ graph, or as a float graph that holds the rounded constants.

Neural Compressor's own writer leaves Add, Mul, Concat and more without Q/DQ, which an NPU then runs in
float16 without a word. Here every tensor between int8 operators has a scale.
"""

import onnx
from onnx import ModelProto, NodeProto, helper, numpy_helper

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import Index, copy_of, opset_of, prune, replace_all, with_shapes
from toolchain.quantize.workers.encodings import Encodings
from toolchain.quantize.workers.grids import Grid, Rounded
from toolchain.quantize.workers.selection import activations_read

WIDE_OPSET = 21  # from which Q/DQ take 16 bits


def write_qdq(model: ModelProto, encodings: Encodings) -> ModelProto:
    """Gives the model in QDQ form. `model` must have its shapes inferred, and is left as it is."""
    is_wide = any(encodings.grid_of(name).bits > 8 for name in encodings.rounded)
    if is_wide and opset_of(model) < WIDE_OPSET:
        model = with_shapes(onnx.version_converter.convert_version(model, WIDE_OPSET))
        model.ir_version = max(model.ir_version, 10)
    return _Writer(model, encodings).write()


def with_rounded_constants(model: ModelProto, encodings: Encodings) -> ModelProto:
    """Gives the float graph with the weights and biases that the chip will have, under the names of `operand_name`."""
    index = Index(model.graph)
    result = copy_of(model)
    for node in result.graph.node:
        if node.name in encodings.integer_nodes:
            for position, constant in encodings.constants_of(node, index).items():
                name = operand_name(node, position)
                result.graph.initializer.append(numpy_helper.from_array(constant.values, name))
                _set_operand(node, position, name)
    prune(result.graph)
    return result


def operand_name(node: NodeProto, position: int) -> str:
    """Names a rounded constant. Each node has its own, since nodes that share one may round it differently."""
    return f"{node.name}/operand{position}"


def _set_operand(node: NodeProto, position: int, name: str) -> None:
    replace_all(node.input, [*node.input[:position], name, *node.input[position + 1 :]])


class _Writer:
    def __init__(self, model: ModelProto, encodings: Encodings) -> None:
        self._source = model
        self._encodings = encodings
        self._index = Index(model.graph)
        self._nodes: list[NodeProto] = []
        self._constants: dict[str, Array] = {}
        self._copies: dict[str, str] = {}  # the rounded copy of each tensor whose other readers keep the exact values

    def write(self) -> ModelProto:
        source = self._source
        for original in source.graph.node:
            node = NodeProto()
            node.CopyFrom(original)
            if node.name in self._encodings.integer_nodes:
                self._write_integer(node)
            else:
                self._nodes.append(node)
        model = copy_of(source)
        graph = model.graph
        replace_all(graph.node, self._nodes)
        del graph.value_info[:]
        prune(graph)  # before the integers are added, which it would copy
        graph.initializer.extend(numpy_helper.from_array(values, name) for name, values in self._constants.items())
        return model

    def _write_integer(self, node: NodeProto) -> None:
        rounded = self._encodings.rounded
        for name in activations_read(node, self._index):
            if name in rounded and rounded[name].on_reading and name not in self._copies:
                self._copies[name] = f"{name}/rounded"
                self._round(name, source=name, result=self._copies[name])
        for position, constant in self._encodings.constants_of(node, self._index).items():
            self._store(node, position, constant)
        replace_all(node.input, [self._copies.get(name, name) for name in node.input])

        self._nodes.append(node)
        for position, name in enumerate(node.output):
            if name in rounded:
                node.output[position] = f"{name}/exact"
                self._round(name, source=node.output[position], result=name)

    def _round(self, name: str, *, source: str, result: str) -> None:
        parameters = self._parameters(name, self._encodings.grid_of(name))
        self._nodes += [
            helper.make_node("QuantizeLinear", [source, *parameters], [f"{name}/int8"], f"{name}/quantize"),
            helper.make_node("DequantizeLinear", [f"{name}/int8", *parameters], [result], f"{name}/dequantize"),
        ]

    def _store(self, node: NodeProto, position: int, constant: Rounded) -> None:
        name = operand_name(node, position)
        self._constants[f"{name}/int"] = constant.integers
        inputs = [f"{name}/int", *self._parameters(name, constant.grid)]
        self._nodes.append(helper.make_node("DequantizeLinear", inputs, [name], name, axis=constant.grid.axis))
        _set_operand(node, position, name)

    def _parameters(self, name: str, grid: Grid) -> list[str]:
        parameters = {f"{name}/scale": grid.scale, f"{name}/zero_point": grid.zero_point}
        self._constants |= parameters
        return list(parameters)
