"""Exports a transformers model to ONNX, with a probe and its own preprocessing."""

import traceback
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import save_file

from toolchain.board.arrays import Array
from toolchain.engine.files import read_json
from toolchain.engine.worker import announce
from toolchain.errors import BuildError
from toolchain.records.source import Hints, Metadata, Preprocessing
from toolchain.sources.metadata import numbered_names
from toolchain.sources.requests import Convert
from toolchain.sources.workers.image_processor import Described, describe_processor
from toolchain.sources.workers.torch_export import export, image_shape, model_folder

# A model's task, by how the name of its architecture ends. Its loader is AutoModel with the same ending.
TASKS = {
    "ForImageClassification": "classification",
    "ForSemanticSegmentation": "segmentation",
    "ForObjectDetection": "detection",
}


class ChosenOutputs(torch.nn.Module):  # type: ignore[misc]
    """An image model that gives only the named outputs, as a tuple."""

    def __init__(self, network: Any, outputs: list[str]) -> None:
        super().__init__()
        self.network = network
        self.outputs = outputs

    def forward(self, image: Any) -> Any:
        found = self.network(pixel_values=image)
        return tuple(found[name] for name in self.outputs)


def convert(out: Path, request: Convert) -> None:
    announce("exporting")
    folder = model_folder(request)
    config = read_json(folder / "config.json")
    has_own_code = "auto_map" in config and config["model_type"] not in transformers.CONFIG_MAPPING
    if has_own_code and not request.trust:
        raise BuildError("This hub model needs to run its own Python code.", "If you trust it, set trust = true.")
    processor = _load_image_processor(folder, config["model_type"], trust=request.trust)
    architecture = "".join(config.get("architectures") or ())
    ending = next((ending for ending in TASKS if ending in architecture), "")
    network = _load_network(folder, f"AutoModel{ending}", trust=request.trust)

    channels = config.get("num_channels", 3)
    described = describe_image_processor(processor, channels)
    shape = image_shape(request.shapes, channels, described.size)
    outputs = _useful_outputs(network.eval()(pixel_values=torch.zeros(shape)))
    export(out, ChosenOutputs(network, outputs), {"image": shape}, outputs)

    names = numbered_names(config.get("id2label"))
    Hints(
        preprocessing=described.preprocessing,
        task=TASKS.get(ending, "embedding"),
        metadata=Metadata(names=names) if names else None,
        unmatched_processor=None if described.preprocessing.resize else type(processor).__name__,
    ).save(out)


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


def _load_image_processor(folder: Path, model_type: str, *, trust: bool) -> Any:
    try:
        return transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=trust, use_fast=False)
    except (OSError, ValueError):
        traceback.print_exc()
        raise BuildError(
            f"This {model_type} model has no image processor that transformers can load.",
            "Use an image model, or export this one to ONNX. A processor with code of its own needs trust = true.",
        ) from None


def _load_network(folder: Path, loader: str, *, trust: bool) -> Any:
    _repack_pickled_weights(folder)
    settings = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=trust)
    settings.use_pretrained_backbone = False  # The model's own weights include it.
    return getattr(transformers, loader).from_pretrained(
        folder, config=settings, trust_remote_code=trust, attn_implementation="eager", use_safetensors=True
    )


def _repack_pickled_weights(folder: Path) -> None:
    """Saves pickled weights as safetensors, since transformers will not unpickle with this torch.

    A model gets here with pickles only if it is trusted.
    """
    if any(folder.glob("*.safetensors")):
        return
    weights = {}
    for path in sorted(folder.glob("pytorch_model*.bin")):
        shard = torch.load(path, map_location="cpu", weights_only=True)
        weights.update({name: tensor.clone().contiguous() for name, tensor in shard.items()})
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def _useful_outputs(answer: Any) -> list[str]:
    """Returns the names of a task's answers, or else that of the best embedding."""
    if answers := [name for name in ("logits", "pred_boxes") if name in answer]:
        return answers
    return ["pooler_output" if "pooler_output" in answer else "last_hidden_state"]
