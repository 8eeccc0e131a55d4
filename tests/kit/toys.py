"""The workers of toy_build.py, which cost almost nothing."""

import hashlib
import os
import subprocess
from pathlib import Path


def big(out, seed):
    """24 MB. For the seed `dice`, they differ every time."""
    data = os.urandom(32) if seed.read_text() == "dice" else seed.read_bytes()
    (out / "big.bin").write_bytes(hashlib.shake_128(data).digest(24 * 2**20))


def head(out, big, length):
    (out / "dist").mkdir()
    (out / "dist" / f"{length}.bin").write_bytes(big.read_bytes()[:length])


def where(out, command=None, version=None):
    (out / "dist").mkdir()
    said = subprocess.check_output(command, text=True) if command else ""
    (out / "dist/where.txt").write_text(f"{Path.cwd()} {said}")
