"""Exports timm, transformers and TorchScript models to ONNX, with a probe and their own preprocessing."""

import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file

from toolchain.board.arrays import Array
from toolchain.engine.files import copy_files, read_json
from toolchain.engine.worker import announce
from toolchain.errors import BuildError, summarise
from toolchain.records.files import MODEL
from toolchain.records.source import Hints, Metadata, Preprocessing
from toolchain.sources.metadata import numbered_names
from toolchain.sources.requests import Convert
from toolchain.sources.shapes import Shapes
from toolchain.sources.workers.image_processor import Described, describe_processor
from toolchain.sources.workers.probe import Probe, probe_inputs
from toolchain.sources.workers.state import keeps_state

OPSET = 17
HARMLESS_ENDINGS = (".json", ".safetensors")
HEADS = {
    "ForImageClassification": ("AutoModelForImageClassification", "classification"),
    "ForSemanticSegmentation": ("AutoModelForSemanticSegmentation", "segmentation"),
    "ForObjectDetection": ("AutoModelForObjectDetection", "detection"),
}


def timm_model(out: Path, request: Convert) -> None:
    import timm

    announce("exporting")
    folder = _model_folder(request)
    network = timm.create_model(f"local-dir:{folder}", pretrained=True, exportable=True)
    config = network.pretrained_cfg
    channels, height, width = config["input_size"]
    preprocessing = Preprocessing(
        resize="stretch" if config.get("crop_mode") == "squash" else "crop",
        crop_fraction=min(config.get("crop_pct") or 0.875, 1),
        interpolation=config.get("interpolation", "bilinear"),
    ) | Preprocessing(antialias=True, scale=1 / 255, mean=config["mean"], std=config["std"])
    task = "classification" if network.num_classes else "embedding"
    shape = _image_shape(request.shapes, channels, (height, width))
    _export(out, network, {"image": shape}, ["logits" if network.num_classes else "embedding"])
    labels = read_json(folder / "config.json").get("label_names")
    if not labels and (subset := timm.data.infer_imagenet_subset(network)):  # as timm's own inference does
        labels = timm.data.ImageNetInfo(subset).label_descriptions()
    Hints({}, preprocessing, task, metadata=Metadata(names=numbered_names(labels)) if labels else None).save(out)


def transformers_model(out: Path, request: Convert) -> None:
    import transformers

    announce("exporting")
    folder = _model_folder(request)
    trust = request.trust
    config = read_json(folder / "config.json")
    if not trust and "auto_map" in config and config["model_type"] not in transformers.CONFIG_MAPPING:
        raise BuildError("This hub model needs to run its own Python code.", "If you trust it, set trust = true.")
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=trust, use_fast=False)
    except (OSError, ValueError):
        traceback.print_exc()
        raise BuildError(
            f"This {config['model_type']} model has no image processor that transformers can load.",
            "Use an image model, or export this one to ONNX. A processor with code of its own needs trust = true.",
        ) from None
    architecture = "".join(config.get("architectures") or ())
    auto, task = next((head for name, head in HEADS.items() if name in architecture), ("AutoModel", "embedding"))
    _repack_pickled_weights(folder)
    settings = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=trust)
    settings.use_pretrained_backbone = False  # the model's own weights include it
    network = getattr(transformers, auto).from_pretrained(
        folder, config=settings, trust_remote_code=trust, attn_implementation="eager", use_safetensors=True
    )
    channels = config.get("num_channels", 3)
    described = describe_image_processor(processor, channels)
    shape = _image_shape(request.shapes, channels, described.size)

    answer = network.eval()(pixel_values=torch.zeros(shape))
    outputs = [name for name in ("logits", "pred_boxes") if name in answer]
    outputs = outputs or ["pooler_output" if "pooler_output" in answer else "last_hidden_state"]

    class Chosen(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, image: Any) -> Any:
            found = self.network(pixel_values=image)
            return tuple(found[name] for name in outputs)

    _export(out, Chosen(), {"image": shape}, outputs)
    names = numbered_names(config.get("id2label"))
    Hints(
        preprocessing=described.preprocessing,
        task=task,
        metadata=Metadata(names=names) if names else None,
        unmatched_processor=None if described.preprocessing.resize else type(processor).__name__,
    ).save(out)


