#!/usr/bin/env python3
"""Gives this bundle's answers: `python3 predict.py FILE`. README.md says what each model takes. In a program:

from predict import load

model = load("folder/of/any/bundle")
for answer in model(sample):
    print(answer)

`from predict import Predictor` gives the class of this bundle's own models.
"""

from __future__ import annotations

import os
import runpy
import sys
from functools import lru_cache
from pathlib import Path
from typing import Any

__all__ = ["Predictor", "load"]  # noqa: F822 - __getattr__ gives the first

FOLDER = Path(__file__).resolve().parent
_CODE = runpy.run_path(str(FOLDER / "_code/toolchain/board/isolation.py"))["bundle_code"](FOLDER)


def load(folder: str | os.PathLike[str], model: str | None = None, unit: str | None = None) -> Any:
    """Opens a model of any unpacked bundle, with that bundle's own code.

    `model` is needed where the bundle has several. `unit` chooses an accelerator or its cores.
    """
    return _CODE.module("toolchain.board.bundles").load(folder, model, unit)


def __getattr__(name: str) -> Any:
    """Gives `Predictor`, unless another bundle may be meant. Python imports only one module named `predict`."""
    if name != "Predictor":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    is_shared = getattr(sys.modules.get("predict"), "__dict__", None) is globals()
    on_path = _bundles_on_path()
    others = [each for each in on_path if each != FOLDER]
    if is_shared and others and on_path != _ON_PATH_AT_IMPORT:
        raise ImportError(
            f"predict is already imported from {FOLDER}, so it cannot give the Predictor of {others[0]}. "
            "Use `from predict import load`, and `load(folder)` for each bundle."
        )
    return _predictor_class()


@lru_cache(maxsize=None)
def _predictor_class() -> Any:
    base = _CODE.function("toolchain.board.predictor:BundlePredictor")

    class Predictor(base):  # type: ignore[misc, valid-type]
        def __init__(self, model: str | None = None, unit: str | None = None) -> None:
            """Opens a model, which must be named where there are several. `unit` chooses an accelerator or cores."""
            super().__init__(FOLDER, model, unit)

    return Predictor


def _bundles_on_path() -> list[Path]:
    folders = dict.fromkeys(Path(each).resolve() for each in sys.path)
    return [
        each for each in folders if all(os.access(each / name, os.R_OK) for name in ("predict.py", "manifest.json"))
    ]


_ON_PATH_AT_IMPORT = _bundles_on_path()

if __name__ == "__main__":
    try:
        main = _CODE.function("toolchain.board.command_line:main")
    except ImportError as error:
        raise SystemExit(f"predict.py cannot start: {error}. README.md says what it needs.") from None
    raise SystemExit(main(_predictor_class(), FOLDER))
