"""Exports a transformers model to ONNX, with a probe and its own front end."""

from pathlib import Path

from toolchain.engine.files import read_json
from toolchain.engine.worker import announce
from toolchain.records.tokens import role_of
from toolchain.sources.requests import Convert
from toolchain.sources.workers.torch_export import model_folder
from toolchain.sources.workers.transformers_image import export_image_model
from toolchain.sources.workers.transformers_loading import Folder
from toolchain.sources.workers.transformers_sound import export_sound_model
from toolchain.sources.workers.transformers_text import export_text_model

PREPROCESSOR = "preprocessor_config.json"


def convert(out: Path, request: Convert) -> None:
    announce("exporting")
    folder = Folder(model_folder(request), trust=request.trust)
    has_preprocessor = (folder.path / PREPROCESSOR).is_file()
    preprocessor = read_json(folder.path / PREPROCESSOR) if has_preprocessor else {}
    takes_only_text = "vocab_size" in folder.config and not has_preprocessor
    has_two_towers = "text_config" in folder.config
    if "sampling_rate" in preprocessor:
        hints = export_sound_model(out, folder, preprocessor, request)
    elif takes_only_text or (has_two_towers and _is_given_text(request)):
        hints = export_text_model(out, folder, request)
    else:
        hints = export_image_model(out, folder, request)
    hints.save(out)


def _is_given_text(request: Convert) -> bool:
    """Tells from the model's samples and its settings that its tower for texts is meant."""
    shapes = request.shapes
    names = [*shapes.samples, *shapes.given, *shapes.tables]
    return shapes.tokens is not None or "ids" in map(role_of, names)
