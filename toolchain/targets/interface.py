"""The parts of artifact.json that tell a user of the artifact how to feed and read it."""

import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from toolchain.contract import Contract, Input

RESIZE_KEYS = {"stretch": (), "crop": ("crop_fraction",), "letterbox": ("anchor", "pad")}


def describe_image(spec: Input, *, baked_in: bool) -> dict[str, Any]:
    if spec.picture is None:
        return {}
    keys = (
        "width",
        "height",
        "color",
        "resize",
        "interpolation",
        "antialias",
        *RESIZE_KEYS[spec.picture.resize],
    )
    return {
        "image": {key: getattr(spec.picture, key) for key in keys},
        "normalization": {"scale": spec.scale, "mean": spec.mean, "std": spec.std, "baked_in": baked_in},
    }


def describe_float_inputs(contract: Contract) -> list[dict[str, Any]]:
    """For a file that takes what the imported graph does."""
    return [
        {"name": each.name, "shape": each.shape, "dtype": each.dtype}
        | ({"layout": "NCHW"} if each.picture else {})
        | describe_image(each, baked_in=False)
        for each in contract.inputs
    ]


def describe_outputs(contract: Contract) -> list[dict[str, Any]]:
    return [asdict(each) for each in contract.outputs]


def add_tail(dist: Path, name: str, tail: Path | None) -> dict[str, str]:
    """Ships the part of the model that was cut off, which takes the artifact's outputs by name."""
    if tail is None:
        return {}
    shutil.copyfile(tail, dist / f"{name}.tail.onnx")
    return {"host_tail": f"{name}.tail.onnx"}
