"""Sources from other converters move integers between a Q and its DQ. The translation knows only floats."""

from onnx import GraphProto, NodeProto, helper

from toolchain.onnx_graph.index import Index, prune, replace_all

MOVING = ("Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Slice", "Split")


def pair_up(graph: GraphProto) -> None:
    """Puts a DQ right behind each such Q, in place of the later ones."""
    index, nodes = Index(graph), []
    for node in graph.node:
        nodes.append(node)
        after = _until_dequantized(node.output[0], index) if node.op_type == "QuantizeLinear" else None
        if not after or all(each.op_type == "DequantizeLinear" for each in after):
            continue
        real, node.output[0] = node.output[0], f"{node.output[0]}/integer"
        nodes.append(helper.make_node("DequantizeLinear", [node.output[0], *node.input[1:]], [real], f"{real}/real"))
        for each in after:
            if each.op_type == "DequantizeLinear":
                each.CopyFrom(helper.make_node("Identity", each.input[:1], each.output, each.name))
    replace_all(graph.node, nodes)
    del graph.value_info[:]
    prune(graph)


def _until_dequantized(name: str, index: Index) -> list[NodeProto] | None:
    """All that reads these integers, unless something computes with them."""
    found = list(index.consumers[name])
    for reader in index.consumers[name]:
        if reader.op_type != "DequantizeLinear":
            further = (
                [_until_dequantized(each, index) for each in reader.output] if reader.op_type in MOVING else [None]
            )
            if None in further:
                return None
            found += [node for each in further for node in each or ()]
    return None if name in index.outputs else found
