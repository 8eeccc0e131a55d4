"""Chooses a graph's outputs, and cuts it into a head for the accelerator and a tail for the host."""

from collections.abc import Sequence

from onnx import ModelProto, NodeProto, helper

from toolchain.errors import BuildError, abbreviate, suggest
from toolchain.onnx_graph.cost import MOST_ON_HOST, MULTIPLYING, mac_share
from toolchain.onnx_graph.heads import decoding
from toolchain.onnx_graph.index import Index, copy_of, downstream, prune, reads, replace_all, with_shapes
from toolchain.onnx_graph.static import decided_by_data
from toolchain.onnx_graph.unsigned import prevent_saturation
from toolchain.sources.shapes import plain


def find_tensors(model: ModelProto, names: Sequence[str], key: str) -> list[str]:
    """Each name's tensor. A node's name stands for its output, since viewers show nodes first."""
    known = {node.name: node.output[0] for node in model.graph.node if node.name}
    known |= {name: name for node in model.graph.node for name in node.output}
    known = {plain(name): tensor for name, tensor in known.items()} | known
    for name in names:
        if plain(name) not in known and name not in known:
            raise BuildError(f"`{key}` in models.toml names {name!r}, which the model lacks. {suggest(name, known)}")
    return list(dict.fromkeys(known.get(name) or known[plain(name)] for name in names))


def past_quantization(model: ModelProto, tensors: Sequence[str]) -> list[str]:
    """In a quantized graph, moves each cut behind the Q/DQ pair, so that the head keeps that scale."""
    index = Index(model.graph)
    moved = []
    for name in tensors:
        for op in ("QuantizeLinear", "DequantizeLinear"):
            if (reader := index.only_consumer(name)) is not None and reader.op_type == op:
                name = reader.output[0]
        moved.append(name)
    return moved


def set_outputs(model: ModelProto, tensors: Sequence[str]) -> None:
    values = Index(with_shapes(model).graph).values
    for name in tensors:
        if name not in values:
            raise BuildError(f"The type of the tensor {name!r} cannot be worked out.", "Name one nearer the input.")
    replace_all(model.graph.output, [values[name] for name in tensors])
    prune(model.graph)


def split(model: ModelProto, cut: Sequence[str], outputs: Sequence[str]) -> tuple[ModelProto, ModelProto]:
    """The head ends at the cut. The tail takes all of the head's outputs, and gives the model's."""
    index = Index(model.graph)
    inputs = {value.name for value in model.graph.input}
    untouched = [name for name in outputs if index.upstream([name]).isdisjoint(cut)]
    seam = [*cut, *untouched]
    behind = index.upstream(outputs, seam)
    if not behind.isdisjoint(inputs):
        before = index.upstream(seam)
        bypass = [
            name
            for name in sorted((behind & before) - set(seam) - index.constants.keys())
            if any(before.isdisjoint(reader.output) for reader in index.consumers[name])
        ]
        raise BuildError(
            f"`cut` in models.toml does not cut the model in two: what follows also reads {abbreviate(bypass)}.",
            "Add those tensors to `cut`, or cut elsewhere.",
        )
    head = copy_of(model)
    tail = copy_of(model)
    set_outputs(head, seam)
    replace_all(tail.graph.output, [index.values[name] for name in outputs])
    prune(tail.graph, seam)
    replace_all(tail.graph.input, head.graph.output)
    del tail.graph.value_info[:]
    prevent_saturation(tail.graph)  # a tail runs in a plain session
    return head, tail


def split_off_head(model: ModelProto, head: str) -> tuple[ModelProto, ModelProto | None]:
    """Cuts the model as its `head` asks. Picking is slow on an accelerator, and int8 cannot hold its indexes."""
    last = decoding(model.graph) if head != "model" else []
    if last and (head == "host" or _picks(last, Index(model.graph))):
        body, tail = split_where_data_decides(*_with_last_layers_rounded(model, last))
        if tail:
            return body, tail
    return split_where_data_decides(model)


def _picks(nodes: Sequence[NodeProto], index: Index) -> bool:
    """Whether these nodes rank values, or look some up where others are highest, as MoveNet and CenterNet do."""
    if any(node.op_type == "TopK" for node in nodes):
        return True
    places = index.upstream(node.input[1] for node in nodes if node.op_type.startswith("Gather"))
    return any(node.op_type in ("ArgMax", "ArgMin") and node.output[0] in places for node in nodes)