def torchscript(out: Path, request: Convert) -> None:
    model = request.model
    main = request.main
    try:
        network = torch.jit.load(str(model[main]), map_location="cpu")
    except RuntimeError as error:
        raise BuildError(
            f"{main} cannot be loaded by torch {torch.__version__}: {summarise(error)}", "Export it to ONNX."
        ) from None
    names = [each.name for each in network.forward.schema.arguments[1:] if not each.has_default_value()]
    _export_unshaped(out, network, names, request.shapes)


def pickled(out: Path, request: Convert) -> None:
    model = request.model
    main = request.main
    try:
        network = torch.load(model[main], map_location="cpu", weights_only=not request.trust)
    except (ImportError, AttributeError) as error:
        raise BuildError(f"{main} needs code that it does not hold: {summarise(error)}", "Export it to ONNX.") from None
    if not isinstance(network, torch.nn.Module):
        raise BuildError(f"{main} is a checkpoint: weights without a network.", "Export the model to ONNX.")
    _export_unshaped(out, network, list(request.shapes.given) or ["image"], request.shapes)


def _repack_pickled_weights(folder: Path) -> None:
    """transformers will not unpickle with this torch. A model gets here with pickles only if it is trusted."""
    if not any(folder.glob("*.safetensors")):
        shards = [
            torch.load(path, map_location="cpu", weights_only=True)
            for path in sorted(folder.glob("pytorch_model*.bin"))
        ]
        weights = {name: tensor.clone().contiguous() for shard in shards for name, tensor in shard.items()}
        save_file(weights, folder / "model.safetensors", {"format": "pt"})


def _export_unshaped(out: Path, network: Any, names: list[str], sizes: Shapes) -> None:
    sizes.check_names(names)
    _export(out, network, {name: sizes.close(name, None) for name in names}, None)
    Hints(dict.fromkeys(names)).save(out)


def _export(out: Path, network: Any, shapes: Mapping[str, list[int]], output_names: list[str] | None) -> None:
    inputs = probe_inputs((name, shape, "float32") for name, shape in shapes.items())
    arguments = tuple(torch.from_numpy(value) for value in inputs.values())
    network = network.float().eval()
    with torch.no_grad():
        try:
            answers = _answers(network, arguments)
        except RuntimeError as error:
            reason = str(error).strip().splitlines()[-1]
            raise BuildError(
                f"The model does not run on {dict(shapes)}: {reason}", "Check `size` or `shapes`."
            ) from None
        again = _answers(network, arguments)
        if not all(np.array_equal(*pair, equal_nan=True) for pair in zip(answers, again, strict=True)):
            raise keeps_state("it gives another answer when it is given the same input again")
        names = output_names or [f"output{number}" for number in range(len(answers))]
        path = str(out / MODEL)
        torch.onnx.export(network, arguments, path, opset_version=OPSET, input_names=list(inputs), output_names=names)
    Probe(inputs, dict(zip(names, answers, strict=True))).write(out / "probe.npz")


def _answers(network: Any, arguments: tuple[Any, ...]) -> list[Array]:
    """With copies on both sides, since a network may write into its input, or give its own buffer."""
    return [each.numpy().copy() for each in _flattened(network(*(each.clone() for each in arguments)))]


def _flattened(answer: Any) -> list[Any]:
    if isinstance(answer, torch.Tensor):
        return [answer]
    parts = answer.values() if isinstance(answer, Mapping) else answer or ()
    return [tensor for part in parts for tensor in _flattened(part)]


def _image_shape(sizes: Shapes, channels: int, own: tuple[int, int] | None) -> list[int]:
    if own and (sizes.size is None or sizes.tentative) and not sizes.given:
        return [1, channels, *own]
    return sizes.close("image", [1, channels, None, None])


def _model_folder(request: Convert) -> Path:
    """Without trust the loaders are shown no pickle and no code, since they choose among the files by name."""
    files = {name: path for name, path in request.model.items() if request.trust or name.endswith(HARMLESS_ENDINGS)}
    return copy_files(files, Path("model"))


def describe_image_processor(processor: Any, channels: int) -> Described:
    def process(picture: Array) -> Array:
        batch = processor(images=picture, input_data_format="channels_last", return_tensors="np")["pixel_values"]
        if batch.shape[:-2] != (1, channels):
            raise ValueError(f"it gives the shape {batch.shape}")
        return np.asarray(batch[0])

    try:
        return describe_processor(process, processor.to_dict(), channels)
    except (ValueError, TypeError, KeyError):  # it wants more than a picture, or gives something else than one
        traceback.print_exc()
        return Described(None, Preprocessing())
