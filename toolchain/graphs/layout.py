"""Moves an input's channel axis, leaving what the graph computes as it is."""

from onnx import GraphProto, helper

from toolchain.graphs.index import Index, attribute, redirect, replace_all, set_shape, shape_of

TO_NCHW, TO_NHWC = [0, 3, 1, 2], [0, 2, 3, 1]


def transpose_input(graph: GraphProto, name: str, *, to: list[int]) -> None:
    """Makes the input arrive transposed by `to`."""
    value = next(each for each in graph.input if each.name == name)
    shape = shape_of(value)
    set_shape(value, [shape[axis] for axis in to])
    del graph.value_info[:]

    index = Index(graph)
    reader = index.only_consumer(name)
    # Per-tensor quantization does not care about the order of axes.
    while reader is not None and reader.op_type in ("QuantizeLinear", "DequantizeLinear"):
        reader = index.only_consumer(reader.output[0])
    if reader is not None and reader.op_type == "Transpose" and attribute(reader, "perm") == to:
        reader.op_type = "Identity"
        del reader.attribute[:]
        return
    restored = f"{name}/transposed"
    redirect(graph, name, restored)
    back = helper.make_node("Transpose", [name], [restored], restored, perm=TO_NHWC if to == TO_NCHW else TO_NCHW)
    replace_all(graph.node, [back, *graph.node])
