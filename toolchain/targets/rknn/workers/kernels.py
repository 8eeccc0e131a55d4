"""Finds the layers that the compiler has left to the CPU, and that the board's runtime cannot run."""

from collections.abc import Callable, Collection

from onnx import NodeProto

from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.exporting import Exportable
from toolchain.quantize.workers.selection import WEIGHTED
from toolchain.targets.rknn.chips import SMALL_RUNTIME, Chip
from toolchain.targets.rknn.rates.layer import Layer
from toolchain.targets.rknn.workers.layers import Table
from toolchain.targets.rknn.workers.matching import node_behind

RESHAPING = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")


def unrunnable_layers(table: Table, model: Exportable, chip: Chip, vouched: Collection[str]) -> list[Layer]:
    """Returns the layers that a board would refuse. `vouched` are operators that the user knows it to run."""
    layers = [layer for layer in table.on_cpu if layer.op not in vouched]
    lacking = [layer for layer in layers if layer.op not in chip.cpu_operators]
    limited = [layer for layer in layers if layer.op in LIMITED_KERNELS]
    if chip.cpu_operators != SMALL_RUNTIME or not limited:
        return lacking

    index = Index(model.structure)
    on_cpu = {node.name for layer in table.on_cpu if (node := node_behind(layer.label, index)) is not None}
    for layer in limited:
        node = node_behind(layer.label, index)
        if node is None or node.op_type != layer.op or not LIMITED_KERNELS[layer.op](node, index, on_cpu):
            lacking.append(layer)
    return lacking


def _divides_maps(node: NodeProto, index: Index, on_cpu: Collection[str]) -> bool:
    """Says whether a Div's operands are in the NPU's own layout. With any other, `rknn_run` fails."""
    return all(_is_in_npu_layout(name, index, on_cpu) for name in node.input)


def _is_in_npu_layout(tensor: str, index: Index, on_cpu: Collection[str]) -> bool:
    """Says whether this is a map that the NPU computes, or that one of its convolutions reads."""
    if tensor in index.constants or len(index.shape(tensor)) != 4:
        return False
    if any(reader.op_type in WEIGHTED for reader in index.consumers[tensor]):
        return True
    producer = index.producer.get(tensor)
    return producer is not None and producer.name not in on_cpu and producer.op_type not in RESHAPING


def _scatters_computed_values(node: NodeProto, index: Index, _: Collection[str]) -> bool:
    """Says whether a ScatterND's updates are computed. Constant ones crash the program."""
    return node.input[2] not in index.constants


# Kernels of the small runtime 2.3.2 that take only some operands.
LIMITED_KERNELS: dict[str, Callable[[NodeProto, Index, Collection[str]], bool]] = {
    "Div": _divides_maps,
    "ScatterND": _scatters_computed_values,
}
