"""Makes a dataset of the files and texts that `edgekiln run` is given."""

import csv
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from toolchain.board.dealing import deal_out
from toolchain.config.feed import columns_of
from toolchain.config.schema import Dataset
from toolchain.data.columns import inputs_by_file
from toolchain.data.dataset_files import Usage
from toolchain.data.file_kinds import has_sample_ending
from toolchain.data.finding import FileFinder
from toolchain.data.listing import walk
from toolchain.data.nodes import Data
from toolchain.data.text_sets import has_headings, pair_in
from toolchain.errors import BuildError
from toolchain.records.contract import Contract, Input
from toolchain.release.showing import STAGE
from toolchain.sources.locations import is_remote
from toolchain.sources.lockfile import Lockfile
from toolchain.sources.shapes import plain
from toolchain.validate.model import ModelGraph


def check_files_exist(files: Sequence[str]) -> None:
    """Refuses a file that is missing. One that is written as INPUT=FILE may be there under either reading."""
    for file in files:
        if is_remote(file) and len(files) > 1:
            raise BuildError(f"{file} is an address, and cannot be one of several files.", "Name it by itself.")
        after_name = file.partition("=")[2]
        if not (is_remote(file) or Path(file).exists() or (after_name and Path(after_name).exists())):
            raise BuildError(f"{file} does not exist.", "Name a file that the model takes, or a folder of them.")


def given_samples(
    subject: ModelGraph, contract: Contract, *, files: Sequence[str], texts: Sequence[str], scratch: Path
) -> Data:
    """Returns the dataset. One file or folder is read as a dataset's `source` would be."""
    fed = [first for first, *_ in inputs_by_file(contract.given_inputs)]
    validation = subject.parts["validation"].data.settings
    columns: tuple[str, ...] = ()
    if texts:
        if files or not any(each.tokens for each in fed):
            cure = "Give files or --text, not both." if files else "Name files in place of --text."
            raise BuildError(f"{subject.name} cannot be run on these arguments.", cure)
        source = _table(scratch / "texts.csv", ["text"], ([each] for each in texts))
    elif len(fed) > 1 and _are_files_of_rows(files):
        headings = [each.column or each.name for each in fed]
        source = _table(scratch / "rows.csv", headings, _rows(files, fed, model=subject.name))
    elif len(files) > 1:
        source = _gathered(files, scratch / "files")
    else:
        source = files[0]
        if is_divided_alike(Path(source), fed, validation):
            columns = validation.columns
    names = columns_of(subject.model.feed)
    if len(names) < len(fed):
        names = tuple(each.column or plain(each.name) for each in fed)
    usage = Usage(is_text=bool(texts), columns=names)
    settings = Dataset(source=source, bits=validation.bits, columns=columns)
    return Data(
        graph=subject.graph,
        name=f"-{STAGE}",
        settings=settings,
        root=subject.root,
        lockfile=Lockfile(scratch),
        usage=usage,
    )


def is_divided_alike(source: Path, fed: Sequence[Input], validation: Dataset) -> bool:
    """Tells whether a folder or a table of texts is read by the validation set's `columns`."""
    if len(fed) > 1:
        return source.is_dir()
    if not (fed[0].tokens and source.is_file() and has_headings(source.name)):
        return False
    takes_a_pair = len(validation.columns) == 2
    return takes_a_pair or bool(pair_in(source, FileFinder([source.parent])))


def _are_files_of_rows(files: Sequence[str]) -> bool:
    """Tells whether each file is for one input. A list, a folder or an .npz file holds whole samples."""
    return all(has_sample_ending(each) and not each.lower().endswith(".npz") for each in files)


def _rows(files: Sequence[str], inputs: Sequence[Input], *, model: str) -> list[tuple[str, ...]]:
    """Deals files out to the inputs in turn, but for those that are written as INPUT=FILE."""
    names = [each.name for each in inputs]
    columns = deal_out(files, names)
    if columns is None:
        raise BuildError(
            f"{model} takes {len(names)} files for each sample: {', '.join(names)}.",
            f"Name them in that order, or as in {names[0]}=FILE.",
        )
    return [tuple(str(Path(each).absolute()) for each in row) for row in zip(*columns.values(), strict=True)]


def _table(path: Path, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        csv.writer(file).writerows([headings, *rows])
    return str(path)


def _gathered(names: Sequence[str], folder: Path) -> str:
    """Links to all the files, named from the folder that they share, so that the variant is started only once."""
    paths = [Path(os.path.abspath(each)) for each in names]  # noqa: PTH100 - a link keeps its own name
    files = {file for path in paths for file in (walk(path).values() if path.is_dir() else [path])}
    shared = os.path.commonpath([path.parent for path in paths])
    folder.mkdir()
    for file in files:
        link = folder / file.relative_to(shared)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file)
    return str(folder)
