"""Attention masks: the huge numbers that shut some scores out of a softmax or a maximum."""

import numpy as np
from onnx import GraphProto, NodeProto, numpy_helper

from toolchain.onnx_graph.cost import MULTIPLYING
from toolchain.onnx_graph.heads import SELECTING
from toolchain.onnx_graph.index import Index

# A softmax gives a score that is lower by this exactly 0, and the sum of several still fits in float16.
MASK_SIZE = 1e4
# The operators that may read a mask's constant, those that carry its values on, and those that it is meant for.
READING = ("Add", "Sub", "Mul", "Where", "Max", "Clip", "Concat", "Expand")
CARRYING = (*READING, *SELECTING, "Div", "Neg", "Cast")
ENDING = ("Softmax", "ReduceMax")


def soften_masks(graph: GraphProto) -> None:
    """Brings the constants of masks, such as -3.4e38 or minus infinity, down to MASK_SIZE.

    In float16 they would be infinite, and a mask's 0 times that is not a number.
    """
    index = Index(graph)
    for name in _mask_constants(index):
        values = numpy_helper.to_array(index.constants[name])
        softened = np.where(np.abs(values) >= np.finfo(np.float16).max, np.sign(values) * MASK_SIZE, values)
        index.constants[name].CopyFrom(numpy_helper.from_array(softened.astype(np.float32), name))


def masked_tensors(index: Index) -> set[str]:
    """Returns the tensors that hold a mask's huge values. On a grid of 256 steps they would leave none for scores."""
    return {name for constant in _mask_constants(index) for name in _carried_to(constant, index)}


def _mask_constants(index: Index) -> list[str]:
    found = []
    for name, tensor in index.constants.items():
        readers = index.consumers[name]
        if not index.is_float(name) or any(node.op_type not in READING for node in readers):
            continue
        is_huge = np.abs(numpy_helper.to_array(tensor)).max(initial=0) >= MASK_SIZE
        if is_huge and _only_shuts_out(name, index) and not any(_scales_scores(node, index) for node in readers):
            found.append(name)
    return found


def _scales_scores(node: NodeProto, index: Index) -> bool:
    """Says whether a node multiplies what layers have computed, where a mask would multiply zeros and ones."""
    if node.op_type != "Mul":
        return False
    sources = index.upstream(node.input, stop=[name for name in index.producer if not index.is_float(name)])
    return any(index.producer[name].op_type in MULTIPLYING for name in sources if name in index.producer)


def _only_shuts_out(name: str, index: Index) -> bool:
    """Says whether a constant's values reach only softmaxes and maximums, and no output."""
    reached = _carried_to(name, index)
    readers = {node.op_type for tensor in reached for node in index.consumers[tensor]}
    return reached.isdisjoint(index.outputs) and readers <= {*CARRYING, *ENDING}


def _carried_to(name: str, index: Index) -> set[str]:
    """Returns a tensor, and all that its values are carried on to."""
    reached = {name}
    waiting = [name]
    while waiting:
        for reader in index.consumers[waiting.pop()]:
            if reader.op_type in CARRYING:
                waiting += [each for each in reader.output if each not in reached]
                reached.update(reader.output)
    return reached
