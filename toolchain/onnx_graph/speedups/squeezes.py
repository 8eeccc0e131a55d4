"""Moves the last step of a global mean into the 1 x 1 convolution that reads it, as in squeeze-and-excite.

An NPU takes the mean of a large map in several steps, and each is a layer. Here the pools stop at a small grid, and the
convolution has a kernel of that size, with its weights repeated.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from onnx import NodeProto

from toolchain.onnx_graph.index import names_of
from toolchain.onnx_graph.speedups.convolution import LONGEST_STRIDE, Convolution, is_pointwise
from toolchain.onnx_graph.speedups.draft import Change, Draft

LARGEST_GRID = 7  # a side of the kernel
MOST_POOLS = 2


def shorten_squeeze(node: NodeProto, graph: Draft) -> Iterator[Change]:
    """Proposes that this 1 x 1 convolution finish the global mean that it reads."""
    mean = graph.private_writer(node.input[0], "GlobalAveragePool") if node.op_type == "Conv" else None
    if mean is None or not is_pointwise(node, graph) or not graph.is_map(mean.input[0]):
        return
    grid = graph.sizes(mean.input[0])[2:]
    windows = []
    for _ in range(MOST_POOLS):
        if max(grid) <= LARGEST_GRID:
            break
        window = [_window(side) for side in grid]
        if window == [1, 1]:
            break
        windows.append(window)
        grid = [side // step for side, step in zip(grid, window, strict=True)]
    if not windows or max(grid) > LARGEST_GRID:
        return

    change = Change(f"finish {mean.name} in {node.name}", graph)
    pooled = mean.input[0]
    for number, window in enumerate(windows):
        result = change.fresh(f"{mean.output[0]}/step{number}")
        pool = change.add("AveragePool", [pooled], result, kernel_shape=window, strides=window, pads=[0, 0, 0, 0])
        pool.doc_string = "\n".join(names_of(mean))
        pooled = result
    layer = Convolution.from_node(node, graph)
    layer = replace(layer, weights=np.tile(layer.weights, grid) / math.prod(grid), dilations=(1, 1))
    layer.add_to(change, pooled, node.output[0], instead_of=node)
    yield change


def _window(side: int) -> int:
    """Returns the longest window that divides a side evenly."""
    return max(step for step in range(1, LONGEST_STRIDE + 1) if side % step == 0)
