"""Settles the input contract from the model, its source's own preprocessing, and models.toml."""

from dataclasses import replace
from pathlib import Path

from toolchain.data.requests import SettleContract
from toolchain.engine.worker import warn
from toolchain.errors import BuildError
from toolchain.records.contract import Contract, Input, Picture
from toolchain.records.source import Preprocessing, Signature

DEFAULTS = Preprocessing(resize="stretch", crop_fraction=0.875, interpolation="bilinear", pad=114, mean=0.0, std=1.0)


def settle_contract(out: Path, request: SettleContract) -> str:
    found, chosen, model = Signature.read(request.signature), request.chosen, request.model
    # A table that gives its own scale was written without the exporter's notes, and gets nothing from them.
    noted = Preprocessing() if chosen.normalises else found.noted.preprocessing or Preprocessing()
    settings = Preprocessing(anchor=request.anchor) | noted | found.preprocessing | chosen
    pictured = request.kinds != ["arrays"] or bool(chosen or found.preprocessing)
    inputs = []
    for each in found.inputs:
        if pictured and each.is_image:
            if each.shape[0] != 1:
                cure = "Export it with a batch of 1, or an open one."
                raise BuildError(f"{model} takes {each.shape[0]} images at a time.", cure)
            inputs.append(as_picture(Input.of(each), settings, f"models.toml: models.{model}.input"))
        elif "images" in request.kinds:
            raise BuildError(
                f"The input {each.name!r} of {model} has shape {each.shape}, which images cannot fill.",
                "Give it a dataset of .npy or .npz arrays, or a `loader`.",
            )
        else:
            inputs.append(Input.of(each))
    contract = Contract(
        inputs, found.outputs, found.classes, found.noted.keypoints, found.noted.alphabet, request.decoder
    )
    if chosen.normalises and contract.picture is None:
        raise BuildError(
            f"models.toml: models.{model}.input normalises images, but {model} takes none.",
            "Remove the table, and store the arrays as the model receives them.",
        )
    contract.save(out)
    return "; ".join(map(_describe, inputs)) + (f"; decoder {request.decoder}" if request.decoder else "")


def as_picture(spec: Input, settings: Preprocessing, where: str) -> Input:
    _, channels, height, width = spec.shape
    color, scale = settings.color or ("gray" if channels == 1 else "rgb"), float(settings.scale or 1)
    if (color == "gray") != (channels == 1):
        problem = f"{where}.color is {color!r}, but the model takes {channels} channel(s)."
        raise BuildError(problem, "Correct or remove it.")

    def per_channel(key: str, given: float | tuple[float, ...]) -> tuple[float, ...]:
        if len(values := given if isinstance(given, tuple) else (given,)) not in (1, channels):
            cure = f"Give one, or one for each of {channels} channel(s)."
            raise BuildError(f"{where}.{key} has {len(values)} numbers.", cure)
        return tuple(map(float, values)) * (channels // len(values))

    settings = DEFAULTS | Preprocessing(antialias=settings.resize == "crop") | settings
    assert settings.mean is not None and settings.std is not None
    mean, std = per_channel("mean", settings.mean), per_channel("std", settings.std)
    if scale < 1 / 1000 and min(std) > 255 * scale:
        warn(f"{where}.scale suits images of more than 8 bits, but a model is always given pixels from 0 to 255.")
    picture = Picture.of(settings, width=width, height=height, color=color)
    return replace(spec, picture=picture, scale=scale, mean=mean, std=std)


def _describe(spec: Input) -> str:
    if spec.picture is None:
        return f"{spec.name} {spec.shape}, fed as stored"
    ends = [
        (pixel * spec.scale - mean) / std for pixel in (0, 255) for mean, std in zip(spec.mean, spec.std, strict=True)
    ]
    picture = spec.picture
    values = f"values {min(ends):.3g} to {max(ends):.3g}"
    return f"{picture.width}x{picture.height} {picture.color}, {picture.resize}, {values}"
