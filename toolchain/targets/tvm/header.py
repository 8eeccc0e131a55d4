"""Reads what a library that TVM compiled says of itself, without loading it."""

import json
import mmap
import struct
from collections.abc import Iterator
from pathlib import Path

from toolchain.errors import BuildError
from toolchain.records.codec import Json

MACHINES = {40: "arm", 62: "x86_64", 183: "aarch64", 243: "riscv"}
MODULE_SYMBOLS = (b"\0__tvm_ffi__library_bin\0", b"\0__tvm_dev_mblob\0", b"\0__tvm_module_ctx\0")  # new and old TVM
PACKAGE_NOTE = struct.pack("<I", 0xCAFE1A7E) + b"FDO\0"  # its type and owner, which follow the two lengths
# Types of section.
NOTE = 7
STRINGS = 3

SCHEMA = 1


def describe(path: Path) -> Json | None:
    """Describes a library that TVM compiled, or returns None for any other file."""
    with path.open("rb") as file:
        if file.read(4) != b"\x7fELF":
            return None
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            try:
                return _describe(path, data)
            except (struct.error, ValueError, LookupError, TypeError, OverflowError):
                raise BuildError(f"{path} is a damaged shared library.", "Build or copy it again.") from None


def _describe(path: Path, data: mmap.mmap) -> Json | None:
    sections = list(_sections(data))
    string_tables = [body for kind, body in sections if kind == STRINGS]
    if not any(symbol in table for table in string_tables for symbol in MODULE_SYMBOLS):
        return None
    for kind, body in sections:
        if kind == NOTE and body[8:16] == PACKAGE_NOTE:
            facts = dict(json.loads(body[16:].rstrip(b"\0")))
            if facts.pop("type", None) != "edgekiln":
                continue
            if facts.pop("schema") > SCHEMA:
                raise BuildError(f"{path} was written by a newer edgekiln.", "Upgrade edgekiln to read it.")
            runtime = facts.pop("runtime")
            return {"format": "tvm", "tvm": runtime["version"], "target": runtime["target"], **facts}
    (machine,) = struct.unpack_from("<H", data, 18)
    return {"format": "tvm", "machine": MACHINES.get(machine, f"ELF machine {machine}")}


def _sections(data: mmap.mmap) -> Iterator[tuple[int, bytes]]:
    """Yields the notes and string tables of a little-endian file."""
    is_little_endian = data[5] == 1
    is_64_bit = data[4] == 2
    if not is_little_endian:
        return
    header_format = "<40xQ10xHH" if is_64_bit else "<32xI10xHH"  # e_shoff, e_shentsize and e_shnum
    section_format = "<4xI16xQQ" if is_64_bit else "<4xI8xII"  # sh_type, sh_offset and sh_size
    start, stride, count = struct.unpack_from(header_format, data)
    for number in range(count):
        kind, offset, size = struct.unpack_from(section_format, data, start + number * stride)
        if kind in (NOTE, STRINGS):
            yield kind, data[offset : offset + size]
