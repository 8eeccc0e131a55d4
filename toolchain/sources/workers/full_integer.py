"""A full-integer TFLite source is kept beside its import. It is its own reference, and some targets need no more."""

import shutil
from pathlib import Path

from toolchain.errors import BuildError, summarise
from toolchain.records.files import NO_ONNX, TFLITE, ModelFiles
from toolchain.records.source import Signature
from toolchain.sources.requests import ImportOrKeep
from toolchain.sources.workers.importer import import_model


def import_or_keep(out: Path, request: ImportOrKeep) -> str:
    """As `import_model`. Where that fails, the reason waits in a file for a target that needs ONNX."""
    model = ModelFiles(request.model)
    refusal = model.why_no_onnx
    summary = "full-integer TFLite, with no ONNX form"
    try:
        summary = summary if refusal else import_model(out, request)
    except Exception as error:  # onnx and onnxruntime raise many kinds
        refusal = str(error) if isinstance(error, BuildError) else f"Its ONNX form is unsound: {summarise(error)}"
    if refusal and request.cut:
        raise BuildError(
            refusal, "`cut` needs ONNX. Without it, a target that compiles TFLite takes the file as it is."
        )
    if refusal:
        for unfinished in out.iterdir():
            unfinished.unlink()
        (out / NO_ONNX).write_text(refusal, encoding="utf-8")
        Signature.load(model).save(out)
    shutil.copyfile(model[TFLITE], out / TFLITE)
    return summary
