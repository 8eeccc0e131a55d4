"""How a TFLite file is fed and read, in the terms of artifact.json."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from toolchain.contract import Contract, Input
from toolchain.data.feed import normalised
from toolchain.targets.edgetpu.files.compiled import described
from toolchain.targets.edgetpu.files.tflite import Tflite
from toolchain.targets.interface import describe_image

SIGNED_PIXELS = {"scale": 1.0, "zero_point": -128}


def takes_pixels(spec: Input, scale: float, zero_point: int) -> bool:
    """Whether this uint8 grid rounds each normalised pixel to the pixel itself."""
    pixels = np.array([0, 255], np.uint8).reshape(2, 1, 1, 1)
    return bool(np.abs(normalised(pixels, spec) / scale + zero_point - pixels).max() < 0.51)


def describe_ends(
    model: Tflite, contract: Contract, pixels: Set[str], channels_last: Set[str], transposes: Mapping[str, list[int]]
) -> dict[str, Any]:
    """`pixels` names the inputs whose normalisation is baked in."""
    specs = {each.name: each for each in contract.inputs}
    inputs, outputs = described(model.inputs), described(model.outputs)
    for each in inputs:
        spec = specs[each["name"]]
        if spec.name in pixels:
            each.pop("quantization", None)
            each |= {"quantization": SIGNED_PIXELS} if each["dtype"] == "int8" else {}
        if spec.name in channels_last or spec.picture:
            each["layout"] = "NHWC" if spec.name in channels_last else "NCHW"
        each |= describe_image(spec, baked_in=spec.name in pixels)
    for each in outputs:
        each |= {"transpose": transposes[each["name"]]} if each["name"] in transposes else {}
    notes = {"stateful": True} if any(each.is_state for each in model.tensors) else {}
    notes |= {"xnnpack": False} if model.misleads_xnnpack else {}
    return {"inputs": inputs, "outputs": outputs, **notes}
