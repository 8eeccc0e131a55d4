"""Takes If nodes out of a graph. No accelerator branches, and no rewrite or quantizer looks inside a branch."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper

from toolchain.board.arrays import Tensors
from toolchain.onnx_graph.cost import LAYERS
from toolchain.onnx_graph.index import Index, attribute, copy_of, giving, nested_nodes, rename, replace_all
from toolchain.onnx_graph.inlining import drop_unused, identities
from toolchain.onnx_graph.runtime import Session
from toolchain.onnx_graph.static import FILTERING, SHAPING, find_static

INDEXING = ("Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND")


def fold_fixed_branches(model: ModelProto, feed: Tensors) -> None:
    """Replaces each If whose condition is the same for all data by the branch that it takes, in place.

    The inputs must have fixed shapes. `feed` is any input that the model runs on.
    """
    graph = model.graph
    while branching := _fixed_ifs(graph):
        conditions = _values_of(model, [node.input[0] for node in branching], feed)
        for node in branching:
            side = "then_branch" if conditions[node.input[0]].item() else "else_branch"
            results = _move_out(graph, node, attribute(node, side))
            _replace(graph, node, identities(results, node.output))
        drop_unused(graph)


def with_branches_opened(model: ModelProto, feed: Tensors) -> ModelProto:
    """Returns a model that always computes both branches of each If that holds layers, and then chooses.

    The layers can then run on an accelerator, and only the choice is left for the host. An If stays as it is where
    a branch could fail on data that its condition keeps from it.
    """
    tried: set[str] = set()
    while node := next((each for each in _ifs_to_open(model.graph) if each.output[0] not in tried), None):
        tried.add(node.output[0])
        opened = copy_of(model)
        _open(opened.graph, Index(opened.graph).producer[node.output[0]])
        try:
            fold_fixed_branches(opened, feed)
            Session(opened, optimize=False)(feed)
        except Exception as error:  # onnxruntime's errors share no base class
            print(f"The If {node.name or node.output[0]!r} stays, since one of its branches does not run: {error}")
        else:
            model = opened
    if tried:
        _choose_with_where(model, feed)
    return model


def choices(graph: GraphProto) -> list[NodeProto]:
    """Returns the Where nodes that choose between two whole tensors, as those of an opened If do."""
    index = Index(graph)
    return [
        node
        for node in graph.node
        if node.op_type == "Where" and node.input[0] in index.producer and set(index.shape(node.input[0])) <= {1}
    ]


def _fixed_ifs(graph: GraphProto) -> list[NodeProto]:
    branching = [node for node in graph.node if node.op_type == "If"]
    if not branching:
        return []
    fixed = find_static(graph).values
    return [node for node in branching if node.input[0] in fixed]


def _ifs_to_open(graph: GraphProto) -> Iterator[NodeProto]:
    for node in graph.node:
        if node.op_type != "If":
            continue
        inner = list(nested_nodes([node]))
        if any(each.op_type in LAYERS for each in inner):
            varying = _varying(graph)
            if not any(_may_fail(each, varying) for each in inner):
                yield node


def _varying(graph: GraphProto) -> set[str]:
    """Returns the tensors, also inside branches, that depend on the values of an input and not just on its shape."""
    varying = {value.name for value in graph.input}

    def follow(nodes: Sequence[NodeProto]) -> None:
        for node in nodes:
            operands = list(node.input)
            for branch in _branches(node):
                follow(branch.node)
                operands += [value.name for value in branch.output]
            if node.op_type not in ("Shape", "Size") and not varying.isdisjoint(operands):
                varying.update(node.output)

    follow(graph.node)
    return varying


def _may_fail(node: NodeProto, varying: set[str]) -> bool:
    """Says whether some data could make a node fail, run for long, or give another shape."""
    if node.op_type in (*FILTERING, "Loop", "Scan", "Mod"):
        return True
    if node.op_type in INDEXING:
        return node.input[1] in varying
    return not varying.isdisjoint(node.input[SHAPING.get(node.op_type, slice(0))])


def _open(graph: GraphProto, node: NodeProto) -> None:
    """Moves all nodes out of an If's branches, which then only hand on their results."""
    for side in ("then_branch", "else_branch"):
        branch = attribute(node, side)
        results = _move_out(graph, node, branch)
        handed_on = [f"{name}/{side}" for name in node.output]
        replace_all(branch.node, identities(results, handed_on))
        del branch.initializer[:]
        del branch.value_info[:]
        for value, name in zip(branch.output, handed_on, strict=True):
            value.name = name


