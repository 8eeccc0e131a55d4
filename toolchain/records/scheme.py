"""What a chip and its compiler ask of a quantized graph."""

from typing import Literal

from toolchain.records.codec import Record


class Fusion(Record, kw_only=True):
    """Two operators that run as one layer, so that the tensor between them is never rounded.

    `SiLU` stands for the Sigmoid and the Mul of x * Sigmoid(x). So a Sigmoid, then `SiLU`, makes those two one layer.
    """

    first: tuple[str, ...]
    then: tuple[str, ...]
    grouped: bool = True  # it holds for depthwise and grouped convolutions too


# Integer kernels clamp their accumulator as they write it.
CLAMPED = Fusion(first=("Conv", "ConvTranspose", "Gemm", "MatMul", "Add"), then=("Relu", "Clip"))


class QuantScheme(Record, kw_only=True):
    """Weights are symmetric, and stored as int8. Targets with equal schemes share one calibration."""

    activation_bits: Literal[8, 16] = 8
    wide_ops: tuple[str, ...] = ()  # operators whose results have 16 bits, whatever `activation_bits` is
    weight_bits: Literal[7, 8] = 8
    symmetric: bool = False  # activations must be centred on zero
    per_channel: bool = True  # weights may have a scale for each output channel
    has_float: bool = True  # recovery and tuning may leave layers in float
    float_ops: tuple[str, ...] = ()  # operators that have no integer form
    float_attention: bool = False  # nor has attention, wherever there is float
    fusions: tuple[Fusion, ...] = (CLAMPED,)
    shared_scale_ops: tuple[str, ...] = ()  # give their output their input's scale, as those that only move values do
    joined_scale_ops: tuple[str, ...] = ()  # give all their inputs their output's scale
    bias_ops: tuple[str, ...] = ()  # must have a bias, if only of zeros
    longest_stride: int | None = None  # of a convolution

    @property
    def steps(self) -> int:
        """The number of steps between the ends of an activation's range."""
        return (1 << self.activation_bits) - 1

    @property
    def largest_weight(self) -> int:
        return (1 << (self.weight_bits - 1)) - 1

    @property
    def precision(self) -> str:
        return f"int{self.activation_bits}"

    def bits_after(self, operator: str) -> int:
        return 16 if operator in self.wide_ops else self.activation_bits

    def fuses(self, first: str, then: str, *, grouped: bool) -> bool:
        fusions = (fusion for fusion in self.fusions if fusion.grouped or not grouped)
        return any(first in fusion.first and then in fusion.then for fusion in fusions)


# What suits the NPUs that edgekiln knows, for a target that has no reason to differ.
PORTABLE = QuantScheme(float_attention=True, shared_scale_ops=("Resize",), bias_ops=("Gemm",), longest_stride=7)
