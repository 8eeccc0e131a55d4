"""Spells a graph out as the steps that a board runs with numpy alone."""

from collections.abc import Iterable, Sequence

from onnx import AttributeProto, NodeProto, TensorProto, helper, numpy_helper

from toolchain.board.steps import OPERATORS, Constant, Step, Steps


def steps_of(nodes: Sequence[NodeProto], constants: Iterable[TensorProto], outputs: Sequence[str]) -> Steps | None:
    """Returns these nodes as steps, or None if a board lacks one of their operators.

    A step may still lack one of a node's attributes, so the caller must compare the results.
    """
    if not all(node.op_type in OPERATORS for node in nodes):
        return None
    read = {name for node in nodes for name in node.input} | set(outputs)
    return Steps(
        schema=1,
        constants={each.name: _constant(each) for each in constants if each.name in read},
        steps=[_step(node) for node in nodes],
        outputs=list(outputs),
    )


def _constant(tensor: TensorProto) -> Constant:
    values = numpy_helper.to_array(tensor)
    return Constant(dtype=values.dtype.name, shape=list(values.shape), values=values.ravel().tolist())


def _step(node: NodeProto) -> Step:
    attributes = {each.name: _plain(each) for each in node.attribute}
    if node.op_type == "Split":
        attributes["num_outputs"] = len(node.output)
    return Step(op=node.op_type, inputs=list(node.input), outputs=list(node.output), attributes=attributes)


def _plain(attribute: AttributeProto) -> object:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, TensorProto):
        return _constant(value)
    if isinstance(value, bytes):
        return value.decode()
    return value
