"""Removes nodes that only select or reorder a map's channels, such as a Split or ShuffleNet's shuffle.

A convolution reads the whole map, with its weights moved to the right channels and zeros at the others. A Concat of all
the parts takes the whole. Any other reader gets its channels from a convolution that only copies.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from onnx import NodeProto

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import attribute, reads
from toolchain.onnx_graph.rewrites.editor import operand
from toolchain.onnx_graph.speedups.channels import is_along_channels
from toolchain.onnx_graph.speedups.convolution import Convolution, is_dense
from toolchain.onnx_graph.speedups.draft import Change, Draft

MOVING = ("Split", "Slice", "Gather", "Transpose", "Reshape", "Squeeze", "Unsqueeze")
WIDEST = 1024  # channels of the map

Selections = dict[str, Array]  # for each tensor, which channels of the whole map it holds


def read_whole(node: NodeProto, graph: Draft) -> Iterator[Change]:
    """Proposes that the readers of a map's selected channels read the whole map."""
    if not _only_moves(node, graph):
        return
    whole = node.input[0]
    if not graph.is_map(whole) or graph.channels(whole) > WIDEST:
        return
    if not (selections := _selections(whole, graph)):
        return
    change = Change(f"read {whole} whole, in place of its selected channels", graph)
    channels = graph.channels(whole)
    copied = graph.outputs.intersection(selections)
    for reader in graph.nodes:
        if selections.keys().isdisjoint(reads(reader)) or _only_moves(reader, graph):
            continue
        if is_dense(reader, graph):
            layer = _widened(Convolution.from_node(reader, graph), selections[reader.input[0]], channels)
            layer.add_to(change, whole, reader.output[0], instead_of=reader)
        elif is_along_channels(reader, "Concat", graph):
            operands = _rejoined(list(reader.input), selections, whole, channels)
            change.redo(reader, operands, reader.output)
            copied.update(selections.keys() & operands)
        else:
            copied.update(selections.keys() & reads(reader))
    for name in sorted(copied):
        copy = Convolution(weights=np.eye(channels)[selections[name], :, None, None])
        copy.add_to(change, whole, name)
        change.sources[name] = whole
    yield change


def _only_moves(node: NodeProto, graph: Draft) -> bool:
    if node.op_type not in MOVING or node.domain or not all(graph.sizes(name) for name in node.output):
        return False
    return all(name in graph.constants for name in node.input[1:] if name)


def _selections(whole: str, graph: Draft) -> Selections:
    """Returns the tensors in use that only move a map's values, or none unless all keep its pixels in place.

    Exporters spell a shuffle in many ways, so it is recognised by what it does to a map whose values are numbered.
    """
    shape = graph.sizes(whole)
    numbered = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    selections = {}
    waiting = [(whole, numbered)]
    while waiting:
        name, values = waiting.pop()
        movers = [reader for reader in graph.consumers[name] if _only_moves(reader, graph)]
        for mover in movers:
            waiting += zip(mover.output, _moved(values, mover, graph), strict=True)
        if name == whole or (len(movers) == len(graph.consumers[name]) and name not in graph.outputs):
            continue
        if values.ndim != 4 or list(values.shape[2:]) != shape[2:]:
            return {}
        order = values[0, :, 0, 0] // (shape[2] * shape[3]) % shape[1]
        if not np.array_equal(values, numbered[:, order]):
            return {}
        selections[name] = order
    return selections


def _moved(values: Array, node: NodeProto, graph: Draft) -> list[Array]:
    """Applies a node that only moves values to an array, and returns its outputs."""
    axis = attribute(node, "axis", 0)
    if node.op_type == "Split":
        sizes = [graph.sizes(name)[axis] for name in node.output]
        return np.split(values, np.cumsum(sizes)[:-1], axis)
    if node.op_type == "Gather":
        return [values.take(np.asarray(graph.constant(node.input[1])), axis)]
    if node.op_type == "Transpose":
        return [values.transpose(attribute(node, "perm"))]
    if node.op_type == "Slice":
        return [values[_window(node, values.ndim, graph)]]
    return [values.reshape(graph.sizes(node.output[0]))]


def _window(node: NodeProto, rank: int, graph: Draft) -> tuple[slice, ...]:
    """Returns the numpy index that does what a Slice node does."""
    starts, ends, axes, steps = (graph.constant(operand(node, position)) for position in range(1, 5))
    assert starts is not None and ends is not None
    window = [slice(None)] * rank
    for position, (start, end) in enumerate(zip(starts, ends, strict=True)):
        axis = position if axes is None else axes[position]
        step = None if steps is None else steps[position]
        window[axis] = slice(start, end, step)
    return tuple(window)


def _widened(layer: Convolution, order: Array, channels: int) -> Convolution:
    """Returns a layer that reads all the channels, and computes what this one does from those in `order`."""
    weights = np.zeros((len(layer.weights), channels, *layer.weights.shape[2:]), np.float32)
    np.add.at(weights.swapaxes(0, 1), order, layer.weights.swapaxes(0, 1))  # a channel may be selected twice
    return replace(layer, weights=weights)


def _rejoined(operands: list[str], selections: Selections, whole: str, channels: int) -> list[str]:
    """Returns a Concat's operands, with the whole map in place of a run of them that adds up to it."""
    for first in range(len(operands)):
        order: list[int] = []
        for last in range(first, len(operands)):
            if operands[last] not in selections:
                break
            order += selections[operands[last]].tolist()
            if order == list(range(channels)):
                return [*operands[:first], whole, *operands[last + 1 :]]
    return operands
