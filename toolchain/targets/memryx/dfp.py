"""Reads what a DFP says of itself. The format has no checksum, so every length is checked against what is left."""

import struct
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from toolchain.errors import BuildError
from toolchain.records.codec import Json

# The tags that say what type each value in a DFP's description has. Numbers map to their codes in `struct`.
DICTIONARY = 0x01
LISTS = (0x02, 0xA2)
BLOBS = (0x03, 0x61)
TEXT = 0x60
NUMBERS = {0x10: "B", 0x20: "H", 0x30: "I", 0x40: "Q", 0x11: "b", 0x21: "h", 0x31: "i", 0x41: "q", 0x50: "f", 0x70: "?"}
KEY_BYTES = 64
DEEPEST = 16
MOST_VALUES = 1_000_000
MAX_BYTES = 2**31
ACTIVE = 0x80


@dataclass(frozen=True)
class Port:
    port: int
    model: int
    name: str
    shape: list[int] | None  # the source model's, which older files lack
    chip_shape: list[int]  # height, width, depth, channels
    dtype: str = "float32"


@dataclass(frozen=True)
class Dfp:
    version: int
    sub_version: int
    compiler: str
    chips: int
    model_count: int
    simulator_data: bool
    inputs: list[Port]
    outputs: list[Port]


class _Cursor:
    """Reads the little-endian values of a DFP one after another."""

    def __init__(self, data: bytes) -> None:
        self._data = memoryview(data)
        self.at = 0
        self._values = 0

    def take(self, length: int) -> memoryview:
        if length > len(self._data) - self.at:
            raise ValueError("it is cut short")
        self.at += length
        return self._data[self.at - length : self.at]

    def numbers(self, codes: str) -> list[Any]:
        return list(struct.unpack(f"<{codes}", self.take(struct.calcsize(f"<{codes}"))))

    def number(self, code: str) -> Any:
        return self.numbers(code)[0]

    def text(self, length: int) -> str:
        return bytes(self.take(length)).partition(b"\0")[0].decode(errors="replace")

    def value(self, tag: int, depth: int = 0) -> Any:
        """Reads one value of the type that `tag` names, with all that is nested in it."""
        self._values += 1
        if depth > DEEPEST or self._values > MOST_VALUES:
            raise ValueError("its description is too large")
        if tag in NUMBERS:
            return self.number(NUMBERS[tag])
        if tag == TEXT:
            return self.text(self.number("I"))
        if tag in BLOBS:
            return self.take(self.number("Q"))
        if tag == DICTIONARY:
            entries = {}
            for _ in range(self.number("I")):
                key = self.text(KEY_BYTES)
                entries[key] = self.value(self.number("B"), depth + 1)
            return entries
        if tag in LISTS:
            inner, count = self.numbers("BI")
            return [self.value(inner, depth + 1) for _ in range(count)]
        raise ValueError(f"it has the unknown tag {tag:#04x}")


def describe(path: Path) -> Json | None:
    """Describes a file, or returns None if it is no DFP. The format has no mark of its own, so the name counts too."""
    with path.open("rb") as file:
        head = file.read(9)
    if head != struct.pack("<QB", 6, DICTIONARY) and path.suffix.lower() != ".dfp":
        return None
    return {"format": "dfp", **asdict(read_dfp(path))}


def read_dfp(path: Path) -> Dfp:
    if path.stat().st_size > MAX_BYTES:
        raise BuildError(f"{path} is larger than 2 GB, which no DFP is.", "Name the file that mx_nc wrote.")
    data = path.read_bytes()
    if data.startswith(b"version https://git-lfs"):
        raise BuildError(f"{path} is a Git LFS pointer, not the file itself.", "Run `git lfs pull`.")
    try:
        return parse_dfp(data)
    except ValueError as error:
        raise BuildError(f"{path} is not a sound DFP: {error}.", "Build or copy it again.") from None


def parse_dfp(data: bytes) -> Dfp:
    cursor = _Cursor(data)
    version = cursor.number("Q")
    if version not in (5, 6):
        raise ValueError(f"its version is {version}, and only 5 and 6 are known")
    try:
        dfp = _version_5(cursor) if version == 5 else _version_6(cursor.value(cursor.number("B")))
    except (LookupError, TypeError, AttributeError):
        raise ValueError("its description lacks a part") from None
    if not (dfp.inputs and dfp.outputs):
        raise ValueError("it has no input or no output")
    return dfp


def _version_6(top: dict[str, Any]) -> Dfp:
    _typed(top["hw_dfp"], memoryview)
    inputs = [_port(each) for each in top["inport_info"] if each["active"]]
    outputs = [_port(each) for each in top["outport_info"] if each["active"]]
    return Dfp(
        version=6,
        sub_version=_typed(top.get("dfp_sub_version", 0), int),
        compiler=_typed(top["compiler_version"], str),
        chips=_typed(top["sim_meta"]["num_mpus"], int),
        model_count=len(top["models"]),
        simulator_data=bool(top["sim_dfp"]["enabled"]),
        inputs=inputs,
        outputs=outputs,
    )


def _port(entry: dict[str, Any]) -> Port:
    by_axis = entry.get("raw_shape") or {}
    sizes = [by_axis[str(axis)] for axis in range(len(by_axis))]
    height, width, depth, channels = (_typed(size, int) for size in entry["mxa_shape"])
    return Port(
        port=_typed(entry["port"], int),
        model=_typed(entry["model_index"], int),
        name=_typed(entry["layer_name"], str),
        shape=[size if isinstance(size, int) else 1 for size in sizes] or None,
        chip_shape=[height, width, depth, channels],
    )


def _typed(value: Any, kind: type) -> Any:
    """Returns the value, or raises TypeError if it is not of this type."""
    if not isinstance(value, kind):
        raise TypeError
    return value


def _version_5(cursor: _Cursor) -> Dfp:
    program_at = 16 + cursor.number("Q")
    cursor.text(cursor.number("B"))  # when it was made
    _, model_count = cursor.numbers("IB")
    models = [cursor.text(cursor.number("H")) for _ in range(model_count)]
    compiler = cursor.text(cursor.number("B"))
    cursor.text(cursor.number("I"))  # the compiler's arguments
    _, chips, _, input_count, output_count = cursor.numbers("BBHBB")
    inputs = [port for _ in range(input_count) if (port := _old_port(cursor, is_input=True))]
    outputs = [port for _ in range(output_count) if (port := _old_port(cursor, is_input=False))]
    cursor.at = program_at
    cursor.take(cursor.number("Q"))  # only to check that the whole program is there
    return Dfp(
        version=5,
        sub_version=0,
        compiler=compiler,
        chips=chips,
        model_count=len(models),
        simulator_data=False,
        inputs=inputs,
        outputs=outputs,
    )


def _old_port(cursor: _Cursor, *, is_input: bool) -> Port | None:
    """Reads one port of a version 5 file, or returns None if it is not in use."""
    number = cursor.number("B")
    if not number & ACTIVE:
        return None
    model = cursor.numbers("BBB")[2]
    name = cursor.text(cursor.number("H"))
    cursor.numbers("BBff" if is_input else "B")  # the link's format and range
    shape = cursor.numbers("HHHI")
    if not is_input and cursor.number("B"):  # some channels are sent twice, for precision
        cursor.numbers("HHHI")
        cursor.take(2 * cursor.number("H"))
    return Port(port=number - ACTIVE, model=model, name=name, shape=None, chip_shape=shape)
