"""Reads text however an editor or a spreadsheet saved it."""

import codecs
from pathlib import Path

from toolchain.errors import BuildError

MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def read_text(path: Path, name: str) -> str:
    """The text without a byte order mark, and with plain line ends."""
    data = path.read_bytes()
    marked = [encoding for mark, encoding in MARKS.items() if data.startswith(mark)]
    for encoding in marked[:1] or ["utf-8-sig", "cp1252"]:
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    raise BuildError(f"{name} is not a text file.", "Save it as UTF-8 text.")
