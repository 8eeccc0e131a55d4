"""Holds a compiled file's contract to what Frigate feeds and reads, and writes the `model:` block for it."""

import json
import zipfile
from pathlib import Path
from typing import Any, cast

import numpy as np

from toolchain.board.entries import ModelEntry
from toolchain.board.tensors import prepare
from toolchain.errors import BuildError
from toolchain.integrations.frigate.detectors import BOX_BINS, MODEL_TYPES, STRIDES, VERSIONS, grids
from toolchain.integrations.frigate.requests import WriteBlock
from toolchain.records.artifact import Artifact, ImageSpec, TensorSpec, is_quantized
from toolchain.records.files import read_class_names

HOME = "/config/model_cache"
MEMRYX_SDK = "2.1"
RKNN_CHIPS = ("rk3562", "rk3566", "rk3568", "rk3576", "rk3588")
RKNN_RUNTIME = "2.3.2"


def write_block(out: Path, request: WriteBlock) -> str:
    compiled = request.compiled
    name = request.name
    detector = request.detector
    form = request.form
    artifact = Artifact.load(compiled)
    folder = out / "dist/frigate"
    folder.mkdir(parents=True, exist_ok=True)
    _check_file(artifact, name, detector)
    image, feeding = _feeding(artifact, name, detector)
    classes = _check_outputs(artifact, name=name, detector=detector, form=form, width=image.width, height=image.height)

    file = artifact.file
    if detector == "memryx":
        with zipfile.ZipFile(folder / f"{name}.zip", "w") as archive:
            archive.writestr(zipfile.ZipInfo(file), compiled[f"dist/{file}"].read_bytes())
        file = f"frigate/{name}.zip"
    block: dict[str, object] = {"path": f"{HOME}/{name}/{file}", "model_type": MODEL_TYPES.get(form, "yolo-generic")}
    block |= {"width": image.width, "height": image.height, **feeding}
    block |= _labelmap(folder, name, read_class_names(request.labels), classes)
    lines = [f"# For a detector of type {detector} in Frigate {VERSIONS}."]
    lines += [f"# Copy the model's folder, which holds frigate/, to {HOME}/{name}"]
    if detector == "onnx" and is_quantized(artifact.precision):
        lines += [
            "# This file is for CPUs and OpenVINO. On an NVIDIA GPU, use the float32 bundle: int8 would not load."
        ]
    if {"car", "truck", "bus"} <= set(read_class_names(request.labels)):
        lines += ["# Frigate's own COCO labels call trucks and buses `car`. These do not: track `truck` and `bus` too."]
    lines += ["model:", *(f"  {key}: {json.dumps(value, ensure_ascii=False)}" for key, value in block.items())]
    (folder / "model.yml").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return f"{block['model_type']}, {image.width}x{image.height}"


def _unfit(name: str, detector: str, why: str, cure: str) -> BuildError:
    return BuildError(f"Frigate's {detector} detector cannot use {name}: {why}.", cure)


def _check_file(artifact: Artifact, name: str, detector: str) -> None:
    if len(artifact.holds or artifact.segments or ()) > 1 or artifact.host_pre or artifact.host_post:
        why = "it runs one whole model from one file"
        raise _unfit(name, detector, why, "Compile the model by itself and in one piece.")
    entry = artifact.to_json()
    if "ports" in entry:
        found = [each["tensor"] for each in entry["ports"]["outputs"]]
        wanted = [each.name for each in artifact.outputs]
        if found != wanted:
            why = f"it reads the chip's outputs in the order {wanted}, and the compiler chose {found}"
            raise _unfit(name, detector, why, "Name them in that order as the target's `cut_outputs`.")
    if detector == "memryx" and artifact.runtime.extra.get("dfp_sub_version") == 0:
        raise _unfit(name, detector, "so old a DFP takes another layout", f"Compile it with SDK {MEMRYX_SDK}.")
    if detector == "memryx" and not f"{artifact.runtime.version}.".startswith(f"{MEMRYX_SDK}."):
        why = f"it loads models from MemryX's SDK {MEMRYX_SDK}, and this one is from {artifact.runtime.version}"
        cure = (
            f"Compile it with SDK {MEMRYX_SDK}. That has no simulator for it, so the build then needs a module as a "
            "device, or `allow_unmeasured`."
        )
        raise _unfit(name, detector, why, cure)
    if detector == "rknn":
        chip = artifact.runtime.extra["chip"]
        version = str(artifact.runtime.version)
        if chip not in RKNN_CHIPS:
            raise _unfit(name, detector, f"it does not run on the {chip}", f"Choose from {', '.join(RKNN_CHIPS)}.")
        if word := next((each for each in ("vision", "arcface") if each in artifact.file.lower()), None):
            raise _unfit(
                name, detector, f"it takes a file with {word!r} in its name for an embedder", "Rename the model."
            )
        if not version.startswith(RKNN_RUNTIME):
            why = f"it has the RKNN runtime {RKNN_RUNTIME}, and this file needs {version}"
            raise _unfit(name, detector, why, f'Set toolkit = "{RKNN_RUNTIME}" under [models.{name}.rknn].')


