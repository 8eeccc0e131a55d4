"""Reads and writes JSON that shows when it is damaged: the first line is the SHA-256 of the second."""

import hashlib
import json
from pathlib import Path
from typing import Any

from toolchain.engine.files import replacing


def seal(value: object) -> bytes:
    """Returns a value as JSON, below a line with its SHA-256."""
    body = json.dumps(value).encode()
    return hashlib.sha256(body).hexdigest().encode() + b"\n" + body


def unseal(data: bytes) -> dict[str, Any]:
    """Returns the object that `seal` wrote, or an empty one if the data is damaged or holds no object."""
    sha256, _, body = data.partition(b"\n")
    if hashlib.sha256(body).hexdigest().encode() != sha256:
        return {}
    try:
        value = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def write_sealed(path: Path, value: object) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(seal(value))


def read_sealed(path: Path) -> dict[str, Any]:
    """Returns the object in a sealed file, or an empty one if the file is missing or damaged."""
    try:
        return unseal(path.read_bytes())
    except OSError:
        return {}
