"""What a model's own files say of its licence and its classes."""

import ast
import mmap
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from toolchain.engine.files import read_json, read_note

# A field 14 of ONNX's ModelProto: a key and a value, each after its length.
LENGTH = rb"[\x80-\xff]{0,3}[\x00-\x7f]"
METADATA = re.compile(
    rb"r" + LENGTH + rb"\n(?:\x05(names)|\x07(license)|\x0d(model_license))\x12(" + LENGTH + rb")", re.DOTALL
)
LAST_BYTES = 2**21  # metadata follows the graph


@dataclass(frozen=True)
class Statements:
    licence: str | None
    labels: dict[int, str]


def statements(files: Mapping[str, Path], source: Mapping[str, Any], hints: Path | None) -> Statements:
    """Reads a hub model's config.json, or the metadata that Ultralytics and others leave in an ONNX file."""
    if source["format"] == "onnx":
        metadata = _onnx_metadata(files[source["main"]])
        return Statements(metadata.get("license") or metadata.get("model_license"), _literal(metadata.get("names", "")))
    config = read_note(files["config.json"]) if "config.json" in files else {}
    licence = config.get("license") or config.get("pretrained_cfg", {}).get("license")
    labels = (read_json(hints).get("labels") if hints else None) or config.get("id2label") or config.get("label_names")
    return Statements(licence if isinstance(licence, str) else None, _numbered(labels))


def _onnx_metadata(path: Path) -> dict[str, str]:
    found = {}
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end = data[-LAST_BYTES:]
    for match in METADATA.finditer(end):
        *keys, length = match.groups()
        size = sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(length))
        found[next(filter(None, keys)).decode()] = end[match.end() : match.end() + size].decode(errors="replace")
    return found


def _literal(text: str) -> dict[int, str]:
    try:
        return _numbered(ast.literal_eval(text))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return {}


def _numbered(names: object) -> dict[int, str]:
    pairs = names.items() if isinstance(names, dict) else enumerate(names) if isinstance(names, list) else ()
    return {int(number): str(name) for number, name in pairs if re.fullmatch("[0-9]{1,5}", str(number))}
