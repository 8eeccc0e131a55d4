"""Turns a whole tail into one C function, whose shapes are fixed and which allocates nothing."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper

from toolchain.board.arrays import Tensors
from toolchain.onnx_graph.index import giving, opset_of, reads, shape_of
from toolchain.onnx_graph.runtime import Session
from toolchain.targets.c.workers.syntax import INDENT
from toolchain.targets.c.workers.tail import arithmetic, layers, movement, reductions
from toolchain.targets.c.workers.tail.node import Node, UntranslatableError
from toolchain.targets.c.workers.tail.program import Program, Shape, View

TRANSLATORS = arithmetic.TRANSLATORS | movement.TRANSLATORS | reductions.TRANSLATORS | layers.TRANSLATORS
READING_NO_VALUES = ("Shape", "Size")
MOST_VALUES = 2**24  # in one tensor, since an index is held in a float


@dataclass(frozen=True, kw_only=True)
class TailResult:
    name: str
    shape: Shape
    offset: int  # in the tail's memory, in floats


@dataclass(frozen=True, kw_only=True)
class CTail:
    statements: list[str]
    floats: int  # of memory that it needs
    results: list[TailResult]

    def function(self, name: str) -> str:
        body = textwrap.indent("\n".join(self.statements), INDENT)
        return f"static void {name}(const ek_tensor outputs[], float *memory) {{\n{body}\n}}"


def translate(tail: ModelProto, outputs: Sequence[str]) -> CTail:
    """Translates a tail to C, or raises UntranslatableError. `outputs` names those of the compiled file, in order."""
    graph = tail.graph
    nodes = _varying_nodes(tail)
    for proto in nodes:
        if proto.op_type not in TRANSLATORS:
            raise UntranslatableError(proto, "has no form in C")

    examples = _examples(tail)
    program = Program()
    views: dict[str, View] = {}
    unread = {each.name for each in graph.input}

    def read(name: str) -> None:
        """Reads one output of the network. It is called as late as possible, which saves memory."""
        unread.remove(name)
        views[name] = program.variable(examples[name].shape)
        first = views[name].moved(lambda places: places.flat[0])
        program.for_each(f"ek_read(&outputs[{outputs.index(name)}], {examples[name].size}, &{{first}});", first=first)

    for proto in nodes:
        for name in dict.fromkeys(proto.input):
            if name in unread:
                read(name)
        node = Node(proto=proto, opset=opset_of(tail), program=program, views=views, examples=examples)
        node.require(max(map(math.prod, node.output_shapes)) <= MOST_VALUES, f"gives over {MOST_VALUES:,} values")
        program.comment(proto.op_type)
        given = TRANSLATORS[proto.op_type](node)
        views.update(zip(proto.output, given if isinstance(given, list) else [given], strict=True))

    results = {}
    for name in (each.name for each in graph.output):
        if name in unread:
            read(name)
        results[name] = program.result(views[name] if name in views else program.constant(examples[name]))
    floats = program.plan_memory()
    return CTail(
        statements=program.body(),
        floats=floats,
        results=[
            TailResult(name=name, shape=view.shape, offset=view.buffer.offset + view.start)
            for name, view in results.items()
        ],
    )


def _varying_nodes(tail: ModelProto) -> list[NodeProto]:
    """Lists the nodes whose results depend on the values of the tail's inputs. The others give constants."""
    varying = {each.name for each in tail.graph.input}
    nodes = []
    for node in tail.graph.node:
        if node.op_type not in READING_NO_VALUES and not varying.isdisjoint(reads(node)):
            varying.update(node.output)
            nodes.append(node)
    return nodes


def _examples(tail: ModelProto) -> Tensors:
    """Runs the tail once, to learn the shape of every tensor and the value of every constant."""
    graph = tail.graph
    examples = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    for each in graph.input:
        dtype = helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type)
        examples[each.name] = np.ones([size or 1 for size in shape_of(each)], dtype)
    computed = [name for node in graph.node for name in node.output if name]
    if computed:
        examples |= Session(giving(tail, computed), optimize=False)(examples)
    return examples
