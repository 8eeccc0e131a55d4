"""Looks things up in an ONNX graph, and makes the small edits that every rewrite needs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

INFERRED = ("node", "input", "output", "value_info")  # the fields of a graph that shape inference may write to


class Index:
    """Looks up a graph's tensors and nodes. It is a snapshot: make a new one after changing the structure."""

    def __init__(self, graph: GraphProto) -> None:
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        self.values = {value.name: value for value in (*graph.value_info, *graph.input, *graph.output)}
        self.outputs = {value.name for value in graph.output}
        self.producer = {name: node for node in graph.node for name in node.output}
        self.consumers: defaultdict[str, list[NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in dict.fromkeys(reads(node)):
                self.consumers[name].append(node)

    def constant(self, name: str) -> NDArray[Any] | None:
        return numpy_helper.to_array(self.constants[name]) if name in self.constants else None

    def shape(self, name: str) -> list[int | None]:
        if name in self.constants:
            return list(self.constants[name].dims)
        return shape_of(self.values[name]) if name in self.values else []

    def is_float(self, name: str) -> bool:
        if name in self.constants:
            return bool(self.constants[name].data_type == onnx.TensorProto.FLOAT)
        return name in self.values and self.values[name].type.tensor_type.elem_type == onnx.TensorProto.FLOAT

    def only_consumer(self, name: str) -> NodeProto | None:
        """Returns the node that reads a tensor, if there is just one and the tensor is no output of the graph."""
        return self.consumers[name][0] if len(self.consumers[name]) == 1 and name not in self.outputs else None

    def upstream(self, tensors: Iterable[str], stop: Iterable[str] = ()) -> set[str]:
        """Returns these tensors and all that they are computed from, going no further back than those in `stop`."""
        found = set()
        waiting = list(tensors)
        ends = set(stop)
        while waiting:
            name = waiting.pop()
            if name not in found:
                found.add(name)
                if name in self.producer and name not in ends:
                    waiting += reads(self.producer[name])
        return found


def reads(node: NodeProto) -> Iterator[str]:
    """Yields a node's inputs, with those that its subgraphs take from outside."""
    yield from filter(None, node.input)
    for each in node.attribute:
        for inner in each.g.node:
            yield from reads(inner)
        yield from (value.name for value in each.g.output)  # which may be a tensor from outside


def nested_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """Yields these nodes, each followed by all those inside its subgraphs."""
    for node in nodes:
        yield node
        for each in node.attribute:
            yield from nested_nodes(each.g.node)


def downstream(graph: GraphProto, tensors: Iterable[str]) -> set[str]:
    """Returns these tensors, the other outputs of their nodes, and all that is computed from them."""
    found = set(tensors)
    for node in graph.node:
        if not found.isdisjoint((*reads(node), *node.output)):
            found.update(node.output)
    return found


def names_of(node: NodeProto) -> list[str]:
    """Returns a node's name, and then the names of the original nodes and tensors that were merged into it."""
    return [node.name, *node.doc_string.splitlines()]


def shape_of(value: ValueInfoProto) -> list[int | None]:
    return [dim.dim_value if dim.dim_value > 0 else None for dim in value.type.tensor_type.shape.dim]


def dtype_of(value: ValueInfoProto) -> str:
    return str(helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type))


def set_shape(value: ValueInfoProto, shape: Iterable[int | None]) -> None:
    kind = helper.make_tensor_type_proto(value.type.tensor_type.elem_type, list(shape))
    value.type.CopyFrom(kind)


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    return next((helper.get_attribute_value(each) for each in node.attribute if each.name == name), default)


def opset_of(model: ModelProto) -> int:
    return next((int(each.version) for each in model.opset_import if each.domain in ("", "ai.onnx")), 0)


def replace_all(field: Any, items: Iterable[Any]) -> None:
    """Sets a repeated protobuf field, also to a selection of its own items."""
    kept = list(items)
    del field[:]
    field.extend(kept)


def redirect(graph: GraphProto, old: str, new: str) -> None:
    """Makes every reader of one tensor read another."""
    for node in graph.node:
        redirect_node(node, old, new)


def redirect_node(node: NodeProto, old: str, new: str) -> None:
    """Makes a node, and those in its subgraphs, read one tensor in place of another."""
    replace_all(node.input, [new if name == old else name for name in node.input])
    for each in node.attribute:
        if each.HasField("g"):
            redirect(each.g, old, new)


def prune(graph: GraphProto, stop: Iterable[str] = ()) -> None:
    """Drops whatever the outputs do not need."""
    ends = set(stop)
    needed = Index(graph).upstream((value.name for value in graph.output), ends)
    computed = needed - ends
    replace_all(graph.node, [node for node in graph.node if not computed.isdisjoint(node.output)])
    for field in (graph.initializer, graph.input, graph.value_info):
        replace_all(field, [each for each in field if each.name in needed])


def copy_of(model: ModelProto) -> ModelProto:
    copy = ModelProto()
    copy.CopyFrom(model)
    return copy


def with_shapes(model: ModelProto) -> ModelProto:
    """Returns a copy of the model with its shapes inferred.

    Inference would copy the weights four times more, so it is only told their shapes.
    """
    graph = model.graph
    shaped = copy_of(model)
    initializers = (
        TensorProto(name=each.name, dims=each.dims, data_type=each.data_type) if _is_weight(each) else each
        for each in graph.initializer
    )
    parts = {name: getattr(graph, name) for name in INFERRED}
    outline = GraphProto(initializer=initializers, sparse_initializer=graph.sparse_initializer, **parts)
    whole = ModelProto(
        graph=outline,
        ir_version=model.ir_version,
        opset_import=model.opset_import,
        functions=model.functions,
    )
    inferred = onnx.shape_inference.infer_shapes(whole, data_prop=True).graph
    for name in INFERRED:
        replace_all(getattr(shaped.graph, name), getattr(inferred, name))
    return shaped


def _is_weight(tensor: TensorProto) -> bool:
    """Says whether a tensor holds float weights, on whose values no operator's shape depends."""
    return tensor.data_type == TensorProto.FLOAT and len(tensor.dims) > 1


def giving(model: ModelProto, tensors: Iterable[str]) -> ModelProto:
    """Returns a copy whose outputs are these tensors, without all that they do not need."""
    exposed = copy_of(model)
    replace_all(exposed.graph.output, [ValueInfoProto(name=name) for name in dict.fromkeys(tensors)])
    prune(exposed.graph)
    return exposed


def rename(graph: GraphProto, names: Mapping[str, str]) -> None:
    """Renames tensors. Any other tensor that has one of the new names gets the suffix "/inner"."""
    names = {new: f"{new}/inner" for new in names.values()} | dict(names)
    for value in (*graph.input, *graph.output, *graph.value_info, *graph.initializer):
        value.name = names.get(value.name, value.name)
    for node in graph.node:
        for field in (node.input, node.output):
            replace_all(field, [names.get(name, name) for name in field])
        for each in node.attribute:
            if each.HasField("g"):
                rename(each.g, names)
