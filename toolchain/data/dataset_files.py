"""The nodes that fetch and unpack what a dataset's table names, and find the samples among those files."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from toolchain.config.feed import columns_of
from toolchain.config.front_ends.base import ArrayTable
from toolchain.config.schema import Dataset
from toolchain.data import listing
from toolchain.data.file_kinds import has_sample_ending, is_array, is_text, kind_of
from toolchain.data.finding import AddressFinder, FileFinder, Finder
from toolchain.data.list_texts import names_more_than_files, with_texts
from toolchain.data.listed_samples import folder_for, samples_of_list
from toolchain.data.lists import FileList, read_list
from toolchain.data.pairs import inputs_among, is_picture
from toolchain.data.requests import Unpack
from toolchain.data.rows import SampleFiles, has_columns, in_rows, of_texts, one_file_each, parallel_rows
from toolchain.data.text_sets import holds_texts, text_files
from toolchain.data.yolo_layout import Split, labels_beside
from toolchain.engine.environments import HOST
from toolchain.engine.files import display_path
from toolchain.engine.graph import Asking, Download, Graph, Node, Plan, Result, Step, TaskId, remembered
from toolchain.engine.keys.hashes import sha256_of
from toolchain.errors import BuildError
from toolchain.records.codec import Files
from toolchain.records.frozen import Frozen
from toolchain.records.source import SourceInfo
from toolchain.sources.formats import format_of, refuse_impostor
from toolchain.sources.locations import Location, parse_location
from toolchain.sources.lockfile import Lockfile
from toolchain.sources.nodes import Source
from toolchain.sources.pinned import Pinned, wrong_checksum
from toolchain.sources.shapes import plain

ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")


class Usage(Frozen, kw_only=True):
    """What the models that use a dataset tell of its files."""

    has_pairs: bool = False  # its labels are target pictures
    is_text: bool = False  # its one file holds texts, however much they look like a list of files
    columns: tuple[str, ...] = ()  # the names under which a model with several `feed` tables looks for its files
    texts: tuple[str, ...] = ()  # those under which a model looks for a text
    models: Sequence[Source] = ()  # whose inputs its folders may be named after


class DatasetFiles:
    """The files of one dataset.

    `unpacked` has what its `source` holds, and `members` what that lists or is. `identified` has the SourceInfo of its
    models, if their inputs may name its folders.
    """

    def __init__(
        self, graph: Graph, name: str, settings: Dataset, *, root: Path, lockfile: Lockfile, usage: Usage
    ) -> None:
        self._graph = graph
        self._name = name
        self._settings = settings
        self._root = root
        self._lockfile = lockfile
        self._usage = usage
        self._location = parse_location(settings.source, root)
        self._split = Split.named_by(settings.source, root)
        self._list = remembered(self._read_list)
        self.is_table_of_texts = remembered(self._is_table_of_texts)
        self.samples = remembered(self._find_samples)
        self.holds_targets = usage.has_pairs and settings.labels == settings.source
        if self._split:
            self.unpacked = self._add_split(self._split)
        else:
            self.unpacked = self._add_files("source", settings.source, sha256=settings.sha256)
        self.members = self._add("fetch", "listed", self._plan_members, unpacked=self.unpacked)
        self.identified = self._add("fetch", "models", self._plan_identified, members=self.members)

    @cached_property
    def labels(self) -> Node | None:
        labels = self._settings.labels
        if labels == self._settings.source:
            return self.unpacked
        if self._split and not (labels or self._settings.label_pattern):
            return self._add("fetch", "labels", self._plan_split_labels, images=self.unpacked)
        return self._add_files("labels", labels) if labels else None

    @cached_property
    def classes(self) -> Node | None:
        if self._settings.classes:
            return self._add_files("classes", self._settings.classes)
        return self._add("fetch", "classes", lambda: Result(self.own_names)) if self._split else None

    @property
    def own_names(self) -> Files:
        """The dataset's data.yaml, if it has one that names its classes."""
        return {self._split.file.name: self._split.file} if self._split and self._split.has_names else {}

    @property
    def may_have_row_texts(self) -> bool:
        return bool(self._settings.columns or self._usage.texts or len(self._usage.columns) > 1)

    def is_list(self, unpacked: Result) -> bool:
        if self._split or not self._is_one_file(self._location) or len(unpacked.files) > 1:
            return False
        ((name, path),) = unpacked.files.items()
        return kind_of(name, path) is None and not self.is_table_of_texts(unpacked)

    def _is_table_of_texts(self, unpacked: Result) -> bool:
        if self._split or self._settings.loader or len(unpacked.files) != 1:
            return False
        ((name, path),) = unpacked.files.items()
        find = AddressFinder(self._location.url) if self._location.scheme else FileFinder([path.parent, self._root])
        return self._usage.is_text or holds_texts(name, path, find)

    def _add(self, stage: str, key: str, plan: Plan, **needs: Any) -> Node:
        task = TaskId(stage, f"data/{self._name}/{key}")
        return self._graph.node(task, preflight=True, private=True, **needs)(plan)

    def _add_split(self, split: Split) -> Node:
        def images() -> Result:
            if split.file.is_file():
                _check_sha256(split.file, self._settings.sha256)
            return Result(split.images())

        return self._add("fetch", "source", images)

    def _plan_split_labels(self, images: Result) -> Result:
        files = labels_beside(images.files)
        if not files:
            raise BuildError(
                f"{self._settings.source} has no label file for any image, such as {next(iter(images.files), '')}.",
                "Put them in a folder `labels` beside `images`, or set `source` to the images alone.",
            )
        return Result(files)

    def _add_files(self, key: str, address: str, *, sha256: str | None = None) -> Node:
        """Adds the nodes that fetch what an address names, and unpack it if it is an archive."""
        location = parse_location(address, self._root)

        def fetch() -> Download | Result:
            if location.scheme:
                return Pinned({"": location}, self._lockfile, sha256=sha256)
            path = location.path(self._root)
            if not path.exists():
                raise listing.missing(path)
            _check_sha256(path, sha256)
            return Result(listing.walk(path) if path.is_dir() else {path.name: path})

        def unpack(fetched: Result) -> Step | Result:
            if not self._is_one_file(location):
                return fetched
            ((title, path),) = fetched.files.items()
            # An archive that is still in the shared cache would be downloaded only for this look.
            kind = "archive" if title.lower().endswith(ARCHIVES) and not path.exists() else format_of(path)
            if kind == "archive" and not is_array(title):
                return Unpack(archive=fetched.files, member=location.member).step(HOST)
            is_page = kind == "html" and not (key == "labels" and title.lower().endswith(".xml"))
            is_cut_short = kind == "cut" and title.lower().endswith((".zip", ".npz"))
            if is_page or is_cut_short or kind == "lfs":
                refuse_impostor(kind, location.address)
            if location.member:
                raise BuildError(f"{location.address} is not an archive.", "Remove '#' and the member.")
            return fetched

        return self._add("unpack", key, unpack, fetched=self._add("fetch", key, fetch))

    def _is_one_file(self, location: Location) -> bool:
        return bool(location.scheme) or location.path(self._root).is_file()

    def _read_list(self, unpacked: Result) -> FileList:
        (path,) = unpacked.files.values()
        find: Finder
        if self._location.scheme:
            title = self._location.address
            find = AddressFinder(self._location.url)
        else:
            title = display_path(path)
            find = FileFinder([path.parent, self._root])
        listed = read_list(path, title, find, labels=self._labels_path)
        named = self._settings.columns
        if self._usage.texts or names_more_than_files(named, listed):
            return with_texts(listed, title, find, wanted=(*named, *self._usage.texts))
        return listed

    @property
    def _labels_path(self) -> Path | None:
        """Where the labels are on this machine, unless they are in the list itself."""
        if self._settings.labels in (None, self._settings.source):
            return None
        location = parse_location(self._settings.labels or "", self._root)
        return Path(location.address) if location.scheme else location.path(self._root)

    def _plan_members(self, unpacked: Result) -> Download | Result:
        """Hands on the files of a folder or an archive, or fetches those that a list names."""
        if not self.is_list(unpacked):
            return unpacked
        entries = self._list(unpacked).entries
        paths = [entry for entry in entries if isinstance(entry, Path)]
        if len(paths) == len(entries):
            return Result(listing.named_from_common_folder(paths))
        if paths:
            raise BuildError(f"{self._location.address} lists both files and addresses.", "Keep to one kind.")
        locations = {folder_for(str(each)): parse_location(str(each), self._root) for each in entries}
        return Pinned(locations, self._lockfile)

    def _plan_identified(self, members: Result) -> Asking[Result]:
        """Asks for the models only if names repeat, as in parallel folders. Other datasets wait for no model."""
        stems = [PurePosixPath(name).stem for name in members.files if has_sample_ending(name)]
        files = {}
        if len(set(stems)) < len(stems) and not self._settings.columns:
            for source in self._usage.models:
                identified = yield source.identified
                files[source.name] = identified[SourceInfo.FILE]
        return Result(files)

    def _likely_columns(self, identified: Result) -> list[tuple[str, ...]]:
        """Returns, for each model that takes several files, the names under which it would look for them."""
        likely = []
        for source in self._usage.models:
            if source.name in identified.files:
                tables = {plain(name): table for name, table in source.model.feed.items()}
                names = map(plain, SourceInfo.read(identified[source.name]).inputs)
                likely.append(columns_of({name: tables.get(name, ArrayTable()) for name in names}))
        return [each for each in (*likely, self._usage.columns) if len(each) > 1]

    def _find_samples(self, unpacked: Result, members: Result, identified: Result) -> SampleFiles:
        title = f"The dataset {self._name!r} ({self._location.address})"
        has_loader = bool(self._settings.loader)
        files = members.files
        if self.is_table_of_texts(unpacked):
            return of_texts(files)
        if self.is_list(unpacked):
            listed = self._list(unpacked)
            return samples_of_list(listed, source=unpacked.files, members=files, settings=self._settings, title=title)
        likely = self._likely_columns(identified)
        if self._settings.columns or likely:
            samples = [name for name, path in files.items() if has_loader or is_text(name) or kind_of(name, path)]
            columns = self._settings.columns or next((each for each in likely if has_columns(samples, each)), ())
            if columns:
                return in_rows(files, columns, parallel_rows(samples, columns, title), has_loader=has_loader)
        texts = text_files(files)
        if len(texts) > 1 and not has_loader and not any(kind_of(name, path) for name, path in files.items()):
            return of_texts(texts)
        if self.holds_targets:
            files = {name: files[name] for name in inputs_among(filter(is_picture, files))}
        return one_file_each(listing.usable(files, title, anything=has_loader), has_loader=has_loader)


def _check_sha256(path: Path, wanted: str | None) -> None:
    if wanted:
        found = sha256_of(path) if path.is_file() else "none, being a folder"
        if found != wanted:
            raise wrong_checksum(display_path(path), found, wanted)
