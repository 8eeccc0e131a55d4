"""The parts of artifact.json that tell a user of the artifact how to feed and read it."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Literal

from toolchain.records.artifact import ArraySpec, ImageSpec, Normalization, TensorSpec
from toolchain.records.contract import Contract, Input, Picture


def with_front_end(tensor: TensorSpec, spec: Input, *, baked_in: bool) -> TensorSpec:
    """Adds how the input is fed. `baked_in` says that the file normalises a picture's pixels itself."""
    tensor = replace(tensor, sound=spec.sound, state=spec.state, tokens=spec.tokens, from_host=spec.from_host)
    if spec.front_end == "array" and len(spec.shape) == 4 and not spec.from_host:
        return replace(tensor, array=ArraySpec(shape=spec.source_shape, channels_last=spec.channels_last))
    if (picture := spec.picture) is None:
        return tensor
    normalization = Normalization(scale=spec.scale, mean=spec.mean, std=spec.std, baked_in=baked_in)
    return replace(tensor, image=_image_spec(picture), normalization=normalization)


def _image_spec(picture: Picture) -> ImageSpec:
    """Describes a picture, without the settings that its `resize` has no use for."""
    return ImageSpec(
        width=picture.width,
        height=picture.height,
        color=picture.color,
        resize=picture.resize,
        interpolation=picture.interpolation,
        antialias=picture.antialias,
        crop_fraction=picture.crop_fraction if picture.resize == "crop" else None,
        anchor=picture.anchor if picture.resize == "letterbox" else None,
        pad=picture.pad if picture.resize in ("letterbox", "line") else None,
        bits=picture.bits,
        overlap=picture.overlap,
    )


def input_specs(contract: Contract, *, source_layout: bool = False) -> list[TensorSpec]:
    """Describes the inputs of a file that takes what the imported graph does, or with `source_layout` its source."""

    def described(spec: Input) -> TensorSpec:
        layout: Literal["NCHW"] | None = "NCHW" if spec.picture else None
        tensor = TensorSpec(name=spec.name, shape=list(spec.shape), dtype=spec.dtype, layout=layout)
        if source_layout and spec.channels_last:
            tensor = replace(tensor, shape=list(spec.source_shape), layout="NHWC")
        return with_front_end(tensor, spec, baked_in=False)

    return list(map(described, contract.inputs))


def output_specs(contract: Contract) -> list[TensorSpec]:
    """Describes the outputs of a file that gives what the imported graph does."""
    return [TensorSpec(name=each.name, shape=each.shape, dtype=each.dtype) for each in contract.outputs]


def ship_tail(dist: Path, name: str, tail: Path | None) -> str | None:
    """Copies the part of the model that was cut off, and gives the artifact's `host_tail`."""
    return shutil.copyfile(tail, dist / f"{name}.tail.onnx").name if tail else None
