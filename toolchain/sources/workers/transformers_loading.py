"""Loads a transformers model from its folder."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file

from toolchain.engine.files import read_json
from toolchain.errors import BuildError
from toolchain.records.source import Metadata
from toolchain.sources.metadata import numbered_names


class Folder:
    """A model's files. Only with `trust` may they hold code of its own."""

    def __init__(self, path: Path, *, trust: bool) -> None:
        self.path = path
        self.trust = trust
        self.config: dict[str, Any] = read_json(path / "config.json")
        self.model_type: str = self.config["model_type"]
        has_own_code = "auto_map" in self.config and self.model_type not in transformers.CONFIG_MAPPING
        if has_own_code and not trust:
            raise BuildError("This hub model needs to run its own Python code.", "If you trust it, set trust = true.")

    def ending_among(self, endings: Iterable[str]) -> str:
        """Returns the first of these that the name of its architecture has, or an empty text."""
        architecture = "".join(self.config.get("architectures") or ())
        return next((ending for ending in endings if ending in architecture), "")

    def load_network(self, loader: str) -> Any:
        """Loads the network by one of transformers' classes, such as AutoModel."""
        self._repack_pickled_weights()
        options = {"trust_remote_code": self.trust, "attn_implementation": "eager", "use_safetensors": True}
        if loader.startswith("Auto"):
            settings = transformers.AutoConfig.from_pretrained(self.path, trust_remote_code=self.trust)
            settings.use_pretrained_backbone = False  # The model's own weights include it.
            options["config"] = settings
        elif "projection_dim" in self.config:  # CLIP states that once, and each tower alone would assume another.
            options["projection_dim"] = self.config["projection_dim"]
        return getattr(transformers, loader).from_pretrained(self.path, **options).float().eval()

    def _repack_pickled_weights(self) -> None:
        """Saves pickled weights as safetensors, since transformers will not unpickle with this torch.

        A model gets here with pickles only if it is trusted.
        """
        if any(self.path.glob("*.safetensors")):
            return
        weights = {}
        for path in sorted(self.path.glob("pytorch_model*.bin")):
            shard = torch.load(path, map_location="cpu", weights_only=True)
            weights.update({name: tensor.clone().contiguous() for name, tensor in shard.items()})
        save_file(weights, self.path / "model.safetensors", {"format": "pt"})


class ChosenOutputs(torch.nn.Module):  # type: ignore[misc]
    """A network that takes the named inputs in order, and gives only the named outputs, as a tuple."""

    def __init__(self, network: Any, *, inputs: list[str], outputs: list[str]) -> None:
        super().__init__()
        self.network = network
        self.inputs = inputs
        self.outputs = outputs

    def forward(self, *arguments: Any) -> Any:
        found = self.network(**dict(zip(self.inputs, arguments, strict=True)))
        return tuple(found[name] for name in self.outputs)


def class_names(config: dict[str, Any]) -> Metadata | None:
    names = numbered_names(config.get("id2label"))
    return Metadata(names=names) if names else None
