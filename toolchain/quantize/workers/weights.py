"""A layer's weights in integers, with its bias."""

from dataclasses import dataclass, replace

import numpy as np

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.grids import Grid, Rounded
from toolchain.quantize.workers.layers import Layer
from toolchain.records.scheme import QuantScheme

LARGEST_BIAS = 2**30  # leaves the int32 accumulator room for the products


@dataclass(frozen=True, eq=False)
class Weights:
    """What a layer multiplies by and adds."""

    kernel: Rounded
    bias: Array | None = None  # in real values, since its grid follows from the input's. None leaves the node's own

    def operands(self, input_scale: Array) -> dict[int, Rounded]:
        """Gives the kernel and the bias as the chip stores them, by their position among the node's inputs."""
        if self.bias is None:
            return {1: self.kernel}
        kernel = self._with_room_for(self.bias, float(input_scale))
        grid = Grid(
            scale=np.asarray(kernel.grid.scale * input_scale),
            zero_point=np.zeros(kernel.grid.scale.shape, np.int32),
            axis=None if kernel.grid.axis is None else 0,
        )
        return {1: kernel, 2: grid.rounded(self.bias)}

    def _with_room_for(self, bias: Array, input_scale: float) -> Rounded:
        """Widens the scale of a channel that has next to no weights, or its bias would not fit into int32."""
        grid = self.kernel.grid
        needed = np.abs(bias) / (input_scale * LARGEST_BIAS)
        if grid.axis is None:
            needed = needed.max()
        if (needed <= grid.scale).all():
            return self.kernel
        wider = replace(grid, scale=np.asarray(np.maximum(grid.scale, needed), np.float32))
        return wider.rounded(self.kernel.values)


def nearest(layer: Layer, index: Index, scheme: QuantScheme, *, grid: Grid | None = None) -> Weights:
    """Rounds each weight to its nearest integer. Unless a `grid` is given, the largest of a channel ends its range."""
    values = layer.weights(index)
    if grid is None:
        axis = layer.output_axis if scheme.per_channel else None
        others = tuple(other for other in range(values.ndim) if other != axis)
        scale = np.abs(values).max(others).astype(np.float64) / scheme.largest_weight
        scale = np.where(scale > 1e-20, scale, 1e-8).astype(np.float32)
        grid = Grid(scale=scale, zero_point=np.zeros(scale.shape, np.int8), axis=axis)
    bias = _bias_of(layer, index, scheme)
    if bias is not None and (bias.ndim != 1 or (grid.axis is not None and bias.shape != grid.scale.shape)):
        bias = None
    return Weights(kernel=grid.rounded(values), bias=bias)


def _bias_of(layer: Layer, index: Index, scheme: QuantScheme) -> Array | None:
    node = layer.node
    if any(node.input[2:]):
        return index.constant(node.input[2])
    if node.op_type in scheme.bias_ops:
        return np.zeros(index.shape(node.output[0])[1] or 1, np.float32)
    return None
