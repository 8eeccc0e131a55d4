"""Reads text however an editor or a spreadsheet saved it."""

from pathlib import Path

from toolchain.errors import BuildError
from toolchain.records.frozen import Frozen


class Decoded(Frozen):
    text: str
    encoding: str

    @property
    def is_guess(self) -> bool:
        """Whether the encoding may be the wrong one. Only Unicode's own can be told for certain."""
        return not self.encoding.startswith("utf")


def decode(data: bytes) -> Decoded:
    """Decodes bytes as Firefox decodes a file, or raises UnicodeError."""
    import webencodings  # not at the top: toolchains import this module, and have neither
    from chardetng_py import detect

    text, encoding = webencodings.decode(data, detect(data, allow_utf8=True), errors="strict")
    return Decoded(text, encoding.name)


def read_decoded(path: Path, name: str) -> Decoded:
    """Reads a text file without its byte order mark, and with plain line ends. `name` is for messages."""
    refusal = BuildError(f"{name} is not a text file.", "Save it as UTF-8 text.")
    try:
        found = decode(path.read_bytes())
    except UnicodeError:
        raise refusal from None
    if "\0" in found.text:
        raise refusal
    text = found.text.replace("\r\n", "\n").replace("\r", "\n")
    text = text.rstrip("\x1a")  # DOS ends a file with this character
    return Decoded(text=text, encoding=found.encoding)


def read_text(path: Path, name: str) -> str:
    return read_decoded(path, name).text


def read_toml_text(path: Path, name: str) -> str:
    """Reads a TOML file, which is always in UTF-8."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise BuildError(f"{name} is not in UTF-8, as TOML must be.", "Save it as UTF-8.") from None
