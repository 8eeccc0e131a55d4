"""The nodes that find a text model's tokenizer: the one that models.toml names, or else the model's own."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from toolchain.config.front_ends.tokens import table_of_ids
from toolchain.engine.files import display_path
from toolchain.engine.graph import Download, Node, Result, Step, TaskId
from toolchain.errors import BuildError
from toolchain.records.codec import Files
from toolchain.records.source import SourceInfo
from toolchain.records.tokens import TOKENIZER
from toolchain.sources.environments import BASE, TORCH
from toolchain.sources.formats import UNPACKED
from toolchain.sources.locations import parse_location
from toolchain.sources.nodes import Source
from toolchain.sources.pinned import Pinned
from toolchain.sources.requests import ConvertTokenizer, ReadTokenizer
from toolchain.sources.text_files import COMPANIONS, CONFIG, REPOSITORY, VOCABULARIES


def add_tokenizer(
    source: Source, *, given: Mapping[str, Node], is_wanted: Callable[[Mapping[str, Result]], bool]
) -> Node:
    """Adds the node that gives tokenizer.json and its TokenizerInfo, or nothing for a model that has none.

    A model with a tower for texts and one for pictures has a tokenizer either way. So `is_wanted` is asked first, with
    the results of the `given` nodes.
    """

    @source.graph.node(
        TaskId("tokenizer", source.name),
        fetched=source.fetched,
        identified=source.identified,
        named=_add_named_tokenizer(source),
        given=given,
    )
    def tokenizer(
        fetched: Result, identified: Result, named: Result | None, given: Mapping[str, Result]
    ) -> Step | Result:
        if not (named or is_wanted(given)):
            return Result({})
        files = _own_files(source, fetched, identified)
        if named:
            ((title, path),) = named.files.items()
            return ReadTokenizer(files={**_only(files, COMPANIONS), TOKENIZER: path}, title=title).step(BASE)
        if TOKENIZER in files:
            return ReadTokenizer(files=_only(files, COMPANIONS), title=f"The {TOKENIZER} of {source.name}").step(BASE)
        if "vocab.txt" in files or "merges.txt" in files:
            request = ConvertTokenizer(files=_only(files, COMPANIONS + VOCABULARIES), title=source.name)
            return request.step(replace(TORCH, preload=()))
        return Result({})

    return tokenizer


def _add_named_tokenizer(source: Source) -> Node | None:
    table = table_of_ids(source.model.feed)
    if table is None or table.tokenizer is None:
        return None
    location = parse_location(table.tokenizer, source.root)

    @source.graph.node(TaskId("fetch", source.name, "tokenizer"), preflight=True, fetches=True)
    def fetched() -> Download | Result:
        if location.scheme == "hf" and not location.parts["file"]:
            raise BuildError(f"{location.address} names no file.", f"Write {location.address}/{TOKENIZER}.")
        if location.scheme:
            return Pinned(locations={"": location}, lockfile=source.lockfile)
        path = location.path(source.root)
        if path.is_dir():
            path /= TOKENIZER
        if not path.is_file():
            cure = "Correct `tokenizer`. Paths are relative to models.toml."
            raise BuildError(f"The tokenizer {display_path(path)} does not exist.", cure)
        return Result({path.name: path})

    return fetched


def _own_files(source: Source, fetched: Result, identified: Result) -> Files:
    """Returns the files that came with the model, among which its tokenizer's are."""
    info = SourceInfo.load(identified.files)
    if unpacked := identified.under(UNPACKED):
        return unpacked
    if source.location.scheme == "hf":
        return fetched.under(REPOSITORY) or fetched.files
    if source.location.scheme or not info.main:
        return fetched.under(info.folder)
    return _exported_beside(fetched.under(info.folder)[info.main])


def _exported_beside(model: Path) -> Files:
    """Returns the files of the export that a local ONNX file is part of.

    Its config.json shows that a tokenizer is this model's own, and not another's that lies in the same folder.
    """
    folder = model.parent
    if folder.name == "onnx" and not (folder / CONFIG).is_file():
        folder = folder.parent
    if not (folder / CONFIG).is_file():
        return {}
    return {name: folder / name for name in COMPANIONS if (folder / name).is_file()}


def _only(files: Files, names: tuple[str, ...]) -> Files:
    return {name: files[name] for name in names if name in files}
