"""Converts Keras 2 and Keras 3 files, and keras.applications, each with the Keras that can load it."""

import ast
import importlib
import inspect
import json
import shutil
import sys
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np
import tensorflow as tf

from toolchain.engine.worker import announce
from toolchain.errors import BuildError, suggest, summarise
from toolchain.records.source import Hints, Preprocessing, SourceInfo
from toolchain.sources.requests import Application, Convert, ConvertApplication, LocateWeights
from toolchain.sources.shapes import Shapes
from toolchain.sources.workers.from_tensorflow import Named, export
from toolchain.sources.workers.side_effects import refuse_code_in_keras
from toolchain.sources.workers.state import keeps_state


class WeightsWantedError(Exception):
    """Stops Keras at the point where it would download."""


def saved(out: Path, request: Convert) -> None:
    announce("converting")
    model = request.model
    main = request.main
    trust = request.trust
    ending, version, config = _peek(model[main], main)
    is_keras_2 = not version.startswith("3")
    if not trust:
        refuse_code_in_keras(config, main, is_keras_2=is_keras_2)
    library = importlib.import_module("tf_keras") if is_keras_2 else keras
    try:
        file = shutil.copyfile(model[main], f"model{ending}")  # Keras goes by the ending
        network = library.models.load_model(file, compile=False, safe_mode=not trust)
    except (ValueError, TypeError, OSError, KeyError) as error:
        raise BuildError(
            f"{main}, saved by Keras {version}, cannot be loaded: {summarise(error)}",
            "If it has layers of your own, export it as a SavedModel.",
        ) from None
    _export(out, network, request.shapes, Hints())


def locate(out: Path, request: LocateWeights) -> None:
    """Finds the address of an application's published weights, without downloading them."""
    url = None

    def note(fname: str, origin: str, **_: object) -> None:
        raise WeightsWantedError(origin)

    try:
        _build(request, note if request.published else None)
    except WeightsWantedError as wanted:
        url = str(wanted)
    SourceInfo("keras.applications", url=url).save(out)


def application(out: Path, request: ConvertApplication) -> None:
    announce("converting")
    with h5py.File(request.weights) as file:
        is_legacy = "layer_names" in file.attrs or "model_weights" in file
    copy = shutil.copyfile(request.weights, "legacy.h5" if is_legacy else "model.weights.h5")
    network = _build(request, lambda *_, **__: copy)
    preprocessing = _measured(sys.modules[getattr(keras.applications, request.name).__module__].preprocess_input)
    classifies = len(network.output_shape) == 2 and request.arguments.get("include_top") != "False"
    _export(out, network, request.shapes, Hints({}, preprocessing, "classification" if classifies else "embedding"))


def _build(request: Application, get_file: Callable[..., Any] | None) -> Any:
    name = request.name
    sizes = request.shapes
    known = [key for key, value in vars(keras.applications).items() if inspect.isfunction(value)]
    if name not in known:
        raise BuildError(f"keras.applications has no {name!r}. {suggest(name, known)}")
    options = {key: _literal(value) for key, value in request.arguments.items()}
    if sizes.size and not sizes.tentative:
        options["input_shape"] = (*sizes.size, 3)
    importlib.import_module("keras.src.utils.file_utils").get_file = get_file  # type: ignore[attr-defined]
    try:
        return getattr(keras.applications, name)(weights="imagenet" if get_file else None, **options)
    except (TypeError, ValueError) as error:
        raise BuildError(
            f"keras://{name} cannot be built: {summarise(error)}", "Check its arguments and `size`."
        ) from None


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def _measured(preprocess: Callable[[Any], Any]) -> Preprocessing:
    """Every application's preprocess_input is affine, so three pixels tell all about it."""
    pixels = np.array([[0, 0, 0], [255, 255, 255], [255, 0, 0]], np.float64)
    black, white, red = np.asarray(preprocess(pixels.reshape(1, 1, 3, 3))).reshape(3, 3)
    std = 255 / (white - black)
    mean, deviation = (tuple(each.round(4).tolist()) for each in (-black * std + 0.0, std))
    return Preprocessing(color="rgb" if red[0] != black[0] else "bgr", scale=1.0, mean=mean, std=deviation)


def _peek(path: Path, title: str) -> tuple[str, str, Mapping[str, Any]]:
    """The file's proper ending, the Keras version that saved it, and its configuration."""
    if path.read_bytes()[:2] == b"PK":
        with zipfile.ZipFile(path) as archive:
            version = json.loads(archive.read("metadata.json"))["keras_version"]
            return ".keras", version, json.loads(archive.read("config.json"))
    try:
        with h5py.File(path) as file:
            version, config = (file.attrs.get(key) for key in ("keras_version", "model_config"))
    except OSError as error:
        raise BuildError(f"{title} is a damaged HDF5 file: {summarise(error)}", "Download or save it again.") from None
    if config is None:
        raise BuildError(f"{title} holds weights without a model.", "Save it with model.save(), not save_weights().")
    return ".h5", version.decode() if isinstance(version, bytes) else str(version), json.loads(config)


def _export(out: Path, network: Any, sizes: Shapes, hints: Hints) -> None:
    for layer in network._flatten_layers():
        if hasattr(layer, "cell") and getattr(layer, "stateful", False):
            raise keeps_state(f"its layer {layer.name!r} has stateful=True")
    specs = {each.name.partition(":")[0]: tf.TensorSpec(each.shape, each.dtype) for each in network.inputs}

    def run(inputs: Named) -> Named:
        values = list(inputs.values())
        given = values[0] if len(values) == 1 else values
        if isinstance(getattr(network, "_inputs_struct", None), dict):
            given = dict(zip(sorted(network._inputs_struct), values, strict=True))
        answer = network(given, training=False)
        if isinstance(answer, Mapping):
            return dict(answer)
        results = tf.nest.flatten(answer)
        names = getattr(network, "output_names", None) or [f"output{at}" for at in range(len(results))]
        return dict(zip(names, results, strict=True))

    export(out, run, specs, sizes, hints)
