#!/usr/bin/env python3
"""Checks this bundle on this machine: `python3 selftest.py [MODEL ...]`. The exit status is 0 if all is well.

`infer` runs a model on arrays. For files, predict.py does all the rest too.
"""

import runpy
from pathlib import Path

__all__ = ["Runtime", "infer", "prepare", "restore"]

FOLDER = Path(__file__).resolve().parent
_CODE = runpy.run_path(str(FOLDER / "_code/toolchain/board/isolation.py"))["bundle_code"](FOLDER)

try:
    infer = _CODE.function("toolchain.board.selftest:infer")
    prepare = _CODE.function("toolchain.board.tensors:prepare")
    restore = _CODE.function("toolchain.board.tensors:restore")
    Runtime = _CODE.function("toolchain.runtime:Runtime")
except ImportError as error:
    if __name__ != "__main__":
        raise
    raise SystemExit(f"The self-test cannot start: {error}. README.md says what it needs.") from None

if __name__ == "__main__":
    raise SystemExit(_CODE.function("toolchain.board.selftest:main")(FOLDER, Runtime))
