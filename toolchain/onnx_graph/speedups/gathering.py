"""Gathers patches of a map with few channels, such as an image, before a large kernel reads it.

A chip spends as long on each position of a kernel whether it has three channels or thirty-two. A convolution that only
copies puts a patch into each pixel, and the layer then has far fewer positions.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from onnx import NodeProto

from toolchain.onnx_graph.speedups.convolution import Convolution, copying, is_dense
from toolchain.onnx_graph.speedups.draft import Change, Draft

MOST_CHANNELS = 8  # that the layer reads
MOST_PATCH_VALUES = 32


@dataclass(frozen=True)
class Axis:
    """How rows, or columns, are gathered. Patches lie a stride apart, and overlap if they are longer than that."""

    patch: int
    taps: int  # patches that cover the kernel
    dilation: int
    inner_pads: tuple[int, int]  # of the map
    outer_pads: tuple[int, int]  # of the patches, in place of those that would hold only padding


def gather_patches(node: NodeProto, graph: Draft) -> Iterator[Change]:
    """Proposes a change for each size of patch that suits this convolution."""
    if not is_dense(node, graph):
        return
    channels = graph.channels(node.input[0])
    if channels > MOST_CHANNELS:
        return
    layer = Convolution.from_node(node, graph)
    if layer.dilations != (1, 1):
        return
    for rows, columns in product(_axes(0, layer, node, graph), _axes(1, layer, node, graph)):
        if 1 < rows.patch * columns.patch <= MOST_PATCH_VALUES // channels:
            yield _gathered(rows, columns=columns, layer=layer, node=node, graph=graph)


def _axes(axis: int, layer: Convolution, node: NodeProto, graph: Draft) -> Iterator[Axis]:
    """Yields each way to gather the rows (axis 0) or the columns (axis 1)."""
    kernel = layer.weights.shape[2 + axis]
    stride = layer.strides[axis]
    before = layer.pads[axis]
    length = graph.sizes(node.input[0])[2 + axis]
    steps = graph.sizes(node.output[0])[2 + axis]
    for patch in range(stride, kernel + 1, stride):
        taps = -(-kernel // patch)  # rounded up
        dilation = patch // stride
        starts = np.arange(steps + (taps - 1) * dilation) * stride - before
        inside = starts[(starts + patch > 0) & (starts < length)]
        if not inside.size or inside[0] > 0:
            continue
        yield Axis(
            patch=patch,
            taps=taps,
            dilation=dilation if taps > 1 else 1,
            inner_pads=(-int(inside[0]), max(0, int(inside[-1]) + patch - length)),
            outer_pads=(int((starts < inside[0]).sum()), int((starts > inside[-1]).sum())),
        )


def _gathered(rows: Axis, columns: Axis, layer: Convolution, node: NodeProto, graph: Draft) -> Change:
    change = Change(f"gather patches for {node.name}", graph)
    outputs, channels, height, width = layer.weights.shape
    patches = change.fresh(f"{node.output[0]}/patches{rows.patch}x{columns.patch}")
    change.sources[patches] = node.input[0]
    gather = Convolution(
        weights=copying(channels, rows.patch, columns.patch),
        strides=layer.strides,
        pads=_interleaved(rows.inner_pads, columns.inner_pads),
    )
    gather.add_to(change, node.input[0], patches)

    weights = np.zeros((outputs, channels, rows.taps * rows.patch, columns.taps * columns.patch), np.float32)
    weights[..., :height, :width] = layer.weights
    weights = weights.reshape(outputs, channels, rows.taps, rows.patch, columns.taps, columns.patch)
    shorter = Convolution(
        weights=weights.transpose(0, 3, 5, 1, 2, 4).reshape(outputs, -1, rows.taps, columns.taps),
        bias=layer.bias,
        pads=_interleaved(rows.outer_pads, columns.outer_pads),
        dilations=(rows.dilation, columns.dilation),
    )
    shorter.add_to(change, patches, node.output[0], instead_of=node)
    return change


def _interleaved(rows: tuple[int, int], columns: tuple[int, int]) -> tuple[int, ...]:
    """Returns the padding of rows and of columns in ONNX's order: top, left, bottom, right."""
    return rows[0], columns[0], rows[1], columns[1]
