"""Settles the input contract from the model, its source's own preprocessing, and models.toml."""

from pathlib import Path
from typing import Any

from toolchain.config.presets import PRESETS
from toolchain.contract import Contract, Input, Output, Picture
from toolchain.engine.files import read_json
from toolchain.engine.worker import warn
from toolchain.errors import BuildError

DEFAULTS = {"resize": "stretch", "crop_fraction": 0.875, "interpolation": "bilinear", "pad": 114}
UNCHANGED = {"scale": 1.0, "mean": 0.0, "std": 1.0}


def settle(out: Path, signature: Path, settings: dict[str, Any], top_left: bool, kinds: list[str], model: str) -> str:
    found = read_json(signature)
    chosen = PRESETS.get(settings.pop("preset") or "", {}) | _given(settings)
    merged = (
        DEFAULTS
        | UNCHANGED
        | {"anchor": "top-left" if top_left else "center"}
        | _given(found["preprocessing"])
        | chosen
    )
    pictured = kinds != ["arrays"] or bool(chosen or found["preprocessing"])

    inputs = []
    for each in found["inputs"]:
        spec = {key: each[key] for key in ("name", "shape", "dtype", "channels_last")}
        shape = each["shape"]
        if pictured and len(shape) == 4 and shape[1] in (1, 3):
            if shape[0] != 1:
                raise BuildError(
                    f"{model} takes {shape[0]} images at a time.",
                    "Export it with a batch of 1, or an open one.",
                )
            inputs.append(Input(**spec, **_as_picture(shape, merged, f"models.toml: models.{model}.input")))
        elif "images" in kinds:
            raise BuildError(
                f"The input {each['name']!r} of {model} has shape {shape}, which images cannot fill.",
                "Give it a dataset of .npy or .npz arrays, or a `loader`.",
            )
        else:
            inputs.append(Input(**spec))
    contract = Contract(inputs, [Output(**each) for each in found["outputs"]], found.get("classes"))
    if chosen.keys() & UNCHANGED.keys() and contract.picture is None:
        raise BuildError(
            f"models.toml: models.{model}.input normalises images, but {model} takes none.",
            "Remove the table, and store the arrays as the model receives them.",
        )
    contract.write(out / "contract.json")
    return "; ".join(map(_describe, inputs))


def _as_picture(shape: list[int], settings: dict[str, Any], where: str) -> dict[str, Any]:
    _, channels, height, width = shape
    color = settings.get("color", "gray" if channels == 1 else "rgb")
    if (color == "gray") != (channels == 1):
        raise BuildError(
            f"{where}.color is {color!r}, but the model takes {channels} channel(s).", "Correct or remove it."
        )
    per_channel = {}
    for key in ("mean", "std"):
        values = settings[key] if isinstance(settings[key], list | tuple) else [settings[key]]
        if len(values) not in (1, channels):
            raise BuildError(
                f"{where}.{key} has {len(values)} numbers.",
                f"Give one, or one for each of {channels} channel(s).",
            )
        per_channel[key] = tuple(map(float, values)) * (channels // len(values))
    if settings["scale"] < 1 / 1000 and min(per_channel["std"]) > 255 * settings["scale"]:
        warn(f"{where}.scale suits images of more than 8 bits, but a model is always given pixels from 0 to 255.")
    picture = Picture(
        width=width,
        height=height,
        color=color,
        antialias=settings.get("antialias", settings["resize"] == "crop"),
        **{key: settings[key] for key in (*DEFAULTS, "anchor")},
    )
    return {"picture": picture, "scale": float(settings["scale"]), **per_channel}


def _given(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}


def _describe(spec: Input) -> str:
    if spec.picture is None:
        return f"{spec.name} {spec.shape}, fed as stored"
    ends = [
        (pixel * spec.scale - mean) / std for pixel in (0, 255) for mean, std in zip(spec.mean, spec.std, strict=True)
    ]
    picture = spec.picture
    values = f"values {min(ends):.3g} to {max(ends):.3g}"
    return f"{picture.width}x{picture.height} {picture.color}, {picture.resize}, {values}"
