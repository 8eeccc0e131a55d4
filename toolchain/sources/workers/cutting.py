"""Chooses a graph's outputs, and cuts it into a head for the accelerator and a tail for the host."""

from collections.abc import Sequence

from onnx import GraphProto, ModelProto, NodeProto, helper

from toolchain.errors import BuildError, abbreviate, suggest
from toolchain.onnx_graph.branches import choices
from toolchain.onnx_graph.cost import MOST_ON_HOST, MULTIPLYING, mac_share
from toolchain.onnx_graph.heads import decoding
from toolchain.onnx_graph.index import Index, copy_of, downstream, prune, reads, redirect_node, replace_all, with_shapes
from toolchain.onnx_graph.static import decided_by_data
from toolchain.onnx_graph.unsigned import prevent_saturation
from toolchain.sources.shapes import plain


def find_tensors(model: ModelProto, names: Sequence[str], key: str) -> list[str]:
    """Returns the tensors that the setting `key` names.

    A node's name stands for its output, since viewers show nodes first.
    """
    known = {node.name: node.output[0] for node in model.graph.node if node.name}
    known |= {name: name for node in model.graph.node for name in node.output}
    known = {plain(name): tensor for name, tensor in known.items()} | known
    for name in names:
        if plain(name) not in known and name not in known:
            raise BuildError(f"`{key}` in models.toml names {name!r}, which the model lacks. {suggest(name, known)}")
    return list(dict.fromkeys(known.get(name) or known[plain(name)] for name in names))


def past_quantization(model: ModelProto, tensors: Sequence[str]) -> list[str]:
    """Moves each cut of a quantized graph behind its Q/DQ pair, so that the head keeps that scale."""
    index = Index(model.graph)
    moved = []
    for name in tensors:
        for op in ("QuantizeLinear", "DequantizeLinear"):
            reader = index.only_consumer(name)
            if reader is not None and reader.op_type == op:
                name = reader.output[0]
        moved.append(name)
    return moved


def set_outputs(model: ModelProto, tensors: Sequence[str]) -> None:
    """Makes these tensors the model's outputs, and drops all that they do not need."""
    values = Index(with_shapes(model).graph).values
    for name in tensors:
        if name not in values:
            raise BuildError(f"The type of the tensor {name!r} cannot be worked out.", "Name one nearer the input.")
    replace_all(model.graph.output, [values[name] for name in tensors])
    prune(model.graph)


def split(model: ModelProto, cut: Sequence[str], outputs: Sequence[str]) -> tuple[ModelProto, ModelProto]:
    """Returns a head that ends at the cut, and a tail that takes all of the head's outputs and gives `outputs`."""
    index = Index(model.graph)
    inputs = {value.name for value in model.graph.input}
    untouched = [name for name in outputs if index.upstream([name]).isdisjoint(cut)]
    seam = [*cut, *untouched]
    behind = index.upstream(outputs, seam)
    if not behind.isdisjoint(inputs):
        bypass = _bypassing(seam, behind, index)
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
    prevent_saturation(tail.graph)  # A tail runs in a plain session.
    return head, tail


def _bypassing(seam: Sequence[str], behind: set[str], index: Index) -> list[str]:
    """Returns the tensors before a seam that a node behind it reads."""
    before = index.upstream(seam)
    shared = (behind & before) - set(seam) - index.constants.keys()
    bypass = []
    for name in sorted(shared):
        if any(before.isdisjoint(reader.output) for reader in index.consumers[name]):
            bypass.append(name)
    return bypass


def split_off_head(model: ModelProto, head: str) -> tuple[ModelProto, ModelProto | None]:
    """Cuts the model as its `head` asks. Picking is slow on an accelerator, and int8 cannot hold its indexes."""
    last = decoding(model.graph) if head != "model" else []
    if last and (head == "host" or _picks(last, Index(model.graph))):
        rounded, for_host = _with_last_layers_rounded(model, last)
        body, tail = split_where_data_decides(rounded, also=for_host)
        if tail:
            return body, tail
    return split_where_data_decides(model)


def _picks(nodes: Sequence[NodeProto], index: Index) -> bool:
    """Says whether these nodes rank values, or look some up where others are highest, as MoveNet and CenterNet do."""
    if any(node.op_type == "TopK" for node in nodes):
        return True
    places = index.upstream(node.input[1] for node in nodes if node.op_type.startswith("Gather"))
    return any(node.op_type in ("ArgMax", "ArgMin") and node.output[0] in places for node in nodes)


