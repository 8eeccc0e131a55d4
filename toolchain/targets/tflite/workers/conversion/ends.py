"""Describes how a TFLite file is fed and read, in the terms of artifact.json."""

from collections.abc import Mapping, Set
from dataclasses import replace

import numpy as np

from toolchain.data.workers.feed import normalised
from toolchain.records.artifact import Quantization, TensorSpec
from toolchain.records.contract import Contract, Input
from toolchain.targets.tflite.requests import Ends
from toolchain.targets.tflite.workers.flatbuffer import Tflite, described
from toolchain.targets.workers.artifact import with_front_end

SIGNED_PIXELS = Quantization(scale=1.0, zero_point=-128)


def takes_pixels(spec: Input, scale: float, zero_point: int) -> bool:
    """Says whether this uint8 grid rounds each normalised pixel to the pixel itself."""
    pixels = np.array([0, 255], np.uint8).reshape(2, 1, 1, 1)
    return bool(np.abs(normalised(pixels, spec) / scale + zero_point - pixels).max() < 0.51)


def describe_ends(
    model: Tflite, contract: Contract, *, pixels: Set[str], channels_last: Set[str], transposes: Mapping[str, list[int]]
) -> Ends:
    """Describes a file's inputs and outputs. `pixels` names the inputs whose normalisation is baked in."""
    specs = {each.name: each for each in contract.inputs}

    def fed(tensor: TensorSpec) -> TensorSpec:
        spec = specs[tensor.name]
        if spec.name in pixels:
            tensor = replace(tensor, quantization=SIGNED_PIXELS if tensor.dtype == "int8" else None)
        if spec.name in channels_last:
            tensor = replace(tensor, layout="NHWC")
        elif spec.picture:
            tensor = replace(tensor, layout="NCHW")
        return with_front_end(tensor, spec, baked_in=spec.name in pixels)

    return Ends(
        inputs=list(map(fed, described(model.inputs))),
        outputs=[replace(each, transpose=transposes.get(each.name)) for each in described(model.outputs)],
        stateful=any(each.is_state for each in model.tensors) or None,
    )