def _feeding(artifact: Artifact, name: str, detector: str) -> tuple[ImageSpec, dict[str, str]]:
    """Finds which of Frigate's few conversions gives, for every pixel value, what the file needs."""
    spec = artifact.inputs[0]
    image = spec.image
    if len(artifact.inputs) > 1 or image is None or image.color == "gray":
        raise _unfit(name, detector, "it feeds one colour image", "Use a model that takes one.")
    ramp = np.broadcast_to(np.arange(256, dtype=np.uint8)[:, None], (1, 1, 256, 3))
    (needed,) = prepare(cast(ModelEntry, artifact.to_json()), {spec.name: ramp})
    pixels = (ramp.transpose(0, 3, 1, 2) if spec.layout == "NCHW" else ramp).astype(np.float32)
    conversions: dict[str, dict[str, tuple[Any, float]]] = {
        "uint8": {"int": (pixels, 1.0)},
        "int8": {"int": (pixels - 128, 1.0)} if detector == "edgetpu" else {},
        "float32": {"float": (pixels / 255, 0.002), "float_denorm": (pixels, 0.5)},
    }
    for dtype, (fed, slack) in conversions.get(spec.dtype, {}).items():
        if np.abs(fed - needed).max() <= slack:
            layout = str(spec.layout).lower()
            return image, {"input_tensor": layout, "input_pixel_format": image.color, "input_dtype": dtype}
    why = "it feeds pixels from 0 to 255 or from 0 to 1, and applies no `mean` or `std`"
    raise _unfit(name, detector, why, "Export the model with its normalisation inside.")


def _check_outputs(artifact: Artifact, name: str, detector: str, form: str, width: int, height: int) -> int | None:
    """Checks the outputs, and returns the number of classes where they tell it."""
    shapes = [[size or 0 for size in spec.shape] for spec in artifact.outputs]
    if form == "distributions":  # which it tells apart by shape, in any order
        shapes.sort(key=lambda shape: shape[-1:] != [BOX_BINS])
    levels = grids(width, height)
    cells = sum(rows * columns for rows, columns in levels)
    # With zeros after them, shapes of too few axes can be indexed, and then fail the comparison.
    first = [*shapes[0], 0, 0, 0]
    last = [*shapes[-1], 0, 0, 0]
    classes, wanted = {
        "rows": (first[2] - 5, [[1, cells, first[2]]]),
        "maps": (first[1] - 5, [[1, first[1], *grid] for grid in levels]),
        "table": (min(first[1:3]) - 4, [[1, *first[1:3]]]),
        "levels": (last[1], [[1, count, *grid] for grid in levels for count in (BOX_BINS, last[1])]),
        "distributions": (last[2], [[1, cells, BOX_BINS], [1, cells, last[2]]]),
        "detections": (None, [[1, first[1], 4], [1, first[1]], [1, first[1]], [1]]),
    }[form]
    if shapes != wanted:
        cure = "Remove `cut`, `outputs` and `all_int8`, which change a model's outputs."
        raise _unfit(name, detector, f"it reads outputs of the shapes {wanted}, not {shapes}", cure)
    if form == "distributions":
        _check_logits(next(each for each in artifact.outputs if each.shape == shapes[-1]), name, detector)
    if form == "distributions" and classes in (1, BOX_BINS):
        why = f"it tells boxes from scores by their shapes, which fails with {classes} classes"
        raise _unfit(name, detector, why, "Train the model with one class more.")
    if form != "table" and form != "detections" and (width % STRIDES[-1] or height % STRIDES[-1]):
        raise _unfit(name, detector, f"its grids need sides that divide by {STRIDES[-1]}", "Change the input's `size`.")
    if form == "levels" and width != height:
        raise _unfit(name, detector, "its grids are square", "Change the input's `size`.")
    return classes


def _check_logits(spec: TensorSpec, name: str, detector: str) -> None:
    """Refuses scores that Frigate would misread, since it subtracts the zero point while they are still bytes."""
    if spec.dtype == "uint8":
        raise _unfit(name, detector, "it would report doubtful uint8 scores as 100%", 'Set io_type = "int8".')
    if spec.quantization and spec.quantization.zero_point < 0:
        why = "its arithmetic would wrap the best scores round, since their zero point is negative"
        raise _unfit(name, detector, why, "Calibrate on images that also show background.")


def _labelmap(folder: Path, name: str, labels: list[str], classes: int | None) -> dict[str, str]:
    """Writes labelmap.txt, and returns the block's key that names it."""
    cure = f"Name a file of class names as `labels` under [models.{name}.release]."
    if not labels:  # Frigate would call them by COCO's names, whatever the model has learnt
        counted = f"{classes} classes" if classes else "classes"
        raise BuildError(f"Frigate needs the names of the {counted} of {name}.", cure)
    if classes not in (None, len(labels)):
        raise BuildError(f"Frigate would read {classes} classes from {name}, which has {len(labels)} names.", cure)
    # Numbered, since Frigate takes a first name such as "2 wheeler" for a number and a name.
    (folder / "labelmap.txt").write_text("".join(f"{at} {label}\n" for at, label in enumerate(labels)), "utf-8")
    return {"labelmap_path": f"{HOME}/{name}/frigate/labelmap.txt"}
