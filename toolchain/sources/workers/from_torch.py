"""Exports timm models, TorchScript and pickled modules to ONNX."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from toolchain.engine.files import read_json
from toolchain.engine.worker import announce
from toolchain.errors import BuildError, summarise
from toolchain.records.source import Constant, Hints, Metadata, Preprocessing
from toolchain.sources.metadata import numbered_names
from toolchain.sources.requests import Convert
from toolchain.sources.shapes import Shapes
from toolchain.sources.workers.constants import with_constants
from toolchain.sources.workers.probe import probe_inputs
from toolchain.sources.workers.torch_export import export, export_on, image_shape, model_folder


def timm_model(out: Path, request: Convert) -> None:
    """Exports a timm model, with its own preprocessing and class names."""
    import timm  # It is slow to import, and the other formats do without it.

    announce("exporting")
    folder = model_folder(request)
    network = timm.create_model(f"local-dir:{folder}", pretrained=True, exportable=True)
    config = network.pretrained_cfg
    channels, height, width = config["input_size"]
    classifies = bool(network.num_classes)
    shape = image_shape(request.shapes, channels, (height, width))
    export(out, network, {"image": shape}, ["logits" if classifies else "embedding"])

    labels = read_json(folder / "config.json").get("label_names")
    if not labels and (subset := timm.data.infer_imagenet_subset(network)):  # timm's own inference does the same.
        labels = timm.data.ImageNetInfo(subset).label_descriptions()
    preprocessing = Preprocessing(
        resize="stretch" if config.get("crop_mode") == "squash" else "crop",
        crop_fraction=min(config.get("crop_pct") or 0.875, 1),
        interpolation=config.get("interpolation", "bilinear"),
        antialias=True,
        scale=1 / 255,
        mean=config["mean"],
        std=config["std"],
    )
    Hints(
        preprocessing=preprocessing,
        task="classification" if classifies else "embedding",
        metadata=Metadata(names=numbered_names(labels)) if labels else None,
    ).save(out)


def torchscript(out: Path, request: Convert) -> None:
    """Exports a TorchScript file."""
    title = request.main
    try:
        network = torch.jit.load(str(request.model[title]), map_location="cpu")
    except RuntimeError as error:
        raise BuildError(
            f"{title} cannot be loaded by torch {torch.__version__}: {summarise(error)}", "Export it to ONNX."
        ) from None
    arguments = network.forward.schema.arguments[1:]  # The first is `self`.
    names = [argument.name for argument in arguments if not argument.has_default_value()]
    _export_without_own_shapes(out, network, names, request.shapes)


def pickled(out: Path, request: Convert) -> None:
    """Exports a whole module that torch.save wrote."""
    title = request.main
    try:
        network = torch.load(request.model[title], map_location="cpu", weights_only=not request.trust)
    except (ImportError, AttributeError) as error:
        raise BuildError(
            f"{title} needs code that it does not hold: {summarise(error)}", "Export it to ONNX."
        ) from None
    if not isinstance(network, torch.nn.Module):
        raise BuildError(f"{title} is a checkpoint: weights without a network.", "Export the model to ONNX.")
    _export_without_own_shapes(out, network, list(request.shapes.given) or ["image"], request.shapes)


def _export_without_own_shapes(out: Path, network: Any, inputs: list[str], shapes: Shapes) -> None:
    shapes.check_names(inputs)
    noise = probe_inputs((name, shapes.close(name, None), _dtype_for(shapes.constant_for(name))) for name in inputs)
    # Tracing keeps only the branches that it takes, so it needs the real constants.
    export_on(out, network, with_constants(noise, shapes), output_names=None)
    Hints(declared=dict.fromkeys(inputs)).save(out)


def _dtype_for(value: Constant | None) -> str:
    """Returns the type of an input, which the file does not state: float32, unless its `value` shows another."""
    kind = np.array(0.0 if value is None else value).dtype.kind
    return {"i": "int64", "b": "bool"}.get(kind, "float32")
