"""The workers of toy_build.py, which cost almost nothing."""

import hashlib
import os
import subprocess
from pathlib import Path

from toolchain.engine.step import Request, ToolRequest
from toolchain.errors import BuildError
from toolchain.records.log import LogEnd


class Big(Request, worker=".toys:big"):
    seed: Path


class Head(Request, worker=".toys:head"):
    big: Path
    length: int


class Where(ToolRequest, worker=".toys:where"):
    name: str


class Say(Request, worker=".toys:say"):
    word: str


def big(out, request):
    """24 MB. For the seed `dice`, they differ every time."""
    data = os.urandom(32) if request.seed.read_text() == "dice" else request.seed.read_bytes()
    (out / "big.bin").write_bytes(hashlib.shake_128(data).digest(24 * 2**20))


def head(out, request):
    (out / "dist").mkdir()
    (out / "dist" / f"{request.length}.bin").write_bytes(request.big.read_bytes()[: request.length])


def where(out, request):
    (out / "dist").mkdir()
    said = subprocess.check_output(request.command, text=True) if request.command else ""
    (out / "dist/where.txt").write_text(f"{Path.cwd()} {said}")


def say(out, request):
    if request.word == "nothing":
        raise BuildError("I have nothing to say.")
    (out / "dist").mkdir()
    (out / "dist/word.txt").write_text(request.word)
    LogEnd(f"I said {request.word}\n").save(out)
