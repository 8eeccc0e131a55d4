"""Reads what an .rknn file says of itself."""

import ast
import json
import struct
from pathlib import Path
from typing import Any

from toolchain.errors import BuildError
from toolchain.records.artifact import Quantization
from toolchain.records.codec import Json, Record
from toolchain.records.contract import Output

MAX_DESCRIPTION = 16 * 2**20


class Header(Record, kw_only=True):
    format: str
    chips: list[str]
    toolkit: str
    inputs: list[Output]
    outputs: list[Output]


def describe(path: Path) -> Json | None:
    """Returns what `edgekiln inspect` shows of an RKNN file, or None for a file of another kind."""
    return header.to_json() if (header := read_header(path)) else None


def read_header(path: Path) -> Header | None:
    """Reads an RKNN file's description of itself, or returns None for a file of another kind.

    After the magic come a version and the network's length. JSON follows the network.
    """
    with path.open("rb") as file:
        if file.read(4) != b"RKNN":
            return None
        try:
            version, length = struct.unpack("<4xQQ", file.read(20))
            network_start = 64 if version > 1 else 24
            file.seek(network_start + length)
            (size,) = struct.unpack("<Q", file.read(8))
            found = json.loads(file.read(min(size, MAX_DESCRIPTION)).rstrip(b"\0"))
            return Header(
                format="rknn",
                chips=found["target_platform"],
                toolkit=found["version"],
                inputs=_tensors(found, "input"),
                outputs=_tensors(found, "output"),
            )
        except (struct.error, ValueError, LookupError, TypeError, OverflowError, OSError):
            raise BuildError(f"{path} is a damaged RKNN file.", "Build or copy it again.") from None


def int8_ends(path: Path) -> dict[str, Quantization]:
    """Returns the scale of each input and output that the NPU holds in int8, for users of the C API's raw buffers.

    The network carries the toolkit's notes as a Python literal, after their length.
    """
    data = path.read_bytes()
    start = data.find(b"{'attrs': ")
    if start < 0:
        return {}
    (length,) = struct.unpack_from("<I", data, start - 4)
    try:
        table = ast.literal_eval(data[start : start + length].decode())["quant_tab"]
    except (ValueError, SyntaxError, KeyError):  # a range of inf is no literal
        return {}
    grids = {}
    for name, each in table.items():
        if len(each.get("scale") or each.get("min", ())) != 1:  # it has a scale for each channel, or none
            continue
        if each["scale"]:
            grids[name] = Quantization(scale=each["scale"][0], zero_point=each["zero_point"][0], dtype="int8")
        else:
            grids[name] = _spanning(each["min"][0], each["max"][0])
    return grids


def _spanning(low: float, high: float) -> Quantization:
    """Returns the grid for a range, which is all that the notes have after hybrid quantization."""
    (scale,) = struct.unpack("f", struct.pack("f", (high - low) / 255 or 1))
    return Quantization(scale=scale, zero_point=round(-low / scale) - 128, dtype="int8")


def _tensors(description: dict[str, Any], side: str) -> list[Output]:
    """Returns the file's inputs or its outputs, in order."""
    by_id = {each["tensor_id"]: each for each in description["norm_tensor"]}
    links = [each for each in description["graph"] if each["left"] == side]
    links.sort(key=lambda each: each["left_tensor_id"])
    tensors = [by_id[each["right_tensor_id"]] for each in links]
    return [
        Output(name=each["url"], shape=each["size"], dtype=each["dtype"]["vx_type"] or "float16") for each in tensors
    ]
