"""A graph on its way to being faster, and a change that is proposed for it.

A change lists new nodes. One that writes an old tensor replaces that tensor's writer, and must give the same values.
So a tensor's name never changes its meaning, and what is no longer read is dropped.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from toolchain.onnx_graph.index import names_of, reads
from toolchain.onnx_graph.rewrites.editor import Editor, attributes_of


class Draft(Editor):
    """A graph that changes are tried on.

    Drafts share their weights, so one costs little to make. None is ever edited.
    """

    def __init__(
        self,
        original: ModelProto,
        nodes: Iterable[NodeProto],
        constants: Mapping[str, TensorProto],
        values: Mapping[str, ValueInfoProto],
    ) -> None:
        outline = GraphProto(node=nodes, output=original.graph.output)
        super().__init__(outline)
        self.original = original
        self.nodes = list(outline.node)
        # Unlike an Editor, a draft may look past an output, since the graph has already been cut.
        self.producer = {name: node for node in self.nodes for name in node.output}
        self.named = {node.name: node for node in self.nodes}
        self.constants = dict(constants)
        self.values = dict(values)

    @classmethod
    def from_model(cls, model: ModelProto) -> "Draft":
        graph = model.graph
        constants = {tensor.name: tensor for tensor in graph.initializer}
        values = {value.name: value for value in (*graph.value_info, *graph.input, *graph.output)}
        return cls(model, graph.node, constants, values)

    def is_map(self, name: str) -> bool:
        """Says whether this is a computed float tensor of batch, channels, rows and columns, whose sizes are known."""
        return name not in self.constants and self.is_float(name) and len(self.sizes(name)) == 4

    def channels(self, name: str) -> int:
        return self.sizes(name)[1]

    def model(self) -> ModelProto:
        """Returns the draft as a model, with only the constants that it still reads."""
        model = ModelProto(
            ir_version=self.original.ir_version,
            opset_import=self.original.opset_import,
            functions=self.original.functions,
            metadata_props=self.original.metadata_props,
        )
        graph = model.graph
        graph.name = self.original.graph.name
        graph.input.extend(self.original.graph.input)
        graph.output.extend(self.original.graph.output)
        graph.node.extend(self.nodes)
        read = dict.fromkeys(name for node in self.nodes for name in reads(node))
        graph.initializer.extend(self.constants[name] for name in read if name in self.constants)
        inner = (name for node in self.nodes for name in node.output if name not in self.outputs)
        graph.value_info.extend(self.values[name] for name in inner if name in self.values)
        return model


class Change:
    """The new nodes and constants that one rewrite proposes."""

    def __init__(self, description: str, graph: Draft) -> None:
        self.description = description  # names the rewrite and its place, alike in every run
        self.nodes: list[NodeProto] = []
        self.constants: dict[str, TensorProto] = {}
        self.sources: dict[str, str] = {}  # for a tensor that only rearranges or selects another's values, that other
        self._graph = graph
        self._tensors: set[str] = set()

    def fresh(self, name: str) -> str:
        """Reserves and returns a name for a new tensor."""
        while name in self._graph.values or name in self._graph.constants or name in self._tensors:
            name += "_"
        self._tensors.add(name)
        return name

    def store(self, name: str, values: ArrayLike) -> str:
        """Adds a constant, and returns the name that it got."""
        array = np.asarray(values)
        if array.dtype.kind == "f":
            array = array.astype(np.float32)
        name = self.fresh(name)
        self.constants[name] = numpy_helper.from_array(array, name)
        return name

    def add(self, op: str, inputs: Sequence[str], output: str, **attributes: Any) -> NodeProto:
        """Adds a node that stands for no old one."""
        self.nodes.append(helper.make_node(op, inputs, [output], self._node_name(output), **attributes))
        return self.nodes[-1]

    def redo(self, node: NodeProto, inputs: Sequence[str], outputs: Sequence[str], **changes: Any) -> NodeProto:
        """Adds a node that takes the place, and the name, of an old one."""
        attributes = attributes_of(node) | changes
        self.nodes.append(helper.make_node(node.op_type, inputs, outputs, node.name, node.doc_string, **attributes))
        return self.nodes[-1]

    def rename(self, node: NodeProto, role: str) -> None:
        """Names one of several nodes that share an old one's work. It still answers to the old name."""
        node.doc_string = "\n".join(names_of(node))
        node.name = self._node_name(f"{node.name}/{role}")

    def _node_name(self, name: str) -> str:
        while name in self._graph.named or any(name == node.name for node in self.nodes):
            name += "_"
        return name
