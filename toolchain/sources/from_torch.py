"""Exports timm, transformers and TorchScript models to ONNX, with a probe and their own preprocessing."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from toolchain.engine.files import lay_out, read_json, write_json
from toolchain.engine.worker import announce, gist, warn
from toolchain.errors import BuildError
from toolchain.sources.probe import Probe, probe_inputs
from toolchain.sources.shapes import Shapes

OPSET = 17
RESAMPLING = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}  # Pillow's numbers
HEADS = {
    "ForImageClassification": ("AutoModelForImageClassification", "classification"),
    "ForSemanticSegmentation": ("AutoModelForSemanticSegmentation", "segmentation"),
    "ForObjectDetection": ("AutoModelForObjectDetection", "generic"),
}


def timm_model(out: Path, model: Mapping[str, Path], main: None, shapes: dict[str, Any], trust: bool) -> None:
    import timm

    announce("exporting")
    folder = lay_out(model, Path("model"))
    network = timm.create_model(f"local-dir:{folder}", pretrained=True, exportable=True)
    config = network.pretrained_cfg
    channels, height, width = config["input_size"]
    preprocessing = {
        "resize": "stretch" if config.get("crop_mode") == "squash" else "crop",
        "crop_fraction": min(config.get("crop_pct") or 0.875, 1),
        "interpolation": config.get("interpolation", "bilinear"),
        "antialias": True,
        "scale": 1 / 255,
        "mean": config["mean"],
        "std": config["std"],
    }
    task = "classification" if network.num_classes else "embedding"
    shape = _image_shape(Shapes(**shapes), channels, (height, width))
    _export(out, network, {"image": shape}, ["logits" if network.num_classes else "embedding"])
    labels = read_json(folder / "config.json").get("label_names")
    if not labels and (subset := timm.data.infer_imagenet_subset(network)):  # as timm's own inference does
        labels = timm.data.ImageNetInfo(subset).label_descriptions()
    write_json(out / "hints.json", {"preprocessing": preprocessing, "task": task, "labels": labels})


def transformers_model(out: Path, model: Mapping[str, Path], main: None, shapes: dict[str, Any], trust: bool) -> None:
    import transformers

    announce("exporting")
    folder = lay_out(model, Path("model"))
    config = read_json(folder / "config.json")
    if not trust and "auto_map" in config and config["model_type"] not in transformers.CONFIG_MAPPING:
        raise BuildError("This hub model needs to run its own Python code.", "If you trust it, set trust = true.")
    if "preprocessor_config.json" not in model:
        raise BuildError(f"This {config['model_type']} model has no image processor.", "Use an image model.")
    architecture = "".join(config.get("architectures") or ())
    auto, task = next((head for name, head in HEADS.items() if name in architecture), ("AutoModel", "embedding"))
    _repack_pickled_weights(folder)
    network = getattr(transformers, auto).from_pretrained(
        folder, trust_remote_code=trust, attn_implementation="eager", use_safetensors=True
    )
    processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=trust, use_fast=False)
    size, preprocessing = _describe_processor(processor.to_dict())
    shape = _image_shape(Shapes(**shapes), config.get("num_channels", 3), size)

    answer = network.eval()(pixel_values=torch.zeros(shape))
    names = [name for name in ("logits", "pred_boxes") if name in answer]
    names = names or ["pooler_output" if "pooler_output" in answer else "last_hidden_state"]

    class Chosen(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, image: Any) -> Any:
            outputs = self.network(pixel_values=image)
            return tuple(outputs[name] for name in names)

    _export(out, Chosen(), {"image": shape}, names)
    write_json(out / "hints.json", {"preprocessing": preprocessing, "task": task})


def torchscript(out: Path, model: Mapping[str, Path], main: str, shapes: dict[str, Any], trust: bool) -> None:
    try:
        network = torch.jit.load(str(model[main]), map_location="cpu")
    except RuntimeError as error:
        raise BuildError(
            f"{main} cannot be loaded by torch {torch.__version__}: {gist(error)}", "Export it to ONNX."
        ) from None
    names = [each.name for each in network.forward.schema.arguments[1:] if not each.has_default_value()]
    _export_unshaped(out, network, names, Shapes(**shapes))


def pickled(out: Path, model: Mapping[str, Path], main: str, shapes: dict[str, Any], trust: bool) -> None:
    try:
        network = torch.load(model[main], map_location="cpu", weights_only=not trust)
    except (ImportError, AttributeError) as error:
        raise BuildError(f"{main} needs code that it does not hold: {gist(error)}", "Export it to ONNX.") from None
    if not isinstance(network, torch.nn.Module):
        raise BuildError(
            f"{main} is a checkpoint: weights without a network.", "Export the model to ONNX or TorchScript."
        )
    sizes = Shapes(**shapes)
    _export_unshaped(out, network, list(sizes.given) or ["image"], sizes)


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
    write_json(out / "hints.json", {"declared": dict.fromkeys(names)})


def _export(out: Path, network: Any, shapes: Mapping[str, list[int]], output_names: list[str] | None) -> None:
    inputs = probe_inputs((name, shape, "float32") for name, shape in shapes.items())
    arguments = tuple(torch.from_numpy(value) for value in inputs.values())
    network = network.float().eval()
    with torch.no_grad():
        try:
            answers = _flattened(network(*arguments))
        except RuntimeError as error:
            reason = str(error).strip().splitlines()[-1]
            raise BuildError(
                f"The model does not run on {dict(shapes)}: {reason}", "Check `size` or `shapes`."
            ) from None
        names = output_names or [f"output{number}" for number in range(len(answers))]
        torch.onnx.export(
            network,
            arguments,
            str(out / "model.onnx"),
            opset_version=OPSET,
            input_names=list(inputs),
            output_names=names,
        )
    Probe(inputs, {name: value.numpy() for name, value in zip(names, answers, strict=True)}).write(out / "probe.npz")


def _flattened(answer: Any) -> list[Any]:
    if isinstance(answer, torch.Tensor):
        return [answer]
    parts = answer.values() if isinstance(answer, Mapping) else answer or ()
    return [tensor for part in parts for tensor in _flattened(part)]


def _image_shape(sizes: Shapes, channels: int, own: tuple[int, int] | None) -> list[int]:
    if own and (sizes.size is None or sizes.tentative) and not sizes.given:
        return [1, channels, *own]
    return sizes.close("image", [1, channels, None, None])


def _describe_processor(config: Mapping[str, Any]) -> tuple[tuple[int, int] | None, dict[str, Any]]:
    """A transformers image processor in our terms: height and width if it fixes them, and the rest."""
    size, crop = config.get("size") or {}, config.get("crop_size") if config.get("do_center_crop") else None
    edge = size.get("shortest_edge")
    preprocessing: dict[str, Any] = {
        "resize": "stretch",
        "interpolation": RESAMPLING.get(config.get("resample", 2), "bilinear"),
        "antialias": True,
        "color": "bgr" if config.get("do_flip_channel_order") else None,
        "scale": config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1.0,
    }
    if config.get("do_normalize"):
        preprocessing |= {"mean": config["image_mean"], "std": config["image_std"]}
    if config.get("rescale_offset"):
        warn("This image processor has an offset that edgekiln does not read. Set `mean` and `std` yourself.")
    if crop:
        fraction = min(1, crop["height"] / (edge or size.get("height", crop["height"])))
        return (crop["height"], crop["width"]), preprocessing | {"resize": "crop", "crop_fraction": fraction}
    if edge and config.get("crop_pct"):  # ConvNeXt's processor, which stretches from 384 up
        return (edge, edge), preprocessing | (
            {"resize": "crop", "crop_fraction": config["crop_pct"]} if edge < 384 else {}
        )
    return ((size["height"], size["width"]) if "height" in size else None), preprocessing
