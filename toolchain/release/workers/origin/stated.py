"""What a model's own files say of its licence and its classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from toolchain.engine.files import read_note
from toolchain.records.source import Metadata


@dataclass(frozen=True)
class Statements:
    licence: str | None
    labels: dict[int, str]


def statements(files: Mapping[str, Path], noted: Metadata) -> Statements:
    """Reads the licence and the class names from an exporter's notes, or a hub model's config.json."""
    config = read_note(files["config.json"]) if "config.json" in files else {}
    licence = noted.license or config.get("license") or config.get("pretrained_cfg", {}).get("license")
    names = noted.names or {}
    return Statements(
        licence=licence if isinstance(licence, str) else None,
        labels={int(key): name for key, name in names.items()},
    )
