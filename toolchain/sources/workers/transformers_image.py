"""Exports a transformers model that takes a picture, and finds what its image processor does."""

import traceback
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from toolchain.board.arrays import Array
from toolchain.errors import BuildError
from toolchain.records.source import Hints, Preprocessing
from toolchain.sources.requests import Convert
from toolchain.sources.workers.image_processor import Described, describe_processor
from toolchain.sources.workers.torch_export import export, image_shape
from toolchain.sources.workers.transformers_loading import ChosenOutputs, Folder, class_names

# A model's task, by how the name of its architecture ends. Its loader is AutoModel with the same ending.
TASKS = {
    "ForImageClassification": "classification",
    "ForSemanticSegmentation": "segmentation",
    "ForObjectDetection": "detection",
}
# The classes that load the picture tower of a model with two.
PICTURE_TOWERS = {"clip": "CLIPVisionModelWithProjection", "siglip": "SiglipVisionModel"}


def export_image_model(out: Path, folder: Folder, request: Convert) -> Hints:
    """Writes the ONNX form and the probe."""
    processor = _load_image_processor(folder)
    ending = folder.ending_among(TASKS)
    loader = f"AutoModel{ending}" if ending else PICTURE_TOWERS.get(folder.model_type, "AutoModel")
    network = folder.load_network(loader)

    channels = folder.config.get("num_channels", 3)
    described = describe_image_processor(processor, channels)
    shape = image_shape(request.shapes, channels, described.size)
    outputs = _useful_outputs(network(pixel_values=torch.zeros(shape)))
    export(out, ChosenOutputs(network, inputs=["pixel_values"], outputs=outputs), {"image": shape}, outputs)
    return Hints(
        preprocessing=described.preprocessing,
        task=TASKS.get(ending, "embedding"),
        metadata=class_names(folder.config),
        unmatched_processor=None if described.preprocessing.resize else type(processor).__name__,
    )


def describe_image_processor(processor: Any, channels: int) -> Described:
    """Finds what one of transformers' image processors does."""

    def process(picture: Array) -> Array:
        batch = processor(images=picture, input_data_format="channels_last", return_tensors="np")["pixel_values"]
        if batch.shape[:-2] != (1, channels):
            raise ValueError(f"it gives the shape {batch.shape}")
        return np.asarray(batch[0])

    try:
        return describe_processor(process, processor.to_dict(), channels)
    except (ValueError, TypeError, KeyError):  # It wants more than a picture, or gives something other than one.
        traceback.print_exc()
        return Described(size=None, preprocessing=Preprocessing())


def _load_image_processor(folder: Folder) -> Any:
    try:
        return transformers.AutoImageProcessor.from_pretrained(
            folder.path, trust_remote_code=folder.trust, use_fast=False
        )
    except (OSError, ValueError):
        traceback.print_exc()
        raise BuildError(
            f"This {folder.model_type} model has no image processor that transformers can load.",
            "Export it to ONNX. A processor with code of its own needs trust = true.",
        ) from None


def _useful_outputs(answer: Any) -> list[str]:
    """Returns the names of a task's answers, or else that of the best embedding."""
    if answers := [name for name in ("logits", "pred_boxes", "image_embeds") if name in answer]:
        return answers
    return ["pooler_output" if "pooler_output" in answer else "last_hidden_state"]
