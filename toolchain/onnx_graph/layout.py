"""Finds an input's channel axis, and moves it, leaving what the graph computes as it is."""

from onnx import GraphProto, helper

from toolchain.onnx_graph.index import Index, attribute, redirect, replace_all, set_shape, shape_of

TO_NCHW = [0, 3, 1, 2]
TO_NHWC = [0, 2, 3, 1]
CHANNELS_FIRST = (
    "Conv",
    "ConvTranspose",
    "MaxPool",
    "AveragePool",
    "GlobalAveragePool",
    "GlobalMaxPool",
    "BatchNormalization",
    "InstanceNormalization",
    "SpaceToDepth",
    "DepthToSpace",
)
AXIS_KEEPING = (
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Cast",
    "Identity",
    "QuantizeLinear",
    "DequantizeLinear",
    "Clip",
    "Relu",
    "Pad",
    "Slice",
    "Split",
    "Concat",
    "Resize",
)


def layout_read(graph: GraphProto, name: str) -> str | None:
    """Returns the layout in which the first convolutions and pools read an input of four axes, if they agree."""
    index = Index(graph)
    found = set()
    waiting: list[tuple[str, tuple[int, ...]]] = [(name, (0, 1, 2, 3))]
    seen = set()
    while waiting:
        tensor, axes = waiting.pop()
        for node in index.consumers[tensor]:
            order = attribute(node, "perm", ()) if node.op_type == "Transpose" else ()
            if node.op_type in CHANNELS_FIRST and node.input[0] == tensor:
                found.add(axes)
            elif (len(order) == 4 or node.op_type in AXIS_KEEPING) and node.output[0] not in seen:
                seen.add(node.output[0])
                moved = tuple(axes[axis] for axis in order) if order else axes
                waiting.append((node.output[0], moved))
    if found == {(0, 1, 2, 3)}:
        return "nchw"
    if found == {tuple(TO_NCHW)}:
        return "nhwc"
    return None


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
