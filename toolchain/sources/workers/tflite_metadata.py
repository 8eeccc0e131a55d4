"""Reads what a TFLite file notes. Ultralytics appends a zip archive, and Google's tools add a second flatbuffer."""

import io
import struct
import zipfile
import zlib
from contextlib import suppress
from dataclasses import replace

from ai_edge_litert.schema_py_generated import Model
from flatbuffers import Table, number_types

from toolchain.records.source import Metadata, Preprocessing
from toolchain.sources.metadata import literal, metadata_from

LONGEST_NOTES = 2**22
# These are slots of fields in Google's metadata_schema.fbs, from the model down to what is done with its first input.
SUBGRAPHS = 3
INPUTS = 2
PROCESS_UNITS = 4
UNIT_TYPE = 0
UNIT_OPTIONS = 1
MEAN = 0
STD = 1
NORMALIZATION = 1  # a value of UNIT_TYPE


def tflite_metadata(content: bytes) -> Metadata | None:
    """Returns what the file notes of its model. Notes that are damaged count as none."""
    noted = None
    with suppress(zipfile.BadZipFile, zlib.error, UnicodeError, OSError):
        noted = _appended_notes(content)
    if noted and noted.preprocessing:
        return noted
    with suppress(struct.error, IndexError, TypeError, ValueError):
        if normalization := _normalization(content):
            return replace(noted or Metadata(), preprocessing=normalization)
    return noted


def _appended_notes(content: bytes) -> Metadata | None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for member in archive.infolist():
            if member.file_size >= LONGEST_NOTES:
                continue
            notes = literal(archive.read(member).decode())
            if isinstance(notes, dict):
                return metadata_from(notes)
    return None


def _normalization(content: bytes) -> Preprocessing | None:
    root = _metadata_root(content)
    if root is None:
        return None
    subgraph = _tables(root, SUBGRAPHS)[0]
    first_input = _tables(subgraph, INPUTS)[0]
    for unit in _tables(first_input, PROCESS_UNITS):
        type_offset = _offset(unit, UNIT_TYPE)
        if not type_offset or unit.Bytes[unit.Pos + type_offset] != NORMALIZATION:
            continue
        options = Table(unit.Bytes, unit.Indirect(unit.Pos + _offset(unit, UNIT_OPTIONS)))
        mean = options.GetVectorAsNumpy(number_types.Float32Flags, _offset(options, MEAN))
        std = options.GetVectorAsNumpy(number_types.Float32Flags, _offset(options, STD))
        if len(mean) in (1, 3) and len(std) in (1, 3) and std.min() > 0:
            return Preprocessing(scale=1.0, mean=tuple(mean.tolist()), std=tuple(std.tolist()))
    return None


def _metadata_root(content: bytes) -> Table | None:
    model = Model.GetRootAs(content)
    for index in range(model.MetadataLength()):
        entry = model.Metadata(index)
        if entry.Name() == b"TFLITE_METADATA":
            data = model.Buffers(entry.Buffer()).DataAsNumpy().tobytes()
            return Table(data, struct.unpack_from("<I", data)[0])
    return None


def _offset(table: Table, slot: int) -> int:
    """Returns where a field lies in its table, or 0 if it is absent."""
    return int(table.Offset(4 + 2 * slot))


def _tables(table: Table, slot: int) -> list[Table]:
    """Returns the items of a field that is a vector of tables."""
    offset = _offset(table, slot)
    if not offset:
        return []
    start = table.Vector(offset)
    return [Table(table.Bytes, table.Indirect(start + 4 * index)) for index in range(table.VectorLen(offset))]
