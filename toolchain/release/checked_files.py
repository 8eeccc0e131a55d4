"""Chooses the validation files on which a packed bundle is held to its gate."""

from functools import cache
from pathlib import PurePosixPath

from toolchain.engine.graph import Result
from toolchain.records.codec import Files
from toolchain.records.contract import Contract
from toolchain.records.dataset import DatasetIndex, Sample, Texts
from toolchain.records.files import EvalFiles
from toolchain.release.requests import ANSWERED, CHECKED
from toolchain.release.sample_kinds import picture_kinds

LOOKED_AT = 256  # samples. The prepared ones can only be read in order
MOST = 8
MOST_PIXELS = 50_000_000  # of a file, to keep the check cheap

# A stored file's path stands for its content, and all of a model's variants share one index.
_read_index = cache(DatasetIndex.read)


def checked_files(judging: EvalFiles, *, checked: Result, dataset: Result, has_loader: bool) -> Files:
    """Returns the index, and the files of the first few samples and of the first in each further format.

    They are never packed. Each is named by its sample's row and its place among that sample's files, as in 3/0.
    `checked` is the result of checking the whole dataset, which has any texts.
    """
    index = _read_index(judging[DatasetIndex.FILE])
    files = {CHECKED + DatasetIndex.FILE: judging[DatasetIndex.FILE]}
    if Texts.FILE in checked.files:
        files[CHECKED + Texts.FILE] = checked[Texts.FILE]
    if index.kind == "texts" or not _can_be_read(index, judging.contract, has_loader=has_loader):
        return files
    rows: list[int] = []
    formats = set()
    for row, sample in enumerate(index.samples[:LOOKED_AT]):
        form = tuple((PurePosixPath(each.file).suffix.lower(), each.bits) for each in sample.files)
        if _is_checkable(sample) and (len(rows) < ANSWERED or form not in formats):
            rows.append(row)
            formats.add(form)
    for row in rows[:MOST]:
        for place, each in enumerate(index.samples[row].files):
            files[f"{CHECKED}{row}/{place}"] = dataset[each.file]
    return files


def _can_be_read(index: DatasetIndex, contract: Contract, *, has_loader: bool) -> bool:
    """Tells whether predict.py can be given a sample's files. A loader's may be images that it reads alike."""
    if has_loader:
        return len(contract.inputs) == 1 and contract.picture is not None
    has_texts = any(each.kind == "texts" for each in index.columns or ())
    if any(each.tokens for each in contract.inputs) and not has_texts:  # only the gate pads stored ids
        return False
    return index.rows is None and picture_kinds(index, contract) <= {"images"}


def _is_checkable(sample: Sample) -> bool:
    """Tells whether a sample is cheap to check, and is its recording as it was stored, from the start."""
    if sample.gain is not None or (sample.excerpt and sample.excerpt[0] > 0):
        return False
    return all(each.size[0] * each.size[1] <= MOST_PIXELS for each in sample.files if each.size)
