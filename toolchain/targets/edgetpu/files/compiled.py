"""What a file from edgetpu_compiler says of itself."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from toolchain.targets.edgetpu.files.flatbuffer import DamagedError, Table, flex_string
from toolchain.targets.edgetpu.files.tflite import ACCELERATED, Tensor, Tflite, read_tflite, reading

PACKAGE_KEY = b"4"
CACHING = 1  # the type of executable that loads weights into the chip, once
COMPILERS_DESCRIPTION = "Exported from Subgraph."
MOST_PROGRAMS = 4096


def describe(path: Path) -> dict[str, Any] | None:
    with path.open("rb") as file:
        if file.read(8)[4:] != b"TFL3":
            return None
    model = read_tflite(path)
    with reading(path):
        facts = facts_of(model)
    return facts if facts["edgetpu_parts"] or model.description == COMPILERS_DESCRIPTION else None


def facts_of(model: Tflite) -> dict[str, Any]:
    parts = _few([each for each in model.operators if each.name == ACCELERATED])
    packages = [Table.root(flex_string(each.custom_options, PACKAGE_KEY), b"DWN1") for each in parts]
    programs: list[memoryview] = []
    for package in packages:
        programs = _few(programs + Table.root(package.data(1)).strings(0))
    executables = [Table.root(each) for each in programs]
    weights = [(each.number(13, "h") == CACHING, len(each.data(6))) for each in executables]
    token = next(filter(None, (each.number(14, "Q") for each in executables)), None)
    return {
        "format": "edgetpu",
        "edgetpu_parts": len(parts),
        "cpu_ops": [each.name for each in model.cpu_operators],
        "caching_token": token and f"{token:#018x}",
        "cached_bytes": sum(size for cached, size in weights if cached),
        "streamed_bytes": sum(size for cached, size in weights if not cached),
        "min_runtime": max((each.number(0, "i") for each in packages), default=None),
        "inputs": described(model.inputs),
        "outputs": described(model.outputs),
    }


def described(tensors: Iterable[Tensor]) -> list[dict[str, Any]]:
    return [
        {"name": each.name, "shape": list(each.shape), "dtype": each.dtype}
        | ({"quantization": {"scale": each.scales[0], "zero_point": each.zero_points[0]}} if _has_grid(each) else {})
        for each in tensors
    ]


def _has_grid(tensor: Tensor) -> bool:
    return any(tensor.scales) and bool(tensor.zero_points) and "float" not in tensor.dtype


def _few(items: list[Any]) -> list[Any]:
    if len(items) > MOST_PROGRAMS:
        raise DamagedError(f"it claims more than {MOST_PROGRAMS:,} programs")
    return items
