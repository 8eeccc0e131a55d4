"""Keeps channels first where a graph transposes a feature map only to work on it element by element.

Import cancels two transposes that enclose such nodes. This takes those that are left in a model from TensorFlow, where
several paths leave the stretch or a second operand enters it, as in squeeze-and-excite.
"""

from collections.abc import Iterator

import numpy as np
from onnx import NodeProto

from toolchain.onnx_graph.index import attribute
from toolchain.onnx_graph.layout import TO_NCHW, TO_NHWC
from toolchain.onnx_graph.speedups.channels import BY_VALUE
from toolchain.onnx_graph.speedups.draft import Change, Draft


def keep_channels_first(node: NodeProto, graph: Draft) -> Iterator[Change]:
    """Proposes to do the elementwise nodes after a Transpose to NHWC in NCHW."""
    if not _transposes(node, TO_NHWC) or not graph.is_map(node.input[0]):
        return
    change = Change(f"keep channels first after {node.name}", graph)
    moved = {node.output[0]: node.input[0]}  # for a map with its channels last, the same with them first
    for step in graph.nodes:
        if moved.keys().isdisjoint(step.input) or not _works_in_any_layout(step, graph):
            continue
        old = step.output[0]
        inputs = [moved.get(name) or _operand(name, change, graph) for name in step.input]
        back = next((reader for reader in graph.consumers[old] if _transposes(reader, TO_NCHW)), None)
        if back is None:
            moved[old] = change.fresh(f"{old}/channels_first")
            change.sources[moved[old]] = old
        else:
            moved[old] = back.output[0]
        change.redo(step, inputs, [moved[old]])
        change.add("Transpose", [moved[old]], old, perm=TO_NHWC)  # dropped, unless something else reads it
    if change.nodes:
        yield change


def _transposes(node: NodeProto, order: list[int]) -> bool:
    return node.op_type == "Transpose" and not node.domain and attribute(node, "perm") == order


def _works_in_any_layout(node: NodeProto, graph: Draft) -> bool:
    if node.op_type not in BY_VALUE or node.domain or not graph.is_map(node.output[0]):
        return False
    return all(name in graph.constants or graph.is_map(name) for name in node.input if name)


def _operand(name: str, change: Change, graph: Draft) -> str:
    """Returns the name of a tensor that enters the stretch, once its channels come first."""
    if not name or (graph.scalar(name) is not None):
        return name
    if (values := graph.constant(name)) is not None:
        return change.store(f"{name}/channels_first", np.array(values, ndmin=4).transpose(TO_NCHW))
    shape = [graph.sizes(name)[axis] for axis in TO_NCHW]
    if (writer := graph.writer(name, "Transpose", "Reshape")) is not None:
        is_one_pixel = writer.op_type == "Reshape" and shape[2:] == [1, 1] and graph.sizes(writer.input[0]) == shape
        if is_one_pixel or _transposes(writer, TO_NHWC):
            return str(writer.input[0])
    result = change.fresh(f"{name}/channels_first")
    change.sources[result] = name
    change.add("Transpose", [name], result, perm=TO_NCHW)
    return result
