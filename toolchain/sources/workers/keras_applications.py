"""Builds one of keras.applications with weights that edgekiln has fetched, and converts it to ONNX."""

import ast
import inspect
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol
from unittest import mock

import h5py
import keras
import numpy as np

from toolchain.board.arrays import Array
from toolchain.engine.worker import announce
from toolchain.errors import BuildError, suggest, summarise
from toolchain.records.source import Hints, Preprocessing, SourceInfo
from toolchain.sources.requests import Application, ConvertApplication, LocateWeights
from toolchain.sources.workers.from_keras import export_keras


class GetFile(Protocol):
    def __call__(self, fname: str, origin: str, **options: object) -> str:
        """Stands in for Keras's download of `origin`, and returns the file's path."""


class WeightsWantedError(Exception):
    """The address that Keras was about to download. It stops Keras at that point."""


def locate(out: Path, request: LocateWeights) -> None:
    """Finds the address of an application's published weights, without downloading them."""

    def stop(fname: str, origin: str, **options: object) -> str:
        raise WeightsWantedError(origin)

    url = None
    try:
        _build(request.application, stop if request.published else None)
    except WeightsWantedError as wanted:
        url = str(wanted)
    SourceInfo(format="keras.applications", url=url).save(out)


def convert(out: Path, request: ConvertApplication) -> None:
    announce("converting")
    application = request.application
    with h5py.File(request.weights) as file:
        is_legacy = "layer_names" in file.attrs or "model_weights" in file
    # Keras tells the two layouts of weights apart by the file's name.
    weights = shutil.copyfile(request.weights, "legacy.h5" if is_legacy else "model.weights.h5")

    def fetched(fname: str, origin: str, **options: object) -> str:
        return weights

    network = _build(application, fetched)
    module = sys.modules[getattr(keras.applications, application.name).__module__]
    classifies = len(network.output_shape) == 2 and application.arguments.get("include_top") != "False"
    hints = Hints(
        preprocessing=_measure_preprocessing(module.preprocess_input),
        task="classification" if classifies else "embedding",
    )
    export_keras(out, network, application.shapes, hints)


def _build(application: Application, get_file: GetFile | None) -> Any:
    """Builds the network. Without `get_file`, its weights are random."""
    name = application.name
    shapes = application.shapes
    known = [key for key, value in vars(keras.applications).items() if inspect.isfunction(value)]
    if name not in known:
        raise BuildError(f"keras.applications has no {name!r}. {suggest(name, known)}")
    options = {key: _literal(value) for key, value in application.arguments.items()}
    if shapes.size and not shapes.tentative:
        options["input_shape"] = (*shapes.size, 3)
    try:
        with mock.patch("keras.src.utils.file_utils.get_file", get_file):  # This fails if Keras has moved it.
            return getattr(keras.applications, name)(weights="imagenet" if get_file else None, **options)
    except (TypeError, ValueError) as error:
        raise BuildError(
            f"keras://{name} cannot be built: {summarise(error)}", "Check its arguments and `size`."
        ) from None


def _literal(text: str) -> object:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def _measure_preprocessing(preprocess_input: Callable[[Array], Array]) -> Preprocessing:
    """Finds what an application's `preprocess_input` does. Each is affine, so three pixels tell all about it."""
    pixels = np.array([[0, 0, 0], [255, 255, 255], [255, 0, 0]], np.float64)
    black, white, red = np.asarray(preprocess_input(pixels.reshape(1, 1, 3, 3))).reshape(3, 3)
    std = 255 / (white - black)
    mean = -black * std + 0.0  # Adding zero turns -0.0 into 0.0.
    return Preprocessing(
        color="rgb" if red[0] != black[0] else "bgr",
        scale=1.0,
        mean=tuple(mean.round(4).tolist()),
        std=tuple(std.round(4).tolist()),
    )
