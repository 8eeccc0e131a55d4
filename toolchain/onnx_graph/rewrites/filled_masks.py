"""Turns a mask that is filled into the scores into one that is added to them, which compilers fuse with attention."""

from onnx import ModelProto, NodeProto, TensorProto

from toolchain.onnx_graph.index import prune, replace_all, with_shapes
from toolchain.onnx_graph.masks import MASK_SIZE
from toolchain.onnx_graph.rewrites.editor import Editor, instead_of


def with_masks_added(model: ModelProto) -> ModelProto:
    """Replaces each Where(mask, -MASK_SIZE, scores) before a softmax. Layers with one mask share what is added.

    `model` must have its shapes inferred, and may be changed.
    """
    editor = Editor(model.graph)
    added: dict[str, str] = {}
    nodes = []
    for node in model.graph.node:
        if not _fills_scores(node, editor):
            nodes.append(node)
            continue
        mask, fill, scores = node.input
        if expand := editor.writer(mask, "Expand"):
            mask = expand.input[0]
        if mask not in added:
            ones = editor.step(node, "ones", "Cast", [mask], to=TensorProto.FLOAT)
            lowering = editor.step(node, "lowering", "Mul", [ones.output[0], fill])
            nodes += [ones, lowering]
            added[mask] = lowering.output[0]
        nodes.append(instead_of(node, "Add", [scores, added[mask]]))
    if not added:
        return model
    replace_all(model.graph.node, nodes)
    prune(model.graph)
    return with_shapes(model)


def _fills_scores(node: NodeProto, editor: Editor) -> bool:
    if node.op_type != "Where" or editor.scalar(node.input[1]) != -MASK_SIZE:
        return False
    mask, _, scores = node.input
    reader = editor.only_consumer(node.output[0])
    keeps_shape = editor.sizes(scores) == editor.sizes(node.output[0])
    return reader is not None and reader.op_type == "Softmax" and keeps_shape and mask not in editor.constants