def _with_last_layers_rounded(model: ModelProto, last: Sequence[NodeProto]) -> tuple[ModelProto, list[NodeProto]]:
    """Takes the rounding of a quantized graph's last layers out of the nodes for the host, and gives the rest.

    Without it those layers would run in float. Where integers flow on, a copy of the model makes them real and rounds
    them again, which changes no value, so that the cut has real values to hand over.
    """
    model = copy_of(model)
    graph = model.graph
    index = Index(graph)
    for_host = {node.output[0] for node in last}
    nodes: list[NodeProto] = []
    for node in list(graph.node):
        nodes.append(node)
        if node.op_type != "QuantizeLinear" or node.output[0] not in for_host:
            continue
        if _before_activation(node.input[0], index) in for_host:
            continue
        integers = node.output[0]
        reader = index.only_consumer(integers)
        for_host.discard(node.input[0])
        if reader and reader.op_type == "DequantizeLinear":
            for_host -= {integers, reader.output[0]}
        else:
            nodes += _round_trip(node)
    replace_all(graph.node, nodes)
    return with_shapes(model), [node for node in nodes if node.output[0] in for_host]


def _before_activation(name: str, index: Index) -> str:
    writer = index.producer.get(name)
    return writer.input[0] if writer and writer.op_type in ("Relu", "Clip") else name


def _round_trip(quantize: NodeProto) -> list[NodeProto]:
    """Gives this node another output, and makes the two nodes that lead from that to its old one."""
    integers = quantize.output[0]
    grid = quantize.input[1:]
    first = f"{integers}/integers"
    real = f"{integers}/real"
    quantize.output[0] = first
    nodes = [
        helper.make_node("DequantizeLinear", [first, *grid], [real], name=real),
        helper.make_node("QuantizeLinear", [real, *grid], [integers], name=f"{integers}/again"),
    ]
    for node in nodes:
        node.attribute.extend(each for each in quantize.attribute if each.name == "axis")
    return nodes


def split_where_data_decides(model: ModelProto, also: Sequence[NodeProto] = ()) -> tuple[ModelProto, ModelProto | None]:
    """No accelerator branches, or has shapes that vary. That part goes to the host, unless it is much of the model."""
    graph = model.graph
    index = Index(model.graph)
    later = downstream(graph, {name for node in (*decided_by_data(graph), *also) for name in node.output})
    # Masks and indices that lead up to it go along, since an accelerator gives only real values.
    rounded = {node.output[0] for node in graph.node if node.op_type == "QuantizeLinear"}
    given = {name for name in index.producer.keys() - later if index.is_float(name) or name in rounded}
    later = downstream(graph, (index.upstream(later, stop=given) - given) & index.producer.keys())
    for_host = [node for node in graph.node if node.output[0] in later]
    read = dict.fromkeys(name for node in for_host for name in reads(node) if name not in later)
    # The tail has its own copy of a quantized constant.
    inputs = {value.name for value in graph.input}
    seam = [name for name in read if name in index.producer and not inputs.isdisjoint(index.upstream([name]))]
    nested = (inner.op_type for node in for_host for each in node.attribute for inner in each.g.node)
    if not seam or mac_share(for_host, graph) > MOST_ON_HOST or inputs & read.keys() or set(MULTIPLYING) & set(nested):
        return model, None
    outputs = [value.name for value in graph.output]
    return split(model, list(dict.fromkeys([*seam, *(name for name in outputs if name not in later)])), outputs)


def move_to_tail(model: ModelProto, tail: ModelProto | None, nodes: list[NodeProto]) -> tuple[ModelProto, ModelProto]:
    """What these last nodes read becomes the head's outputs, and they go before any tail that there is."""
    index = Index(model.graph)
    inside = {name for node in nodes for name in node.output}
    read = [name for node in reversed(nodes) for name in reads(node) if name in index.producer and name not in inside]
    outputs = [each.name for each in model.graph.output]
    seam = dict.fromkeys([*read, *(name for name in outputs if name not in inside)])
    head, joined = split(model, list(seam), outputs)
    if tail:
        later = copy_of(tail).graph
        known = {tensor.name for tensor in joined.graph.initializer}
        joined.graph.initializer.extend(tensor for tensor in later.initializer if tensor.name not in known)
        joined.graph.node.extend(later.node)
        replace_all(joined.graph.output, later.output)
    return with_shapes(head), joined
