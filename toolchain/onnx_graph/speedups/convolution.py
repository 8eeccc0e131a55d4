"""A convolution over an image, as a value that rewrites can compute with."""

from dataclasses import dataclass, replace

import numpy as np
from onnx import NodeProto

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import attribute
from toolchain.onnx_graph.rewrites.editor import operand
from toolchain.onnx_graph.speedups.draft import Change, Draft

LONGEST_STRIDE = 7  # A rewrite may make none longer, since NPUs hold a stride in three bits.


@dataclass(frozen=True)
class Convolution:
    """The weights and settings of a Conv node."""

    weights: Array  # outputs, inputs of a group, rows, columns
    bias: Array | None = None
    strides: tuple[int, ...] = (1, 1)
    pads: tuple[int, ...] = (0, 0, 0, 0)  # top, left, bottom, right
    dilations: tuple[int, ...] = (1, 1)
    groups: int = 1

    @classmethod
    def from_node(cls, node: NodeProto, graph: Draft) -> "Convolution":
        """Reads a node for which `is_convolution` holds."""
        weights = graph.constant(node.input[1])
        assert weights is not None
        return cls(
            weights=weights,
            bias=graph.constant(operand(node, 2)),
            strides=tuple(attribute(node, "strides", cls.strides)),
            pads=tuple(attribute(node, "pads", cls.pads)),
            dilations=tuple(attribute(node, "dilations", cls.dilations)),
            groups=attribute(node, "group", 1),
        )

    def dense(self) -> "Convolution":
        """Returns the same convolution in one group, with zeros between what were the groups."""
        if self.groups == 1:
            return self
        outputs, inputs, rows, columns = self.weights.shape
        blocks = np.zeros((self.groups, outputs // self.groups, self.groups, inputs, rows, columns), np.float32)
        each = np.arange(self.groups)
        blocks[each, :, each] = self.weights.reshape(self.groups, -1, inputs, rows, columns)
        return replace(self, weights=blocks.reshape(outputs, -1, rows, columns), groups=1)

    def add_to(self, change: Change, source: str, result: str, *, instead_of: NodeProto | None = None) -> NodeProto:
        """Adds this convolution to a change, as a node that reads `source` and writes `result`."""
        inputs = [source, change.store(f"{result}/weights", self.weights)]
        if self.bias is not None:
            inputs.append(change.store(f"{result}/bias", self.bias))
        attributes = {
            "kernel_shape": self.weights.shape[2:],
            "strides": self.strides,
            "pads": self.pads,
            "dilations": self.dilations,
            "group": self.groups,
        }
        if instead_of is None:
            return change.add("Conv", inputs, result, **attributes)
        return change.redo(instead_of, inputs, [result], **attributes)


def is_convolution(node: NodeProto, graph: Draft) -> bool:
    """Says whether this convolves an image of a known size with constant weights, and states its padding."""
    if node.op_type != "Conv" or node.domain or attribute(node, "auto_pad", b"NOTSET") != b"NOTSET":
        return False
    has_constants = all(name in graph.constants for name in node.input[1:] if name)
    return has_constants and graph.is_map(node.input[0]) and graph.is_map(node.output[0])


def is_dense(node: NodeProto, graph: Draft) -> bool:
    """Says whether `is_convolution` holds for this node, and it has a single group."""
    return is_convolution(node, graph) and attribute(node, "group", 1) == 1


def is_pointwise(node: NodeProto, graph: Draft) -> bool:
    """Says whether this only mixes the channels of each pixel."""
    if not is_dense(node, graph) or graph.sizes(node.input[1])[2:] != [1, 1]:
        return False
    return not any(attribute(node, "pads", ())) and set(attribute(node, "strides", [1])) == {1}


def copying(channels: int, rows: int, columns: int) -> Array:
    """Returns weights that copy each value of a window to a channel of its own: by row, then column, then channel.

    They are ones and zeros, so the copy is exact in int8 too, if its result has its source's grid.
    """
    return np.eye(rows * columns * channels).reshape(-1, rows, columns, channels).transpose(0, 3, 1, 2)
