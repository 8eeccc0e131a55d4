"""Converts a SavedModel's default signature to ONNX."""

from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from toolchain.engine.files import copy_files
from toolchain.engine.worker import announce
from toolchain.errors import BuildError, abbreviate, summarise
from toolchain.records.source import Hints
from toolchain.sources.requests import Convert
from toolchain.sources.workers.side_effects import refuse_side_effects
from toolchain.sources.workers.tensorflow_export import Named, export, nodes_of


def convert(out: Path, request: Convert) -> None:
    announce("converting")
    loaded = _load(request)  # It owns the variables, so it must outlive the conversion.
    signature = _default_signature(loaded)
    _, keyword_specs = signature.structured_input_signature

    def run(inputs: Named) -> Named:
        return dict(sorted(signature(**inputs).items()))

    export(out, run, specs=dict(sorted(keyword_specs.items())), shapes=request.shapes, hints=Hints())


def _load(request: Convert) -> Any:
    try:
        if not request.trust:
            stored = SavedModel.FromString(request.model["saved_model.pb"].read_bytes())
            for meta_graph in stored.meta_graphs:
                refuse_side_effects(nodes_of(meta_graph.graph_def), "The SavedModel")
        return tf.saved_model.load(str(copy_files(request.model, Path("model"))))
    except (OSError, ValueError, DecodeError, tf.errors.OpError) as error:
        raise BuildError(
            f"The SavedModel cannot be loaded: {summarise(error)}", "Name the whole folder, with variables/."
        ) from None


def _default_signature(loaded: Any) -> Any:
    signatures = dict(loaded.signatures)
    if "serving_default" in signatures:
        return signatures["serving_default"]
    if len(signatures) == 1:
        return next(iter(signatures.values()))
    raise BuildError(
        f"The SavedModel has no default signature, only: {abbreviate(signatures) or 'none'}.",
        "Save it with one named serving_default.",
    )
