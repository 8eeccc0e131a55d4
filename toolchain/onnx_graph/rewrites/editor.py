"""Applies rewrites to a graph until none has anything left to do.

A rewrite is shown one node, and returns the nodes that replace it, or None. They must write the same values under the
same names, and may read anything upstream. So a tensor's name never changes its meaning, and what is no longer read
is dropped afterwards.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper

from toolchain.onnx_graph.index import Index, names_of, prune, replace_all, with_shapes

HARD_SWISH_OPSET = 14


class Editor(Index):
    """Lets a rewrite look around the graph, and add constants and tensors under unused names."""

    def __init__(self, graph: GraphProto) -> None:
        super().__init__(graph)
        self._graph = graph
        self._taken = {*self.constants, *self.values, *self.producer}
        # No rewrite may read past an output, since the graph may be cut there.
        self.producer = {name: node for name, node in self.producer.items() if name not in self.outputs}

    def sizes(self, name: str) -> list[int]:
        """Returns a tensor's shape, or an empty list unless all of it is known."""
        shape = self.shape(name)
        return [] if None in shape else [size or 1 for size in shape]

    def scalar(self, name: str) -> float | None:
        """Returns the value of a float constant that has one element, or None for any other tensor."""
        values = self.constant(name) if name in self.constants and self.is_float(name) else None
        return float(values.item()) if values is not None and values.size == 1 else None

    def writer(self, name: str, *ops: str) -> NodeProto | None:
        """Returns the node that writes this tensor, if it is one of these operators."""
        node = self.producer.get(name)
        return node if node is not None and node.op_type in ops and not node.domain else None

    def private_writer(self, name: str, *ops: str) -> NodeProto | None:
        """Returns the same as `writer`, but only if one node alone reads the tensor, so that the two can merge."""
        return self.writer(name, *ops) if self.only_consumer(name) is not None else None

    def is_rounded(self, node: NodeProto) -> bool:
        """Says whether a node lies in a graph that is already quantized, where a new tensor would lack a scale."""
        return any(self.writer(name, "DequantizeLinear") is not None for name in node.input)

    def fresh(self, name: str) -> str:
        """Reserves and returns a name like this one that no tensor has."""
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def store(self, name: str, values: ArrayLike) -> str:
        """Adds a constant, and returns the name that it got."""
        array = np.asarray(values)
        name = self.fresh(name)
        if array.dtype.kind == "f":
            array = array.astype(np.float32)
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        self.constants[name] = self._graph.initializer[-1]
        return name

    def step(self, beside: NodeProto, role: str, op: str, inputs: Sequence[str], **attributes: Any) -> NodeProto:
        """Makes a node that writes a new tensor, on the way to the output of `beside`."""
        result = self.fresh(f"{beside.output[0]}/{role}")
        return helper.make_node(op, inputs, [result], f"{beside.name}/{role}", **attributes)


Rewrite = Callable[[NodeProto, Editor], list[NodeProto] | None]


def instead_of(node: NodeProto, op: str, inputs: Sequence[str], **attributes: Any) -> NodeProto:
    """Makes a node of another kind that takes this one's name and outputs."""
    return helper.make_node(op, inputs, node.output, name=node.name, doc_string=node.doc_string, **attributes)


def merged(layer: NodeProto, last: NodeProto, inputs: Sequence[str], **changes: Any) -> NodeProto:
    """Makes a copy of `layer` that keeps its name, reads these inputs and writes the outputs of `last`."""
    attributes = attributes_of(layer) | changes
    return helper.make_node(
        layer.op_type,
        inputs,
        last.output,
        name=layer.name,
        doc_string=layer.doc_string,
        **attributes,
    )


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def operand(node: NodeProto, position: int) -> str:
    """Returns the name of an optional input, which is empty if it is left out."""
    return str(node.input[position]) if position < len(node.input) else ""


def rewritten(model: ModelProto, rewrites: Sequence[Rewrite]) -> ModelProto:
    """Applies the rewrites until none changes anything. `model` must have its shapes inferred, and may be changed."""
    while _sweep(model.graph, rewrites):
        if any(node.op_type == "HardSwish" for node in model.graph.node):
            for each in model.opset_import:  # raising the opset this far changes no other operator
                if not each.domain:
                    each.version = max(each.version, HARD_SWISH_OPSET)
        model = with_shapes(model)
    return model


def _first_replacement(node: NodeProto, editor: Editor, rewrites: Sequence[Rewrite]) -> list[NodeProto] | None:
    for rewrite in rewrites:
        if made := rewrite(node, editor):
            return made
    return None


def _sweep(graph: GraphProto, rewrites: Sequence[Rewrite]) -> bool:
    """Offers each node to the rewrites once, and says whether any was replaced."""
    editor = Editor(graph)
    nodes = []
    replaced: list[tuple[NodeProto, list[NodeProto]]] = []
    stale: set[str] = set()  # tensors whose writers the editor no longer knows; the next sweep does
    for node in graph.node:
        made = None
        if not node.domain and stale.isdisjoint(node.input):
            made = _first_replacement(node, editor, rewrites)
        if made:
            replaced.append((node, made))
            stale.update(node.output)
        nodes += made or [node]
    if replaced:
        needed = Index(GraphProto(node=nodes)).upstream(editor.outputs)
        for node, made in replaced:
            _hand_down_names(node, made, editor, needed)
        replace_all(graph.node, nodes)
        prune(graph)
    return bool(replaced)


def _hand_down_names(node: NodeProto, made: list[NodeProto], editor: Editor, needed: set[str]) -> None:
    """Notes on a new node the names of those that it has absorbed, so that models.toml can still name them."""
    absorbed = []
    waiting = [node]
    while waiting:
        last = waiting.pop()
        absorbed.append(last)
        waiting += [editor.producer[name] for name in last.input if name in editor.producer and name not in needed]
    heir = next((each for each in made if any(each.name == old.name for old in absorbed)), made[-1])
    names = {name for each in absorbed for name in (*names_of(each), *each.output)}
    if len(absorbed) > 1 or len(made) > 1:
        heir.doc_string = "\n".join(sorted(names - {heir.name, ""}))
