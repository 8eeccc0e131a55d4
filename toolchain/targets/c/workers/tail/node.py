"""One node of a tail, as the function that translates it sees it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from onnx import NodeProto

from toolchain.board.arrays import Array, Tensors
from toolchain.onnx_graph.index import attribute
from toolchain.targets.c.workers.tail.program import Program, Shape, View


class UntranslatableError(Exception):
    """Says what in a tail has no form in C."""

    def __init__(self, node: NodeProto, reason: str) -> None:
        super().__init__(f"the node {node.name!r} ({node.op_type}) {reason}")
        self.node = node


@dataclass(frozen=True, kw_only=True)
class Node:
    proto: NodeProto
    opset: int
    program: Program
    views: Mapping[str, View]  # the tensors that depend on the tail's inputs, so far
    examples: Tensors  # a value of every tensor, which tells its shape and type, and is all there is of a constant

    @property
    def shape(self) -> Shape:
        """The shape of its first output."""
        return self.output_shapes[0]

    @property
    def output_shapes(self) -> list[Shape]:
        return [self.examples[name].shape for name in self.proto.output]

    @property
    def gives(self) -> Array:
        """An example of its first output."""
        return self.examples[self.proto.output[0]]

    def has(self, position: int) -> bool:
        """Says whether the optional input at this position is given."""
        return position < len(self.proto.input) and bool(self.proto.input[position])

    def input(self, position: int) -> View:
        name = self.proto.input[position]
        if name in self.views:
            return self.views[name]
        return self.program.constant(self.examples[name])

    def inputs(self) -> list[View]:
        return [self.input(position) for position in range(len(self.proto.input))]

    def attribute(self, name: str, default: Any = None) -> Any:
        value = attribute(self.proto, name, default)
        return value.decode() if isinstance(value, bytes) else value

    def setting(self, position: int, name: str, default: Any = None) -> Any:
        """Returns a constant input as Python's numbers. Older opsets have it as an attribute."""
        if not self.has(position):
            return self.attribute(name, default)
        self.require(self.proto.input[position] not in self.views, f"computes its {name} from the data")
        return self.examples[self.proto.input[position]].tolist()

    def axis(self, default: int) -> int:
        """Returns the attribute `axis`, counted from the first axis."""
        return int(self.attribute("axis", default) % self.examples[self.proto.input[0]].ndim)

    def require(self, holds: object, otherwise: str) -> None:
        """Refuses the node, with `otherwise` as the reason, unless the condition holds."""
        if not holds:
            raise UntranslatableError(self.proto, otherwise)

    def require_usual(self, **usual: object) -> None:
        """Refuses a node that sets any of these attributes to another value."""
        for name, value in usual.items():
            self.require(self.attribute(name, value) == value, f"has {name} = {self.attribute(name)}")


Translator = Callable[[Node], View | list[View]]
