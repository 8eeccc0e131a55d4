"""The files that an import has only where its source is full-integer TFLite."""

from collections.abc import Mapping
from pathlib import Path

from toolchain.errors import BuildError

KEPT = "source.tflite"
NO_ONNX = "no-onnx.txt"  # in place of model.onnx, with the reason


def graph_file(files: Mapping[str, Path]) -> Path:
    """The ONNX model, or else the source that has none."""
    return files.get("model.onnx") or files[KEPT]


def require_onnx(files: Mapping[str, Path]) -> None:
    if NO_ONNX in files:
        raise BuildError(
            files[NO_ONNX].read_text(encoding="utf-8"), "Only the target edgetpu can take the file as it is."
        )


def is_kept(files: Mapping[str, Path]) -> bool:
    """Whether these files stand for the source itself, and for no ONNX form of it."""
    return KEPT in files and "model.onnx" not in files
