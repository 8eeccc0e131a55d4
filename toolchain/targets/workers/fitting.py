"""Gets a model onto a chip whose compiler fails on some nodes, builds some wrongly, or accepts more than the chip runs.

Such a node is found by bisection if need be. It is left in float, or moves to the host with all that follows it.
A target takes part by implementing `Compiler`.
"""

from collections.abc import Collection, Set
from dataclasses import dataclass, replace
from typing import Generic, Protocol, TypeVar

from onnx import ModelProto, NodeProto

from toolchain.engine.worker import announce
from toolchain.onnx_graph.cost import MOST_ON_HOST
from toolchain.targets.workers.isolation import AttemptError
from toolchain.targets.workers.surgery import Split, first_breaking, split_off, up_to

Product_co = TypeVar("Product_co", covariant=True)

MOST_IN_FLOAT = 3  # nodes that are found one by one. After that, each stands for all of its type
MOST_MISCOMPILED = 4  # nodes to work round. Each costs several compilations


@dataclass(frozen=True)
class Build(Generic[Product_co]):
    """What a compiler has made of a graph, and what is wrong with it."""

    product: Product_co
    unrunnable: Collection[str] | None = None  # if the chip would refuse it: the nodes to blame, as far as known
    miscompiled: str | None = None  # the first node whose values are wrong


class Compiler(Protocol[Product_co]):
    """What `Fitting` needs of a target's compiler."""

    def compile(self, graph: ModelProto, *, checked: bool) -> Build[Product_co]:
        """Compiles a model or a part of it, or raises AttemptError. Unless `checked`, it need not look for flaws."""

    def leaving_in_float(self, nodes: Collection[str]) -> "Compiler[Product_co] | None":
        """Makes a compiler that also leaves these nodes in float. None if it cannot, or if they all are already."""


@dataclass(frozen=True, kw_only=True)
class Fitted(Generic[Product_co]):
    """A build, and the parts that the model was split into for it."""

    build: Build[Product_co]
    head: ModelProto  # the part that was compiled
    tail: ModelProto | None
    moved: list[NodeProto]  # the nodes for whose sake the tail was made
    cut: Split | None = None  # would rid a flawed build of its flaw, but leaves too much to the host


class UnbuildableError(Exception):
    """The compiler fails on a node that can go neither to float nor to the host."""

    def __init__(self, node: NodeProto, failure: AttemptError, cut: Split | None) -> None:
        super().__init__(str(failure))
        self.node = node
        self.cut = cut  # just before the node. It has not been compiled


def compiles(compiler: Compiler[object], graph: ModelProto) -> bool:
    """Says whether the compiler gets through a graph, with or without flaws."""
    try:
        compiler.compile(graph, checked=False)
    except AttemptError:
        return False
    return True


class Fitting(Generic[Product_co]):
    """The search for as much of a model as a compiler builds rightly.

    `fused` names the tensors inside the chip's fused layers, at which bisection does not cut.
    """

    def __init__(
        self, compiler: Compiler[Product_co], graph: ModelProto, tail: ModelProto | None, fused: Set[str] = frozenset()
    ) -> None:
        self.compiler = compiler
        self._whole = graph
        self._tail = tail
        self._fused = fused
        self._moved: list[NodeProto] = []
        self._floated = 0

    def run(self) -> Fitted[Product_co]:
        """Returns the first build without a flaw, or else the first flawed one. Raises UnbuildableError if neither."""
        split: Split | None = None
        flawed: Fitted[Product_co] | None = None
        miscompiled = 0
        while True:
            head = split.head if split else self._whole
            try:
                build = self.compiler.compile(head, checked=True)
            except AttemptError as failure:
                if flawed:
                    return flawed
                split = self._get_round(head, failure) or split
                continue
            fitted = Fitted(build=build, head=head, tail=split.tail if split else self._tail, moved=list(self._moved))
            if build.unrunnable is None and build.miscompiled is None:
                return fitted

            flawed = flawed or fitted
            if build.unrunnable is not None:
                culprits = [node for node in head.graph.node if node.name in build.unrunnable]
            else:
                culprits = [node for node in head.graph.node if node.name == build.miscompiled]
                miscompiled += 1
                if miscompiled > MOST_MISCOMPILED:
                    return flawed
                if any(self._leave_in_float(node, head) for node in culprits):
                    continue
            split = self._move_to_host(culprits)
            flawed = replace(flawed, cut=split)
            if split is None or split.share > MOST_ON_HOST:
                return flawed

    def _get_round(self, head: ModelProto, failure: AttemptError) -> Split | None:
        """Finds the node that breaks the compiler, and leaves it in float or else splits it off."""
        announce("looking for the node that the compiler fails on")
        node = first_breaking(head, lambda part: compiles(self.compiler, part), self._fused)
        if self._leave_in_float(node, head):
            return None
        split = self._move_to_host([node])
        if split is None or split.share > MOST_ON_HOST:
            raise UnbuildableError(node, failure, cut=split)
        return split

    def _leave_in_float(self, node: NodeProto, head: ModelProto) -> bool:
        """Leaves a node in float if that gets the compiler past it, though perhaps not yet to the end."""
        other = self.compiler.leaving_in_float([node.name])
        if other and self._floated >= MOST_IN_FLOAT:
            other = self.compiler.leaving_in_float(
                [each.name for each in head.graph.node if each.op_type == node.op_type]
            )
        if other is None or not compiles(other, up_to(head, node, self._fused)):
            return False
        self.compiler = other
        self._floated += 1
        return True

    def _move_to_host(self, nodes: Collection[NodeProto]) -> Split | None:
        if {node.name for node in nodes} <= {node.name for node in self._moved}:
            return None
        self._moved += nodes
        return split_off(self._whole, self._tail, {node.name for node in self._moved})
