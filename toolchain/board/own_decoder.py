"""Runs a user's decoder from a bundle, where it finds its modules and its data as it did in the project."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any, ContextManager

import numpy as np

from toolchain.board.decoding import OwnDecoder
from toolchain.board.isolation import IsolatedCode

# A process has one working folder, so all bundles' copies of this module must share the lock.
WORKING_FOLDER: threading.RLock = vars(sys).setdefault("_edgekiln_working_folder", threading.RLock())


def load_decoder(code: IsolatedCode, reference: str) -> OwnDecoder:
    """Gives a user's decoder, which runs for one thread at a time, since it may keep buffers between its calls.

    One that has data files runs in their folder, since it may name them by their paths from models.toml.
    """
    lock = threading.Lock()
    folder = code.folder if has_data(code.folder) else None

    def alone() -> ContextManager[object]:
        return _working_in(folder) if folder else lock

    with alone():
        decoder = code.function(reference)

    @wraps(decoder)
    def decode(*arguments: Any) -> Any:
        with alone():
            return np.array(decoder(*arguments))  # before another thread's call overwrites it

    return decode


def has_data(code: Path) -> bool:
    """Tells whether a decoder's folder has other files than modules."""
    return any(path.is_file() and path.suffix != ".py" for path in code.rglob("*"))


def absolute(path: str | os.PathLike[str]) -> Path:
    """Makes a path absolute from the program's own working folder, also while a decoder runs in another thread."""
    with WORKING_FOLDER:
        return Path(path).absolute()


@contextmanager
def _working_in(folder: Path) -> Iterator[None]:
    with WORKING_FOLDER:
        before = Path.cwd()
        os.chdir(folder)
        try:
            yield
        finally:
            os.chdir(before)
