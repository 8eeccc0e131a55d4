"""Finds what in a graph does not depend on the data.

It runs the graph to learn those values and shapes, since shape inference can be wrong. It is wrong, for one, about a
pool with `ceil_mode` whose last window would start in the padding.
"""

from typing import NamedTuple

from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto, helper, numpy_helper

from toolchain.board.arrays import Tensors
from toolchain.onnx_graph.index import Index, copy_of, prune, reads, replace_all, shape_of, with_shapes
from toolchain.onnx_graph.runtime import Session

FILTERING = ("NonMaxSuppression", "NonZero", "Compress", "Unique")  # the data decides how much they give
BRANCHING = ("If", "Loop", "Scan")
# The inputs whose values decide the shape of an operator's result.
SHAPING = {
    **dict.fromkeys(("ConstantOfShape", "Range"), slice(None)),
    **dict.fromkeys(("Reshape", "Expand", "Tile", "TopK", "Pad", "OneHot", "Split"), slice(1, 2)),
    **dict.fromkeys(("Slice", "Resize", "Squeeze", "Unsqueeze"), slice(1, None)),
}


class Static(NamedTuple):
    """The tensors of a graph whose values, or whose shapes, do not depend on the data."""

    values: set[str]  # whose values are the same for all data
    shapes: set[str]  # whose shapes are the same for all data


def made_static(model: ModelProto, feed: Tensors) -> ModelProto:
    """Returns the model with every constant computed, and every fixed shape as onnxruntime gives it.

    Quantized weights stay quantized.
    """
    del model.graph.value_info[:]
    model = with_shapes(model)
    graph = model.graph
    index = Index(model.graph)
    fixed, shaped = find_static(graph, keep_integers=rounds_activations(graph))
    typed = [name for name in index.producer if name in index.values and index.values[name].type.tensor_type.elem_type]
    wanted = {name for node in graph.node if not fixed.issuperset(node.output) for name in reads(node)}
    folded = [name for name in typed if name in fixed and name in wanted and name not in index.outputs]
    measured = [name for name in typed if name in shaped]

    probe = copy_of(model)
    del probe.graph.value_info[:]
    probe.graph.node.extend(helper.make_node("Shape", [name], [f"{name}/its shape"]) for name in measured)
    probed = folded + [f"{name}/its shape" for name in measured]
    replace_all(probe.graph.output, [ValueInfoProto(name=name) for name in probed])
    prune(probe.graph)
    results = Session(probe, optimize=False)(feed) if probed else {}

    for name in index.producer.keys() & index.values.keys():
        kind = index.values[name].type
        if f"{name}/its shape" in results:
            shape = results[f"{name}/its shape"].tolist()
            kind.CopyFrom(helper.make_tensor_type_proto(kind.tensor_type.elem_type, shape))
    for name in folded:
        outputs = index.producer[name].output
        outputs[list(outputs).index(name)] = f"{name}/folded"
        graph.initializer.append(numpy_helper.from_array(results[name], name))
    replace_all(graph.value_info, [value for value in graph.value_info if value.name not in folded])
    prune(graph)
    return model


def rounds_activations(graph: GraphProto) -> bool:
    """Says whether a graph is quantized. One with int8 weights alone is a float graph in a small file."""
    fixed = find_static(graph).values
    return any(node.op_type == "DequantizeLinear" and node.output[0] not in fixed for node in graph.node)


def decided_by_data(graph: GraphProto) -> list[NodeProto]:
    """Returns the first nodes at which the data decides a shape, or which branch is taken."""
    shaped = find_static(graph).shapes
    written = {name for node in graph.node for name in node.output}
    return [
        node
        for node in graph.node
        if node.output[0] not in shaped and shaped.issuperset(written.intersection(reads(node)))
    ]


def unsettled_outputs(graph: GraphProto) -> dict[str, NodeProto]:
    """Returns the outputs whose length differs from sample to sample, each with the node that filters it."""
    index = Index(graph)
    filters = [node for node in graph.node if node.op_type in FILTERING]
    unsettled = {}
    for value in graph.output:
        if None not in shape_of(value):
            continue
        for node in filters:
            if node.output[0] in index.upstream([value.name]):
                unsettled[value.name] = node
                break
    return unsettled


def find_static(graph: GraphProto, *, keep_integers: bool = False) -> Static:
    """Finds the tensors that do not depend on the data. With `keep_integers`, dequantized weights count as varying."""
    values = {"", *(tensor.name for tensor in graph.initializer)}
    shapes = values | {value.name for value in graph.input}
    for node in graph.node:
        op = node.op_type
        shaping = node.input[SHAPING.get(node.op_type, slice(0))]
        varies = op.startswith("Random") or op in BRANCHING or (keep_integers and op == "DequantizeLinear")
        operands = node.input[:1] if op == "CastLike" else node.input  # its second input gives only a type
        reads_a_shape = op in ("Shape", "Size", "EyeLike") and node.input[0] in shapes
        if (values.issuperset(operands) and not varies) or reads_a_shape:
            values.update(node.output)
            shapes.update(node.output)
        elif shapes.issuperset(node.input) and values.issuperset(shaping) and op not in (*FILTERING, *BRANCHING):
            shapes.update(node.output)
    return Static(values=values, shapes=shapes)
