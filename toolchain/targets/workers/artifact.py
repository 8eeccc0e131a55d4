"""The parts of artifact.json that tell a user of the artifact how to feed and read it."""

import shutil
from dataclasses import replace
from pathlib import Path

from toolchain.records.artifact import ImageSpec, Normalization, TensorSpec
from toolchain.records.contract import Contract, Input


def with_front_end(tensor: TensorSpec, spec: Input, *, baked_in: bool) -> TensorSpec:
    """Adds how the input is fed. `baked_in` says that the file normalises a picture's pixels itself."""
    tensor = replace(tensor, sound=spec.sound, state=spec.state, tokens=spec.tokens)
    if (picture := spec.picture) is None:
        return tensor
    image = ImageSpec.of(picture, crop_fraction=picture.crop_fraction if picture.resize == "crop" else None)
    image = image if picture.resize == "letterbox" else replace(image, anchor=None)
    image = image if picture.resize in ("letterbox", "line") else replace(image, pad=None)
    return replace(tensor, image=image, normalization=Normalization(spec.scale, spec.mean, spec.std, baked_in))


def input_specs(contract: Contract, *, source_layout: bool = False) -> list[TensorSpec]:
    """For a file that takes what the imported graph does, or with `source_layout` what its source did."""

    def described(spec: Input) -> TensorSpec:
        tensor = TensorSpec(spec.name, list(spec.shape), spec.dtype, "NCHW" if spec.picture else None)
        if source_layout and spec.channels_last:
            tensor = replace(tensor, shape=list(spec.source_shape), layout="NHWC")
        return with_front_end(tensor, spec, baked_in=False)

    return list(map(described, contract.inputs))


def output_specs(contract: Contract) -> list[TensorSpec]:
    return list(map(TensorSpec.of, contract.outputs))


def ship_tail(dist: Path, name: str, tail: Path | None) -> str | None:
    """Copies the part of the model that was cut off, and gives the artifact's `host_tail`."""
    return shutil.copyfile(tail, dist / f"{name}.tail.onnx").name if tail else None
