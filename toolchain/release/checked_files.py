"""Chooses the validation files on which a packed bundle is held to its gate."""

from pathlib import PurePosixPath

from toolchain.data.nodes import Part
from toolchain.engine.graph import Result
from toolchain.records.codec import Files
from toolchain.records.contract import Contract
from toolchain.records.dataset import DatasetIndex
from toolchain.release.requests import ANSWERED, CHECKED

LOOKED_AT = 256  # samples. The prepared ones can only be read in order
MOST = 8
MOST_PIXELS = 50_000_000  # of a file, to keep the check cheap


def checked_files(part: Part, *, indexed: Result, dataset: Result, contract: Contract) -> Files:
    """Returns the index, the first few files, and the first of each further format. They are never packed.

    Each file is named by its sample's row.
    """
    index = part.read(indexed)
    files = {CHECKED + DatasetIndex.FILE: indexed[part.index]}
    if contract.picture is None or not (index.kind == "images" or part.data.settings.loader):
        return files
    rows: list[int] = []
    formats = set()
    for row, sample in enumerate(index.samples[:LOOKED_AT]):
        width, height = sample.size or (0, 0)
        form = PurePosixPath(sample.file).suffix.lower(), sample.bits
        if width * height <= MOST_PIXELS and (len(rows) < ANSWERED or form not in formats):
            rows.append(row)
            formats.add(form)
    return files | {f"{CHECKED}{row}": dataset[index.samples[row].file] for row in rows[:MOST]}
