"""What a TFLite file notes: Ultralytics appends a zip archive, and Google's tools add a second flatbuffer."""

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
# Fields of Google's metadata_schema.fbs, by their slots: from the model to what is done with its first input.
SUBGRAPHS = 3
INPUTS = 2
PROCESS_UNITS = 4
UNIT_TYPE = 0
UNIT_OPTIONS = 1
NORMALIZATION = 1
MEAN = 0
STD = 1


def tflite_metadata(content: bytes) -> Metadata | None:
    """Notes that are damaged count as none."""
    noted = None
    with (
        suppress(zipfile.BadZipFile, zlib.error, UnicodeError, OSError),
        zipfile.ZipFile(io.BytesIO(content)) as archive,
    ):
        texts = (archive.read(each).decode() for each in archive.infolist() if each.file_size < LONGEST_NOTES)
        noted = next((metadata_from(notes) for notes in map(literal, texts) if isinstance(notes, dict)), None)
    with suppress(struct.error, IndexError, TypeError, ValueError):
        if not (noted and noted.preprocessing) and (normalization := _normalization(content)):
            return replace(noted or Metadata(), preprocessing=normalization)
    return noted


def _normalization(content: bytes) -> Preprocessing | None:
    model = Model.GetRootAs(content)
    entries = (model.Metadata(at) for at in range(model.MetadataLength()))
    if not (buffers := [each.Buffer() for each in entries if each.Name() == b"TFLITE_METADATA"]):
        return None
    data = model.Buffers(buffers[0]).DataAsNumpy().tobytes()
    root = Table(data, struct.unpack_from("<I", data)[0])
    for unit in _tables(_tables(_tables(root, SUBGRAPHS)[0], INPUTS)[0], PROCESS_UNITS):
        if _offset(unit, UNIT_TYPE) and data[unit.Pos + _offset(unit, UNIT_TYPE)] == NORMALIZATION:
            options = Table(data, unit.Indirect(unit.Pos + _offset(unit, UNIT_OPTIONS)))
            mean, std = (
                options.GetVectorAsNumpy(number_types.Float32Flags, _offset(options, at)) for at in (MEAN, STD)
            )
            if len(mean) in (1, 3) and len(std) in (1, 3) and std.min() > 0:
                return Preprocessing(scale=1.0, mean=tuple(mean.tolist()), std=tuple(std.tolist()))
    return None


def _offset(table: Table, slot: int) -> int:
    return int(table.Offset(4 + 2 * slot))


def _tables(table: Table, slot: int) -> list[Table]:
    offset = _offset(table, slot)
    starts = (table.Vector(offset) + 4 * at for at in range(table.VectorLen(offset) if offset else 0))
    return [Table(table.Bytes, table.Indirect(start)) for start in starts]
