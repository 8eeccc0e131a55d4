"""Opens a model of any unpacked bundle, with that bundle's own code."""

from __future__ import annotations

import json
import os
import sys
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from toolchain.board.isolation import bundle_code
from toolchain.board.own_decoder import absolute, load_decoder


def load(folder: str | os.PathLike[str], model: str | None = None, unit: str | None = None) -> Any:
    """Returns the `Predictor` of a bundle's model. Its class is that bundle's, and may be of any release."""
    bundle = absolute(folder).resolve()
    if not (bundle / "manifest.json").is_file():
        raise FileNotFoundError(f"{folder} is no unpacked bundle: name the folder that has its manifest.json")
    script = bundle / "predict.py"
    if not script.is_file():
        raise FileNotFoundError(f"{folder} has no predict.py. Build it again with a current edgekiln")
    if (bundle / "toolchain/board/predictor.py").is_file() and not (bundle / "_code").is_dir():
        return _load_first_layout(bundle, model, unit)
    launcher = ModuleType("launcher")
    launcher.__file__ = str(script)
    exec(compile(script.read_bytes(), str(script), "exec", dont_inherit=True), vars(launcher))
    return launcher.Predictor(model, unit)


def _load_first_layout(bundle: Path, model: str | None, unit: str | None) -> Any:
    """Opens a bundle of the first release, which has `toolchain/` at its root and looks for decoders on `sys.path`."""
    code = bundle_code(bundle, ".")
    entries = json.loads((bundle / "manifest.json").read_bytes())["models"]
    chosen = [each for each in entries if model in (None, each["name"])]
    decoding = chosen[0]["decoding"] if chosen else {}
    interpreter = code.module("toolchain.board.interpreter")
    predictor = code.module("toolchain.board.predictor")
    interpreter.imported = code.function
    if "code" in decoding:
        load_own = partial(load_decoder, bundle_code(bundle, decoding["code"]))
        predictor.Interpreter = partial(interpreter.Interpreter, load_own=load_own)
    search_path = list(sys.path)
    try:
        return predictor.BundlePredictor(bundle, code.function("toolchain.runtime:Runtime"), model, unit)
    finally:
        sys.path[:] = search_path