def _choose_with_where(model: ModelProto, feed: Tensors) -> None:
    """Replaces each opened If by Where nodes, if both its sides always give floats of the same shapes."""
    graph = model.graph
    for node in [each for each in graph.node if each.op_type == "If"]:
        if_true = _handed_on(attribute(node, "then_branch"))
        if_false = _handed_on(attribute(node, "else_branch"))
        if if_true is None or if_false is None or not find_static(graph).shapes.issuperset([*if_true, *if_false]):
            continue
        condition = node.input[0]
        values = _values_of(model, [condition, *if_true, *if_false], feed)
        pairs = [(values[first], values[second]) for first, second in zip(if_true, if_false, strict=True)]
        if not all(first.shape == second.shape and first.dtype == np.float32 for first, second in pairs):
            continue

        made = []
        if values[condition].ndim > min(first.ndim for first, _ in pairs):  # it would add axes to a result
            scalar = f"{node.output[0]}/condition"
            graph.initializer.append(numpy_helper.from_array(np.zeros(0, np.int64), f"{scalar}/shape"))
            made.append(helper.make_node("Reshape", [condition, f"{scalar}/shape"], [scalar], name=scalar))
            condition = scalar
        for first, second, result in zip(if_true, if_false, node.output, strict=True):
            made.append(helper.make_node("Where", [condition, first, second], [result], name=f"{result}/choice"))
        _replace(graph, node, made)


def _handed_on(branch: GraphProto) -> list[str] | None:
    """Returns the outer tensors that are a branch's results, or None if it computes anything."""
    local = {tensor.name for tensor in branch.initializer}
    local.update(name for node in branch.node for name in node.output)
    sources = {node.output[0]: node.input[0] for node in branch.node if node.op_type == "Identity"}
    results = [sources.get(value.name, value.name) for value in branch.output]
    return results if local.isdisjoint(results) else None


def _move_out(graph: GraphProto, node: NodeProto, branch: GraphProto) -> list[str]:
    """Copies a branch's nodes and constants into the graph, before its If. Returns the names of its results there.

    Tensors and nodes keep their names, unless another part of the graph has the same.
    """
    tensors = Counter(_defined_names(graph))
    own = [tensor.name for tensor in branch.initializer]
    own += [name for each in branch.node for name in each.output]
    moved = GraphProto()
    moved.CopyFrom(branch)
    rename(moved, {name: _unused(name, tensors) for name in own if name and tensors[name] > 1})

    nodes = Counter(each.name for each in graph.node)
    position = _position(graph, node)
    for offset, each in enumerate(moved.node):
        if each.name:
            each.name = _unused(each.name, nodes)
        graph.node.insert(position + offset, each)
    graph.initializer.extend(moved.initializer)
    return [value.name for value in moved.output]


def _defined_names(graph: GraphProto) -> Iterator[str]:
    yield from (each.name for each in (*graph.input, *graph.initializer))
    for node in graph.node:
        yield from node.output
        for branch in _branches(node):
            yield from _defined_names(branch)


def _unused(name: str, taken: Counter[str]) -> str:
    """Reserves and returns a name like this one that is not taken."""
    while taken[name]:
        name += "_"
    taken[name] += 1
    return name


def _branches(node: NodeProto) -> list[GraphProto]:
    return [each.g for each in node.attribute if each.HasField("g")]


def _position(graph: GraphProto, node: NodeProto) -> int:
    return next(position for position, each in enumerate(graph.node) if each.output == node.output)


def _replace(graph: GraphProto, node: NodeProto, made: Sequence[NodeProto]) -> None:
    position = _position(graph, node)
    del graph.node[position]
    for offset, each in enumerate(made):
        graph.node.insert(position + offset, each)


def _values_of(model: ModelProto, tensors: Sequence[str], feed: Tensors) -> Tensors:
    index = Index(model.graph)
    known = {name: numpy_helper.to_array(index.constants[name]) for name in tensors if name in index.constants}
    known |= {name: feed[name] for name in tensors if name in feed}
    computed = [name for name in tensors if name not in known]
    if not computed:
        return known
    return known | Session(giving(model, computed), optimize=False)(feed)
