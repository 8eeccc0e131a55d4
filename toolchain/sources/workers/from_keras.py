"""Converts Keras 2 and Keras 3 files to ONNX, each with the Keras that can load it."""

import importlib
import json
import shutil
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import keras
import tensorflow as tf

from toolchain.engine.worker import announce
from toolchain.errors import BuildError, summarise
from toolchain.records.source import Hints
from toolchain.sources.requests import Convert
from toolchain.sources.shapes import Shapes
from toolchain.sources.workers.side_effects import refuse_code_in_keras
from toolchain.sources.workers.tensorflow_export import Named, export


@dataclass(frozen=True, kw_only=True)
class Header:
    """What a Keras file says of itself before it is loaded."""

    ending: str  # that a file of its kind should have
    version: str  # of the Keras that saved it
    config: Mapping[str, Any]


def saved(out: Path, request: Convert) -> None:
    """Converts a .keras or .h5 file."""
    announce("converting")
    title = request.main
    header = _read_header(request.model[title], title)
    is_keras_2 = not header.version.startswith("3")
    if not request.trust:
        refuse_code_in_keras(header.config, title, is_keras_2=is_keras_2)
    library = importlib.import_module("tf_keras") if is_keras_2 else keras
    try:
        file = shutil.copyfile(request.model[title], f"model{header.ending}")  # Keras goes by the ending.
        network = library.models.load_model(file, compile=False, safe_mode=not request.trust)
    except (ValueError, TypeError, OSError, KeyError) as error:
        raise BuildError(
            f"{title}, saved by Keras {header.version}, cannot be loaded: {summarise(error)}",
            "If it has layers of your own, export it as a SavedModel.",
        ) from None
    export_keras(out, network, request.shapes, Hints())


def export_keras(out: Path, network: Any, shapes: Shapes, hints: Hints) -> None:
    """Writes the ONNX form of a Keras model, with its probe and its hints."""
    for layer in network._flatten_layers():
        if hasattr(layer, "cell") and getattr(layer, "stateful", False):
            layer.reset_states()  # A file may hold the state that training ended with.
    specs = {each.name.partition(":")[0]: tf.TensorSpec(each.shape, each.dtype) for each in network.inputs}

    def run(inputs: Named) -> Named:
        answer = network(_as_argument(list(inputs.values()), network), training=False)
        if isinstance(answer, Mapping):
            return dict(answer)
        results = tf.nest.flatten(answer)
        numbered = [f"output{position}" for position in range(len(results))]
        names = getattr(network, "output_names", None) or numbered
        return dict(zip(names, results, strict=True))

    export(out, run, specs=specs, shapes=shapes, hints=hints)


def _as_argument(values: list[Any], network: Any) -> Any:
    """Returns the inputs in the structure that the model was built with."""
    structure = getattr(network, "_inputs_struct", None)
    if isinstance(structure, dict):
        return dict(zip(sorted(structure), values, strict=True))
    return values[0] if len(values) == 1 else values


def _read_header(path: Path, title: str) -> Header:
    if path.read_bytes()[:2] == b"PK":
        with zipfile.ZipFile(path) as archive:
            metadata = json.loads(archive.read("metadata.json"))
            config = json.loads(archive.read("config.json"))
        return Header(ending=".keras", version=metadata["keras_version"], config=config)
    try:
        with h5py.File(path) as file:
            version = file.attrs.get("keras_version")
            config = file.attrs.get("model_config")
    except OSError as error:
        raise BuildError(f"{title} is a damaged HDF5 file: {summarise(error)}", "Download or save it again.") from None
    if config is None:
        raise BuildError(f"{title} holds weights without a model.", "Save it with model.save(), not save_weights().")
    if isinstance(version, bytes):
        version = version.decode()
    return Header(ending=".h5", version=str(version), config=json.loads(config))
