"""A full-integer TFLite source is kept beside its import. It is its own reference, and some targets need no more."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from toolchain.engine.worker import gist
from toolchain.errors import BuildError
from toolchain.sources.importer import import_model
from toolchain.sources.kept import KEPT, NO_ONNX


def import_or_keep(out: Path, model: Mapping[str, Path], **options: Any) -> str:
    """As `import_model`. Where that fails, the reason waits in a file for a target that needs ONNX."""
    refusal = model[NO_ONNX].read_text(encoding="utf-8") if NO_ONNX in model else None
    summary = "full-integer TFLite, with no ONNX form"
    try:
        summary = summary if refusal else import_model(out, model, **options)
    except Exception as error:  # onnx and onnxruntime raise many kinds
        refusal = str(error) if isinstance(error, BuildError) else f"Its ONNX form is unsound: {gist(error)}"
    if refusal and options["cut"]:
        raise BuildError(refusal, "`cut` needs ONNX. Without it, the target edgetpu takes the file as it is.")
    if refusal:
        for unfinished in out.iterdir():
            unfinished.unlink()
        (out / NO_ONNX).write_text(refusal, encoding="utf-8")
        shutil.copyfile(model["signature.json"], out / "signature.json")
    shutil.copyfile(model[KEPT], out / KEPT)
    return summary
