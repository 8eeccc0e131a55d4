"""Rewrites a TensorFlow function that assigns variables as one that takes their values, and gives their next."""

from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import _run_inline_graph_optimization

from toolchain.sources.workers.state import cannot_carry

# The names of the operators that change a variable start with one of these.
ASSIGNING = ("Assign", "ResourceScatter", "ResourceStridedSliceAssign", "ScatterUpdate")
# These can be rewritten. Each becomes an operator on the variable's present value and its own operand.
UPDATES = {"AssignAddVariableOp": "AddV2", "AssignSubVariableOp": "Sub"}
ACCESSES = ("ReadVariableOp", "AssignVariableOp", *UPDATES)


@dataclass(frozen=True, kw_only=True)
class Carried:
    """A variable that one call leaves for the next."""

    variable: Any
    present: str  # the tensor of the rewritten graph that holds its value as a call starts
    following: str  # and as it ends


class PureFunction:
    """A concrete function without its assignments.

    It takes the function's arguments and then the value of each of `variables`. It gives the function's results and
    then the next value of each.
    """

    def __init__(self, function: Any) -> None:
        self._function = function
        # Inlining leaves one flat graph, but for the bodies of loops and branches.
        self._graph = _run_inline_graph_optimization(function, lower_control_flow=False, aggressive_inlining=True)
        self._captures = {placeholder.op.name: tensor for tensor, placeholder in function.graph.captures}
        self._variables = {
            name: variable
            for name, tensor in self._captures.items()
            for variable in function.graph.variables
            if variable.handle is tensor
        }
        self._carried = self._remove_assignments()

    @property
    def variables(self) -> list[Any]:
        return [each.variable for each in self._carried]

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        own_count = len(arguments) - len(self._carried)
        inputs = [tensor.name for tensor in self._function.inputs[:own_count]]
        inputs += [each.present for each in self._carried]
        outputs = [tensor.name for tensor in self._function.outputs]
        outputs += [each.following for each in self._carried]
        for variable in self._variables.values():
            variable.read_value()  # Only a variable that the new function is seen to read is frozen with it.

        feed = {f"{name}:0": tf.convert_to_tensor(tensor) for name, tensor in self._captures.items()}
        feed.update(zip(inputs, arguments, strict=True))
        nodes = {node.name for node in self._graph.node}
        feed = {name: tensor for name, tensor in feed.items() if _node_name(name) in nodes}
        results = tf.graph_util.import_graph_def(self._graph, input_map=feed, return_elements=outputs, name="")
        return [tf.identity(result) for result in results]

    def _remove_assignments(self) -> list[Carried]:
        """Turns each access to an assigned variable into an operator on its latest value."""
        nodes = _in_running_order(self._graph)
        handles = self._handles(nodes)
        accesses = [node for node in nodes if node.op in ACCESSES and _node_name(node.input[0]) in handles]
        assigned = {handles[_node_name(node.input[0])] for node in accesses if node.op != "ReadVariableOp"}
        self._refuse_other_uses(nodes, {name for name, handle in handles.items() if handle in assigned})

        latest: dict[str, str] = {}  # the node that gives each variable's value at this point, by its handle
        state = []
        for node in accesses:
            handle = handles[_node_name(node.input[0])]
            if handle not in assigned:
                continue
            variable = self._variables[handle]
            if handle not in latest and node.op != "AssignVariableOp":  # It uses what the last call left.
                state.append(handle)
                latest[handle] = self._add_placeholder(f"{handle}/present", variable)
            _make_pure(node, latest.get(handle), variable.dtype)
            latest[handle] = node.name
        return [
            Carried(variable=self._variables[handle], present=f"{handle}/present:0", following=f"{latest[handle]}:0")
            for handle in state
        ]

    def _handles(self, nodes: Sequence[Any]) -> dict[str, str]:
        """Returns the placeholder of a variable's handle, for every node that gives that handle."""
        handles = {name: name for name in self._variables}
        for node in nodes:
            if node.op == "Identity" and _node_name(node.input[0]) in handles:
                handles[node.name] = handles[_node_name(node.input[0])]
        return handles

    def _refuse_other_uses(self, nodes: Sequence[Any], assigned_handles: set[str]) -> None:
        for node in nodes:
            operands = {_node_name(name) for name in node.input if not name.startswith("^")}
            is_access = node.op in ACCESSES and operands & assigned_handles
            if is_access or node.name in assigned_handles:
                continue
            if node.op.startswith(ASSIGNING) or operands & assigned_handles:
                raise cannot_carry(f"its node {node.name!r} ({node.op}) uses a variable that it changes")
        for function in self._graph.library.function:
            for node in function.node_def:
                if node.op.startswith(ASSIGNING):
                    raise cannot_carry(f"its node {node.name!r} assigns a variable inside a loop or a branch")

    def _add_placeholder(self, name: str, variable: Any) -> str:
        node = self._graph.node.add(name=name, op="Placeholder")
        node.attr["dtype"].type = variable.dtype.as_datatype_enum
        node.attr["shape"].shape.CopyFrom(variable.shape.as_proto())
        return name


def _make_pure(node: Any, latest: str | None, dtype: Any) -> None:
    """Rewrites an access to a variable as a node that gives the variable's value after it."""
    if node.op == "ReadVariableOp":
        operands = [latest]
    elif node.op == "AssignVariableOp":
        operands = [node.input[1]]
    else:
        operands = [latest, node.input[1]]
    node.op = UPDATES.get(node.op, "Identity")
    node.input[:] = operands
    node.ClearField("attr")
    node.ClearField("experimental_type")
    node.attr["T"].type = dtype.as_datatype_enum


def _in_running_order(graph: Any) -> list[Any]:
    """Sorts a graph's nodes. Their control inputs put the accesses to each variable in the program's order."""
    nodes = {node.name: node for node in graph.node}
    earlier = {name: [_node_name(tensor) for tensor in node.input] for name, node in sorted(nodes.items())}
    return [nodes[name] for name in TopologicalSorter(earlier).static_order()]


def _node_name(tensor: str) -> str:
    return tensor.lstrip("^").partition(":")[0]
