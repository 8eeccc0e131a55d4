"""Packs neighbouring pixels of narrow maps into channels, where a chip would pad those channels with nothing.

Packed by two, a map has half the columns, and channel `c` of column `2 * j + k` is channel `2 * c + k` of column `j`.
Any convolution can write a packed map, by a wider kernel and a longer stride, and one with a stride of two can unpack
it. So packing adds no layer. Each channel keeps its values, and so its range and its rounding.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from onnx import NodeProto

from toolchain.onnx_graph.index import attribute
from toolchain.onnx_graph.speedups.channels import (
    NARROW,
    is_along_channels,
    is_elementwise,
    maps_read,
    redo_elementwise,
)
from toolchain.onnx_graph.speedups.convolution import LONGEST_STRIDE, Convolution, is_convolution
from toolchain.onnx_graph.speedups.draft import Change, Draft

FACTORS = (2, 4)
BLOCK = 32  # channels that fill what a chip computes at once, so that it pads nothing
WIDEST = 192  # channels of a packed map. Packing multiplies by zeros, and more of them the wider it is


def pack_pixels(node: NodeProto, graph: Draft) -> Iterator[Change]:
    """Proposes to pack this convolution's result, by each factor that its neighbours allow."""
    if not is_convolution(node, graph):
        return
    channels = graph.channels(node.output[0])
    if channels > NARROW or channels % BLOCK == 0:
        return
    for factor in FACTORS:
        if region := _region(node.output[0], factor, graph):
            change = Change(f"pack pixels into channels from {node.name}", graph)
            yield _packed(region, factor, change, graph)


def _region(start: str, factor: int, graph: Draft) -> set[str]:
    """Returns the fewest maps that must be packed along with this one, or none if any of them cannot be."""
    region: set[str] = set()
    waiting = [start]
    while waiting:
        name = waiting.pop()
        if name in region:
            continue
        if name not in graph.producer or name in graph.outputs:
            return set()
        if graph.sizes(name)[3] % factor or graph.channels(name) * factor > WIDEST:
            return set()
        region.add(name)
        for node in (graph.producer[name], *graph.consumers[name]):
            if is_convolution(node, graph):
                if name in node.input and _stride(node) % factor:
                    waiting.append(node.output[0])
            elif _carries_packing(node, graph):
                waiting += [*maps_read(node, graph), *node.output]
            else:
                return set()

    writers = (graph.producer[name] for name in region)
    entrances = (node for node in writers if node.op_type == "Conv" and node.input[0] not in region)
    return region if all(_stride(node) * factor <= LONGEST_STRIDE for node in entrances) else set()


def _stride(node: NodeProto) -> int:
    return int(attribute(node, "strides", Convolution.strides)[1])


def _carries_packing(node: NodeProto, graph: Draft) -> bool:
    return is_elementwise(node, graph) or any(is_along_channels(node, op, graph) for op in ("Concat", "Split"))


def _packed(region: set[str], factor: int, change: Change, graph: Draft) -> Change:
    packed = {name: change.fresh(f"{name}/packed{factor}") for name in sorted(region)}
    change.sources = {new: old for old, new in packed.items()}
    for node in graph.nodes:
        if region.isdisjoint((*node.input, *node.output)):
            continue
        inputs = [packed.get(name, name) for name in node.input]
        outputs = [packed.get(name, name) for name in node.output]
        if node.op_type == "Conv":
            layer = _repacked(
                Convolution.from_node(node, graph).dense(),
                reads=factor if node.input[0] in region else 1,
                writes=factor if node.output[0] in region else 1,
                columns_read=graph.sizes(node.input[0])[3],
                columns_written=graph.sizes(node.output[0])[3],
            )
            layer.add_to(change, inputs[0], outputs[0], instead_of=node)
        elif node.op_type == "Split":
            sizes = [factor * graph.channels(name) for name in node.output]
            if len(inputs) > 1:
                inputs[1] = change.store(f"{outputs[0]}/sizes", np.array(sizes, np.int64))
            stated = {"split": sizes} if attribute(node, "split") else {}
            change.redo(node, inputs, outputs, **stated)
        elif node.op_type == "Concat":
            change.redo(node, inputs, outputs)
        else:
            redo_elementwise(
                node,
                maps=packed,
                order=np.arange(graph.channels(node.output[0])).repeat(factor),
                change=change,
                graph=graph,
            )
    return change


def _repacked(layer: Convolution, *, reads: int, writes: int, columns_read: int, columns_written: int) -> Convolution:
    """Returns a dense convolution as it is between maps that are packed by these factors."""
    outputs, inputs, rows, columns = layer.weights.shape
    top, left, bottom, _ = layer.pads
    # For each pixel of a packed output and each column of the kernel: the packed column that it reads, and which pixel.
    offsets = np.arange(writes)[:, None] * layer.strides[1] + np.arange(columns) * layer.dilations[1] - left
    column, pixel = np.divmod(offsets, reads)
    first = int(column.min())
    last = int(column.max())

    weights = np.zeros((outputs, writes, inputs, reads, rows, last - first + 1), np.float32)
    for written, tap in np.ndindex(writes, columns):
        weights[:, written, :, pixel[written, tap], :, column[written, tap] - first] = layer.weights[..., tap]
    stride = layer.strides[1] * writes // reads
    right = (columns_written // writes - 1) * stride + last - (columns_read // reads - 1)
    return replace(
        layer,
        weights=weights.reshape(outputs * writes, inputs * reads, rows, -1),
        bias=None if layer.bias is None else layer.bias.repeat(writes),
        strides=(layer.strides[0], stride),
        pads=(top, -first, bottom, max(right, 0)),
        dilations=(layer.dilations[0], 1),
    )
