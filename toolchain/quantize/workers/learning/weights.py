"""One layer's weights and bias as they are learned, each in a unit that lets one rate suit every layer."""

from functools import partial

import torch
from torch import Tensor

from toolchain.onnx_graph.index import attribute
from toolchain.quantize.workers.layers import Layer
from toolchain.quantize.workers.learning.program import Values
from toolchain.quantize.workers.learning.rounding import rounded_weights, weight_steps
from toolchain.quantize.workers.learning.start import Start


class Weights:
    def __init__(self, layer: Layer, constants: Values, shares: Values, start: Start) -> None:
        """`shares` are each tensor's at the start."""
        self._layer, node, scheme = layer, layer.node, start.candidate.encodings.scheme
        self._axis = layer.output_axis if scheme.per_channel else None
        self._rounded = partial(rounded_weights, axis=self._axis, largest=scheme.largest_weight)
        self._first_shares = shares

        weights = constants[node.input[1]]
        self._shape = weights.shape
        weights = weights * self._reading(shares) / self._writing(shares)
        self._unit = weight_steps(weights, self._axis, scheme.largest_weight)
        self.steps = (weights / self._unit).requires_grad_()
        self._settled: tuple[Tensor, Tensor | float] | None = None

        self._bias = constants[node.input[2]] if layer.has_bias and any(node.input[2:]) else None
        if layer.has_bias and self._bias is None:
            outputs = weights.shape[1] * attribute(node, "group", 1)
            self._bias = torch.zeros(len(weights) if layer.output_axis == 0 else outputs)
        self._deviation = start.channels[node.output[0]].deviation
        self.shift = torch.zeros(() if self._bias is None else self._bias.shape, requires_grad=True)

        read = start.channels.get(node.input[0]) if layer.rescalable and node.op_type != "ConvTranspose" else None
        self._mean = read and self._reading({node.input[0]: read.mean}) / self._reading(shares)

    def operands(self, growth: Values, in_int8: bool) -> list[Tensor]:
        """The weights, and the bias if there is one. `growth` is each tensor's shares over those at the start."""
        weights, drift = self._settled or self._weights(growth, in_int8)
        if self._bias is None:
            return [weights]
        output = self._layer.node.output[0]
        bias = self._bias + self.shift * self._deviation
        return [weights, (bias / (self._first_shares[output] * growth[output]) if output in growth else bias) - drift]

    def settle(self, growth: Values, in_int8: bool) -> None:
        weights, drift = self._weights(growth, in_int8)
        self._settled = weights.detach(), drift

    def _weights(self, growth: Values, in_int8: bool) -> tuple[Tensor, Tensor | float]:
        """With the steady shift that their rounding adds to each channel. Learning would be slow to cancel that."""
        reading, writing = self._reading(growth), self._unit / self._writing(growth)
        if not in_int8:
            return self.steps * reading * writing, 0.0
        # A factor on a whole channel changes no integer. It comes after rounding, or its gradient would say otherwise.
        if self._axis is None:
            weights = self._rounded(self.steps * reading * writing)
        elif isinstance(reading, float) or self._shape[1 - self._axis] == 1:
            weights = self._rounded(self.steps) * (reading * writing)
        else:
            weights = self._rounded(self.steps * reading) * writing
        if self._mean is None:
            return weights, 0.0
        with torch.no_grad():
            terms = (weights / reading - self.steps * writing) * self._mean
            return weights, terms.sum([axis for axis in range(terms.ndim) if axis != self._layer.output_axis])

    def _reading(self, shares: Values) -> Tensor | float:
        node = self._layer.node
        if node.input[0] not in shares:
            return 1.0
        factors, groups = shares[node.input[0]], attribute(node, "group", 1)
        if groups == 1:
            return self._along(factors, 1 if self._layer.output_axis == 0 else 0)
        return factors.reshape(groups, -1, 1, 1).repeat_interleave(self._shape[0] // groups, 0)

    def _writing(self, shares: Values) -> Tensor | float:
        output = self._layer.node.output[0]
        return self._along(shares[output], self._layer.output_axis) if output in shares else 1.0

    def _along(self, factors: Tensor, axis: int | None) -> Tensor:
        return factors.reshape([-1 if each == axis else 1 for each in range(len(self._shape))])
