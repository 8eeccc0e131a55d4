"""Exports a transformers model that takes the tokens of a text, with sentence-transformers' pooling if it has that."""

import inspect
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

from toolchain.board.arrays import Tensors
from toolchain.engine.files import read_json
from toolchain.errors import BuildError
from toolchain.onnx_graph.masks import MASK_SIZE
from toolchain.records.source import Hints
from toolchain.records.tokens import USUAL_LENGTH
from toolchain.sources.requests import Convert
from toolchain.sources.text_files import MODULES
from toolchain.sources.workers.torch_export import export_on
from toolchain.sources.workers.transformers_loading import ChosenOutputs, Folder, class_names

# A model's task, by how the name of its architecture ends. Its loader is AutoModel with the same ending.
TASKS = {
    "ForSequenceClassification": "classification",
    "ForTokenClassification": "generic",
    "ForQuestionAnswering": "generic",
}
# The classes that load the text tower of a model with two, or the encoder of one with a decoder.
TEXT_PARTS = {"clip": "CLIPTextModelWithProjection", "siglip": "SiglipTextModel", "t5": "T5EncoderModel"}
ANSWERS = ("logits", "start_logits", "end_logits", "text_embeds")
PROMPTS = "config_sentence_transformers.json"


class SentenceEncoder(torch.nn.Module):  # type: ignore[misc]
    """A network with the modules that sentence-transformers puts after it."""

    def __init__(self, network: Any, folder: Path) -> None:
        super().__init__()
        self.network = network
        _, pooling, *later = read_json(folder / MODULES)
        if not pooling["type"].endswith(".Pooling"):
            raise _unknown_module(pooling["type"])
        config = read_json(folder / pooling["path"] / "config.json")
        # In this order sentence-transformers joins them.
        known = ("cls_token", "max_tokens", "mean_tokens", "mean_sqrt_len_tokens")
        self.modes = [mode for mode in known if config.get(f"pooling_mode_{mode}")]
        if not self.modes or config.get("pooling_mode_weightedmean_tokens") or config.get("pooling_mode_lasttoken"):
            raise _unknown_module("kind of pooling")
        self.later = torch.nn.Sequential(*[_later_module(each, folder) for each in later])

    def forward(self, input_ids: Any, attention_mask: Any) -> Any:
        vectors = self.network(input_ids=input_ids, attention_mask=attention_mask)[0]
        weights = attention_mask.to(vectors.dtype).unsqueeze(2)
        return self.later(torch.cat([_pooled(vectors, weights, mode) for mode in self.modes], 1))


class UnitLength(torch.nn.Module):  # type: ignore[misc]
    def forward(self, vectors: Any) -> Any:
        return torch.nn.functional.normalize(vectors, dim=1)


def export_text_model(out: Path, folder: Folder, request: Convert) -> Hints:
    """Writes the ONNX form and the probe, with as many tokens as the user or the samples ask for."""
    ending = folder.ending_among(TASKS)
    network = folder.load_network(TEXT_PARTS.get(folder.model_type, f"AutoModel{ending}"))
    inputs = _probe_inputs(network, request)
    if (folder.path / MODULES).is_file() and not ending:
        _refuse_default_prompt(folder.path)
        inputs.pop("token_type_ids", None)
        export_on(out, SentenceEncoder(network, folder.path), inputs, ["embedding"])
        return Hints(declared={name: [1, None] for name in inputs}, task="embedding")

    answer = network(**{name: torch.from_numpy(values) for name, values in inputs.items()})
    outputs = [name for name in ANSWERS if name in answer]
    if not outputs:  # BERT's pooler is trained for another task, and SigLIP's is its embedding.
        outputs = ["pooler_output" if folder.model_type == "siglip" else "last_hidden_state"]
    export_on(out, ChosenOutputs(network, inputs=list(inputs), outputs=outputs), inputs, outputs)
    task = TASKS.get(ending, "embedding")
    if task == "classification" and folder.config.get("problem_type") == "multi_label_classification":
        task = "multilabel"
    return Hints(declared={name: [1, None] for name in inputs}, task=task, metadata=class_names(folder.config))


def _probe_inputs(network: Any, request: Convert) -> Tensors:
    """Makes up a text with some padding, since a model that is traced without any may drop its mask."""
    config = network.config
    shapes = request.shapes
    length = shapes.tokens or USUAL_LENGTH
    if shapes.given or shapes.samples:
        _, length = shapes.close("input_ids", [1, None])
    most = getattr(config, "max_position_embeddings", None)
    if most and length > most:
        if shapes.tokens and not shapes.tentative:
            raise BuildError(f"The model takes at most {most} tokens, and not {length}.", "Lower its `length`.")
        length = most

    is_real = np.arange(length)[None] < max(2, 3 * length // 4)
    ids = np.random.default_rng(0).integers(config.vocab_size, size=(1, length))
    inputs = {"input_ids": np.where(is_real, ids, config.pad_token_id or 0)}
    if hasattr(config, "eos_token_id") and config.eos_token_id is not None:  # Some models read their answer there.
        inputs["input_ids"][0, is_real.sum() - 1] = config.eos_token_id
    if config.model_type != "siglip_text_model":  # It was trained to see its padding.
        inputs["attention_mask"] = is_real.astype(np.int64)
    has_types = "token_type_ids" in inspect.signature(network.forward).parameters
    if has_types and getattr(config, "type_vocab_size", 0) > 1:
        inputs["token_type_ids"] = (is_real & (np.arange(length) >= length // 2)).astype(np.int64)
    return inputs


def _pooled(vectors: Any, weights: Any, mode: str) -> Any:
    if mode == "cls_token":
        return vectors[:, 0]
    if mode == "max_tokens":
        return (vectors + (weights - 1) * MASK_SIZE).max(1).values
    count = weights.sum(1).clamp(min=1)
    return (vectors * weights).sum(1) / (count if mode == "mean_tokens" else count.sqrt())


def _later_module(module: dict[str, str], folder: Path) -> Any:
    if module["type"].endswith(".Normalize"):
        return UnitLength()
    weights = folder / module["path"] / "model.safetensors"
    if not (module["type"].endswith(".Dense") and weights.is_file()):
        raise _unknown_module(module["type"])
    config = read_json(weights.with_name("config.json"))
    linear = torch.nn.Linear(config["in_features"], config["out_features"], bias=config["bias"])
    linear.load_state_dict({name.removeprefix("linear."): each for name, each in load_file(weights).items()})
    activation = config["activation_function"].rpartition(".")[2]
    if activation not in ("Identity", "Tanh", "ReLU", "GELU"):
        raise _unknown_module(config["activation_function"])
    return torch.nn.Sequential(linear, getattr(torch.nn, activation)())


def _refuse_default_prompt(folder: Path) -> None:
    if (folder / PROMPTS).is_file() and read_json(folder / PROMPTS).get("default_prompt_name"):
        raise BuildError(
            "This model puts a prompt before every text, which edgekiln does not do.",
            f"Take `default_prompt_name` out of a copy of its {PROMPTS}, and start each text with the prompt yourself.",
        )


def _unknown_module(name: str) -> BuildError:
    return BuildError(
        f"This model has a {name} that edgekiln cannot export.", "Export it to ONNX with sentence-transformers."
    )
