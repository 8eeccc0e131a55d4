"""Converts a graph to float16, except for the nodes whose values come near its limit."""

from collections.abc import Iterable

from onnx import GraphProto, ModelProto, TensorProto, helper
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from toolchain.board.arrays import Tensors
from toolchain.onnx_graph.index import Index, attribute, prune, redirect, with_shapes
from toolchain.onnx_graph.peaks import FLOAT16_MAX, FLOAT16_SAFE, measure_peaks


def nodes_needing_float32(model: ModelProto, feed: Iterable[Tensors]) -> list[str]:
    """Lists the nodes whose values are too large for float16.

    A large tensor's writer and its readers are all among them, so that it is never cast.
    """
    model = with_shapes(model)
    nodes = list(model.graph.node)
    peaks = measure_peaks(model, nodes, feed)
    return [node.name for node in nodes if peaks.of_node(node) > FLOAT16_SAFE]


def in_float16(model: ModelProto, float32_nodes: list[str]) -> ModelProto:
    """Converts a model to float16, except for the named nodes. Its inputs and outputs stay float32."""
    halved = OnnxModel(
        convert_float_to_float16(model, keep_io_types=True, max_finite_val=FLOAT16_MAX, node_block_list=float32_nodes)
    )
    halved.topological_sort(is_deterministic=True)
    converted: ModelProto = halved.model
    _skip_round_trips(converted.graph)
    return converted


def _skip_round_trips(graph: GraphProto) -> None:
    """Removes the casts to float16 and back between two float32 nodes, where the value would overflow after all."""
    index = Index(graph)
    for node in graph.node:
        if node.op_type != "Cast" or attribute(node, "to") != TensorProto.FLOAT:
            continue
        halving = index.producer.get(node.input[0])
        if halving is None or halving.op_type != "Cast" or attribute(halving, "to") != TensorProto.FLOAT16:
            continue
        exact = halving.input[0]
        if not index.is_float(exact):
            continue
        if node.output[0] in index.outputs:
            node.CopyFrom(helper.make_node("Identity", [exact], node.output, node.name))
        else:
            redirect(graph, node.output[0], exact)
    prune(graph)
