"""Keeps a full-integer TFLite source beside its import. It is its own reference, and some targets need no more."""

import shutil
from pathlib import Path

from toolchain.errors import BuildError, summarise
from toolchain.records.files import NO_ONNX, TFLITE, ModelFiles
from toolchain.records.source import Signature
from toolchain.sources.requests import ImportOrKeep
from toolchain.sources.workers.importer import import_model


def import_or_keep(out: Path, request: ImportOrKeep) -> str:
    """Imports the model and keeps its file. If the import fails, the reason waits for a target that needs ONNX."""
    model = ModelFiles(request.model)
    if model.why_no_onnx:
        summary = _keep_without_onnx(out, request, model.why_no_onnx)
    else:
        try:
            summary = import_model(out, request)
        except BuildError as error:
            summary = _keep_without_onnx(out, request, str(error))
        except Exception as error:  # onnx and onnxruntime raise many kinds.
            summary = _keep_without_onnx(out, request, f"Its ONNX form is unsound: {summarise(error)}")
    shutil.copyfile(model[TFLITE], out / TFLITE)
    return summary


def _keep_without_onnx(out: Path, request: ImportOrKeep, reason: str) -> str:
    if request.cut:
        raise BuildError(reason, "`cut` needs ONNX. Without it, a target that compiles TFLite takes the file as it is.")
    for unfinished in out.iterdir():
        unfinished.unlink()
    (out / NO_ONNX).write_text(reason, encoding="utf-8")
    Signature.load(request.model).save(out)
    return "full-integer TFLite, with no ONNX form"