def _with_last_layers_rounded(model: ModelProto, last: Sequence[NodeProto]) -> tuple[ModelProto, list[NodeProto]]:
    """Keeps the rounding of a quantized graph's last layers with those layers, which would otherwise run in float.

    Returns a copy of the model, and those of the `last` nodes that are left for the host. Where integers flow on, the
    copy makes them real and rounds them again. That changes no value, and gives the cut real values to hand over.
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
    """Moves to the host whatever branches or has shapes that vary, with the nodes in `also` and all that follows.

    No accelerator runs such nodes. The model stays whole if they are much of it.
    """
    deciding = decided_by_data(model.graph)
    if choosing := choices(model.graph):  # An accelerator can run these, if much of the model follows them.
        head, tail = _split_before(model, [*deciding, *also, *choosing], hands_on_inputs=True)
        if tail:
            return head, tail
    branches = any(node.op_type == "If" for node in deciding)
    return _split_before(model, [*deciding, *also], hands_on_inputs=branches)


def _split_before(
    model: ModelProto, first_nodes: Sequence[NodeProto], *, hands_on_inputs: bool
) -> tuple[ModelProto, ModelProto | None]:
    """Moves these nodes and all that follows to the host, unless they are much of the model.

    They may read the model's float inputs only if the head `hands_on_inputs`, as further outputs.
    """
    whole = model
    on_host = _tensors_for_host(model.graph, first_nodes)
    if hands_on_inputs:
        model = _with_inputs_handed_on(model, on_host)
    graph = model.graph
    index = Index(graph)
    inputs = {value.name for value in graph.input}
    host_nodes = [node for node in graph.node if node.output[0] in on_host]
    read = _read_from_outside(host_nodes, on_host)
    # What does not depend on the inputs is a quantized constant, of which the tail has its own copy.
    seam = [name for name in read if name in index.producer and not inputs.isdisjoint(index.upstream([name]))]
    if not seam or not inputs.isdisjoint(read) or _is_too_much_for_host(host_nodes, graph):
        return whole, None
    if all(index.producer[name].op_type == "Identity" for name in seam):  # Nothing would be left for the accelerator.
        return whole, None
    outputs = [value.name for value in graph.output]
    seam += [name for name in outputs if name not in on_host and name not in seam]
    return split(model, seam, outputs)


def _with_inputs_handed_on(model: ModelProto, on_host: set[str]) -> ModelProto:
    """Returns a model in which the host's nodes read a copy of each float input, which a head can give as an output."""
    model = copy_of(model)
    graph = model.graph
    index = Index(graph)
    for value in graph.input:
        readers = [node for node in index.consumers[value.name] if node.output[0] in on_host]
        if not readers or not index.is_float(value.name):
            continue
        copy = f"{value.name}/for_host"
        for node in readers:
            redirect_node(node, value.name, copy)
        graph.node.insert(0, helper.make_node("Identity", [value.name], [copy], name=copy))
    return with_shapes(model)


def move_to_tail(model: ModelProto, tail: ModelProto | None, nodes: list[NodeProto]) -> tuple[ModelProto, ModelProto]:
    """Moves a model's last nodes to the host, before any tail that there is, and returns the new head and tail."""
    index = Index(model.graph)
    moved = {name for node in nodes for name in node.output}
    outputs = [value.name for value in model.graph.output]
    seam = [name for name in _read_from_outside(nodes[::-1], moved) if name in index.producer]
    seam += [name for name in outputs if name not in moved and name not in seam]
    head, joined = split(model, seam, outputs)
    if tail:
        later = copy_of(tail).graph
        known = {tensor.name for tensor in joined.graph.initializer}
        joined.graph.initializer.extend(tensor for tensor in later.initializer if tensor.name not in known)
        joined.graph.node.extend(later.node)
        replace_all(joined.graph.output, later.output)
    return with_shapes(head), joined


def _tensors_for_host(graph: GraphProto, first_nodes: Sequence[NodeProto]) -> set[str]:
    """Returns the results of these nodes and of all that follows, with the masks and indices that lead up to them.

    Those go along since an accelerator gives only real values.
    """
    index = Index(graph)
    later = downstream(graph, {name for node in first_nodes for name in node.output})
    rounded = {node.output[0] for node in graph.node if node.op_type == "QuantizeLinear"}
    real = {name for name in index.producer.keys() - later if index.is_float(name) or name in rounded}
    with_indices = index.upstream(later, stop=real) - real
    return downstream(graph, with_indices & index.producer.keys())


def _read_from_outside(nodes: Sequence[NodeProto], inside: set[str]) -> list[str]:
    """Returns the tensors that these nodes read, other than those `inside`, each once and in order."""
    read = dict.fromkeys(name for node in nodes for name in reads(node))
    return [name for name in read if name not in inside]


def _is_too_much_for_host(nodes: list[NodeProto], graph: GraphProto) -> bool:
    """Says whether these nodes do much of the model's work. Any layer in a subgraph counts as much."""
    for node in nodes:
        for each in node.attribute:
            if any(inner.op_type in MULTIPLYING for inner in each.g.node):
                return True
    return mac_share(nodes, graph) > MOST_ON_HOST
