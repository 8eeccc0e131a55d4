"""What a file from edgetpu_compiler says of itself."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from flatbuffers import encode, flexbuffers, packer
from flatbuffers.number_types import Int16Flags, Int32Flags, Uint8Flags, Uint64Flags
from flatbuffers.table import Table

from toolchain.records.artifact import TensorSpec
from toolchain.records.codec import Json, Record
from toolchain.targets.tflite.workers.flatbuffer import (
    ACCELERATED,
    DamagedError,
    Tflite,
    checked,
    described,
    read_tflite,
    reading,
)

PACKAGE_KEY = "4"
# Where the vtables of libedgetpu's Package, MultiExecutable and Executable have these fields.
MIN_RUNTIME = 4
MULTI_EXECUTABLE = 6
EXECUTABLES = 4
PARAMETERS = 16
TYPE = 30
TOKEN = 32
CACHING = 1  # the type of executable that loads weights into the chip, once
COMPILERS_DESCRIPTION = "Exported from Subgraph."
MOST_PROGRAMS = 4096


class CompiledFacts(Record):
    format: str
    edgetpu_parts: int
    cpu_ops: list[str]
    caching_token: str | None
    cached_bytes: int
    streamed_bytes: int
    min_runtime: int | None
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]


def describe(path: Path) -> Json | None:
    with path.open("rb") as file:
        if file.read(8)[4:] != b"TFL3":
            return None
    model = read_tflite(path)
    with reading(path):
        facts = facts_of(model)
    return facts.to_json() if facts.edgetpu_parts or model.description == COMPILERS_DESCRIPTION else None


@checked()
def facts_of(model: Tflite) -> CompiledFacts:
    parts = [each for each in model.operators if each.name == ACCELERATED]
    packages = [_package(op.custom_options) for op in parts]
    every_executable = (each for package in packages for each in _executables(package))
    executables = list(islice(every_executable, MOST_PROGRAMS + 1))
    if max(len(parts), len(executables)) > MOST_PROGRAMS:
        raise DamagedError(f"it claims more than {MOST_PROGRAMS:,} programs")
    cached_bytes = 0
    streamed_bytes = 0
    for executable in executables:
        if executable.GetSlot(TYPE, 0, Int16Flags) == CACHING:
            cached_bytes += len(_bytes(executable, PARAMETERS))
        else:
            streamed_bytes += len(_bytes(executable, PARAMETERS))
    tokens = (each.GetSlot(TOKEN, 0, Uint64Flags) for each in executables)
    token = next(filter(None, tokens), None)
    return CompiledFacts(
        format="edgetpu",
        edgetpu_parts=len(parts),
        cpu_ops=[each.name for each in model.cpu_operators],
        caching_token=f"{token:#018x}" if token else None,
        cached_bytes=cached_bytes,
        streamed_bytes=streamed_bytes,
        min_runtime=max((each.GetSlot(MIN_RUNTIME, 0, Int32Flags) for each in packages), default=None),
        inputs=described(model.inputs),
        outputs=described(model.outputs),
    )


def _package(custom_options: Any) -> Table:
    """Returns libedgetpu's Package, which the options of an Edge TPU operator hold."""
    options = flexbuffers.GetRoot(bytes(custom_options)).AsMap
    return _root(options[PACKAGE_KEY].AsStringBytes)


def _root(data: bytes) -> Table:
    return Table(data, encode.Get(packer.uoffset, data, 0))


def _bytes(table: Table, field: int) -> Any:
    return table.GetVectorAsNumpy(Uint8Flags, at) if (at := table.Offset(field)) else b""


def _executables(package: Table) -> Iterator[Table]:
    if package.Bytes[4:8] != b"DWN1":
        raise DamagedError("it lacks the mark DWN1")
    table = _root(_bytes(package, MULTI_EXECUTABLE))
    at = table.Offset(EXECUTABLES)
    count = table.VectorLen(at) if at else 0
    for index in range(count):
        yield _root(table.GetVectorAsNumpy(Uint8Flags, table.Vector(at) + 4 * index - table.Pos))
