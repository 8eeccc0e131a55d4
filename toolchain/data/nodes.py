"""The graph from a dataset's address to its checked index, labels and samples."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urljoin

from toolchain.config.schema import Dataset
from toolchain.data import listing
from toolchain.data.pairs import inputs_among, is_picture
from toolchain.data.requests import (
    CheckArrays,
    CheckImages,
    LabelsAsText,
    Loading,
    MakeSamples,
    ReadLabels,
    Unpack,
)
from toolchain.data.tiling import largest_for
from toolchain.data.usercode import code_files
from toolchain.data.yolo_layout import Split, labels_beside
from toolchain.engine.environments import HOST
from toolchain.engine.files import display_path
from toolchain.engine.graph import Download, Graph, Node, Plan, Result, Step, TaskId, remembered
from toolchain.engine.keys.hashes import sha256_of
from toolchain.errors import BuildError
from toolchain.records.codec import Files, Symbol
from toolchain.records.contract import Contract
from toolchain.records.dataset import MOST_CROPS, DatasetIndex
from toolchain.sources.environments import BASE
from toolchain.sources.formats import format_of, refuse_impostor
from toolchain.sources.locations import Location, identity_of, parse_location
from toolchain.sources.lockfile import Lockfile
from toolchain.sources.pinned import Pinned, wrong_checksum

ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")


@dataclass(frozen=True)
class LabelForm:
    reader: str = "toolchain.data.workers.labels.reading:read_class_numbers"  # from a Labelling to what is Found
    places: bool = False  # they are places in whole images
    images: bool = False  # they are image files
    pairs: bool = False  # those may lie among the samples, and are then told from them by their names


class SampleSource(Protocol):
    """Where a model's samples come from: a dataset, or the crops that an earlier stage of a pipeline finds."""

    name: str
    settings: Dataset
    whole: "Part"

    @property
    def files(self) -> Node:
        """The node that hands on the files of its samples."""

    @property
    def label_files(self) -> Node | None: ...

    @property
    def class_files(self) -> Node | None: ...

    def add_labels(self, model: str, form: LabelForm, part: "Part") -> Node | None: ...

    def add_samples(self, model: str, contract: Node, part: "Part") -> Node: ...


@dataclass(frozen=True)
class Part:
    """A dataset, or the share of one that calibrates or validates."""

    data: SampleSource
    name: str
    node: Node
    index: str = DatasetIndex.FILE
    use: str | None = None  # such as calibration

    @cached_property
    def read(self) -> Callable[[Result], DatasetIndex]:
        """From its node's result, once for all models."""
        return remembered(lambda indexed: DatasetIndex.read(indexed[self.index]))


class Data:
    """One dataset's nodes, each added when a model first needs it."""

    def __init__(
        self, graph: Graph, name: str, settings: Dataset, root: Path, lockfile: Lockfile, *, has_pairs: bool = False
    ) -> None:
        self._holds_targets = has_pairs and settings.labels == settings.source
        self.name = name
        self.settings = settings
        self._graph = graph
        self._root = root
        self._lockfile = lockfile
        self._location = parse_location(settings.source, root)
        self._split = Split.named_by(settings.source, root)
        self._files = remembered(self._usable_files)
        self._plan_labels, self._sample_files = cache(self._labels_planner), cache(self._files_planner)
        self._unpacked = (
            self._add_split(self._split) if self._split else self._add_files("source", settings.source, settings.sha256)
        )
        listed = TaskId("fetch", f"data/{name}/listed")
        self._members = self._check(listed, self._plan_members, unpacked=self._unpacked)
        self._sources = {"unpacked": self._unpacked, "members": self._members}
        self.whole = Part(self, name, self._check(TaskId("data", name), self._plan_index, **self._sources))

    @cached_property
    def files(self) -> Node:
        """Hands on those of its samples."""
        task = TaskId("fetch", f"data/{self.name}/samples")

        def plan(unpacked: Result, members: Result) -> Result:
            return Result(self._files(unpacked, members))

        return self._check(task, plan, after=(self.whole.node,), **self._sources)  # or both would refuse a bad set

    @cached_property
    def label_files(self) -> Node | None:
        labels = self.settings.labels
        if labels == self.settings.source:
            return self._unpacked
        if self._split and not (labels or self.settings.label_pattern):
            return self._check(
                TaskId("fetch", f"data/{self.name}/labels"), self._plan_split_labels, images=self._unpacked
            )
        return self._add_files("labels", labels) if labels else None

    def _plan_split_labels(self, images: Result) -> Result:
        if not (files := labels_beside(images.files)):
            raise BuildError(
                f"{self.settings.source} has no label file for any image, such as {next(iter(images.files), '')}.",
                "Put them in a folder `labels` beside `images`, or set `source` to the images alone.",
            )
        return Result(files)

    def add_labels(self, model: str, form: LabelForm, part: Part) -> Node | None:
        if not self.settings.labelled:
            return None
        needs = {"label": self.label_files, "arrays": None if form.places else self._label_arrays, **self._sources}
        task = TaskId("labels", model, part.name)
        plan = self._plan_labels(form, part)
        return self._check(task, plan, indexed=part.node, classes=self.class_files, **needs)

    def _labels_planner(self, form: LabelForm, part: Part) -> Callable[..., Step]:
        def plan(
            indexed: Result,
            unpacked: Result,
            members: Result,
            label: Result | None,
            arrays: Result | None,
            classes: Result | None,
        ) -> Step:
            class_files = classes.files if classes else {}
            given = label.files if label else {}
            samples = self._files(unpacked, members)
            # A sample is not a label, except that one .npz may hold both.
            others = {*class_files.values(), *(samples.values() if len(samples) > 1 else ())}
            files = {
                name: path
                for name, path in given.items()
                if path not in others and (form.images or not listing.is_image(name, path))
            }
            are_told_apart = self._holds_targets and form.pairs and any(map(is_picture, files))
            if form.images and given and set(given.values()) <= {*members.files.values()} and not are_told_apart:
                noun = "targets" if form.pairs else "masks"
                raise BuildError(
                    f"The {noun} of the dataset {self.name!r} are inside its `source`, so they count as images.",
                    f"Set `source` to the images alone, as a folder or a list, and `labels` to the {noun}.",
                )
            return ReadLabels(
                reader=Symbol(form.reader),
                label=files | dict(arrays.files if arrays else {}),
                classes=class_files,
                index=indexed[part.index],
                title=self._labels_title,
                names=list(samples),
                ordered=self._is_list(unpacked),
                pattern=self.settings.label_pattern,
                offset=self.settings.label_offset,
                with_samples=any(given[name] not in class_files.values() for name in given.keys() - files),
                whole_images=form.places,
                own_names=self._own_names if self.settings.classes else {},
            ).step(HOST)

        return remembered(plan)

    @property
    def _labels_title(self) -> str:
        if self.settings.label_pattern:
            return f"`label_pattern` of the dataset {self.name!r}"
        return parse_location(self.settings.labels or self.settings.source, self._root).title

    @property
    def _own_names(self) -> Files:
        return {self._split.file.name: self._split.file} if self._split and self._split.has_names else {}

    def _files_planner(self, part: Part) -> Callable[..., Files]:
        def plan(indexed: Result, unpacked: Result, members: Result) -> Files:
            files = self._files(unpacked, members)
            return {each.file: files[each.file] for each in part.read(indexed).samples}

        return remembered(plan)

    def add_samples(self, model: str, contract: Node, part: Part) -> Node:
        def samples(settled: Result, indexed: Result, unpacked: Result, members: Result) -> Step:
            contract = Contract.load(settled.files)
            specs = contract.inputs
            loader = self.settings.loader
            if part.read(indexed).kind == "images":  # pixels do not depend on how they are normalised later
                specs = [replace(each, scale=1.0, mean=(), std=()) for each in specs]
            files = self._sample_files(part)(indexed, unpacked, members)
            code = code_files(self._root, loader)
            return MakeSamples(
                image=files,
                index=indexed[part.index],
                inputs=specs,
                largest=largest_for(part.use, contract),
                loader=loader,
                code=code,
            ).step(BASE)

        needs: dict[str, Any] = {"settled": contract, "indexed": part.node, **self._sources}
        return self._graph.node(TaskId("samples", model, part.name), **needs)(samples)

    @cached_property
    def _label_arrays(self) -> Node | None:
        """Those of the label files that are arrays, as text."""

        def plan(unpacked: Result, members: Result, label: Result) -> Step | Result:
            samples = self._files(unpacked, members)
            others = set(samples.values()) if len(samples) > 1 else set()
            arrays = {name: path for name, path in label.files.items() if listing.is_array(name) and path not in others}
            return LabelsAsText(array=arrays).step(BASE) if arrays else Result({})

        task = TaskId("unpack", f"data/{self.name}/arrays")
        return self._check(task, plan, label=self.label_files, **self._sources) if self.label_files else None

    @cached_property
    def class_files(self) -> Node | None:
        if self._split and not self.settings.classes:
            return self._check(TaskId("fetch", f"data/{self.name}/classes"), lambda: Result(self._own_names))
        return self._add_files("classes", self.settings.classes) if self.settings.classes else None

    def _add_split(self, split: Split) -> Node:
        def images() -> Result:
            if (wanted := self.settings.sha256) and split.file.is_file() and (found := sha256_of(split.file)) != wanted:
                raise wrong_checksum(display_path(split.file), found, wanted)
            return Result(split.images())

        return self._check(TaskId("fetch", f"data/{self.name}/source"), images)

    def _check(self, task: TaskId, plan: Plan, **needs: Any) -> Node:
        brings_samples = task.stage in ("fetch", "unpack")
        return self._graph.node(task, preflight=True, private=brings_samples, **needs)(plan)

    def _add_files(self, key: str, address: str, sha256: str | None = None) -> Node:
        """Fetches what an address names, and unpacks it if it is an archive."""
        location = parse_location(address, self._root)
        name = f"data/{self.name}/{key}"

        def fetch() -> Download | Result:
            if location.scheme:
                return Pinned({"": location}, self._lockfile, sha256)
            path = location.path(self._root)
            if not path.exists():
                raise listing.missing(path)
            if sha256 and (found := sha256_of(path) if path.is_file() else "none, being a folder") != sha256:
                raise wrong_checksum(display_path(path), found, sha256)
            return Result(listing.walk(path) if path.is_dir() else {path.name: path})

        def unpack(fetched: Result) -> Step | Result:
            if not self._is_one_file(location):
                return fetched
            ((title, path),) = fetched.files.items()
            # An archive that is still in the shared cache would be downloaded only for this look.
            kind = "archive" if title.lower().endswith(ARCHIVES) and not path.exists() else format_of(path)
            if kind == "archive" and not listing.is_array(title):
                return Unpack(archive=fetched.files, member=location.member).step(HOST)
            is_page = kind == "html" and not (key == "labels" and title.lower().endswith(".xml"))
            if is_page or kind == "lfs" or (kind == "cut" and title.lower().endswith((".zip", ".npz"))):
                refuse_impostor(kind, location.address)
            if location.member:
                raise BuildError(f"{location.address} is not an archive.", "Remove '#' and the member.")
            return fetched

        return self._check(TaskId("unpack", name), unpack, fetched=self._check(TaskId("fetch", name), fetch))

    def _is_one_file(self, location: Location) -> bool:
        return bool(location.scheme) or location.path(self._root).is_file()

    def _is_list(self, unpacked: Result) -> bool:
        if self._split or not self._is_one_file(self._location) or len(unpacked.files) > 1:
            return False
        ((name, path),) = unpacked.files.items()
        return not listing.is_array(name) and not listing.is_image(name, path)

    def _entries(self, unpacked: Result) -> list[Path | str]:
        (path,) = unpacked.files.values()
        if self._location.scheme:
            return [
                urljoin(self._location.url, str(each)) for each in listing.read_list(path, self._location.address, None)
            ]
        labels = parse_location(self.settings.labels, self._root) if self.settings.labels else None
        masks = labels.path(self._root) if labels and not labels.scheme else None
        return listing.read_list(path, display_path(path), [path.parent, self._root], masks=masks)

    def _plan_members(self, unpacked: Result) -> Download | Result:
        """The files of a folder or an archive, or those that a list names."""
        if not self._is_list(unpacked):
            return unpacked
        entries = self._entries(unpacked)
        paths = [entry for entry in entries if isinstance(entry, Path)]
        if len(paths) == len(entries):
            return Result(listing.named_from_common_folder(paths))
        if paths:
            raise BuildError(f"{self._location.address} lists both files and addresses.", "Keep to one kind.")
        # A folder for each address, since two may end in the same name.
        folders = {
            hashlib.sha256(identity_of(str(each)).encode()).hexdigest()[:8]: parse_location(str(each), self._root)
            for each in entries
        }
        return Pinned(folders, self._lockfile)

    def _usable_files(self, unpacked: Result, members: Result) -> Files:
        files = members.files
        if self._is_list(unpacked) and any(not name.endswith(path.name) for name, path in files.items()):
            short = {name.partition("/")[2]: path for name, path in files.items()}
            files = short if len(short) == len(files) else files
        title = f"The dataset {self.name!r} ({self._location.address})"
        if self._holds_targets:
            files = {name: files[name] for name in inputs_among(filter(is_picture, files))}
        return listing.usable(files, title, anything=bool(self.settings.loader))

    def _plan_index(self, unpacked: Result, members: Result) -> Step:
        settings = self.settings
        files = self._files(unpacked, members)
        chosen = {name: files[name] for name in listing.subset(files, settings.limit, settings.seed)}
        if not settings.loader and not listing.is_array(next(iter(chosen))):
            if len(chosen) * (settings.crops or 0) > MOST_CROPS:
                raise BuildError(
                    f"models.toml: datasets.{self.name}.crops would make over {MOST_CROPS:,} samples.",
                    "Lower it: a few hundred samples are enough to calibrate.",
                )
            seed = settings.seed if settings.crops else 0
            return CheckImages(image=chosen, crops=settings.crops, seed=seed, bits=settings.bits).step(HOST)
        if settings.crops:
            raise BuildError(f"models.toml: datasets.{self.name}.crops is only for image files.", "Remove it.")
        how = Loading(loader=settings.loader, code=code_files(self._root, settings.loader))
        stacked = len(files) == 1
        stacked &= not settings.loader
        return CheckArrays.of(how, array=chosen, stacked=stacked, limit=settings.limit, seed=settings.seed).step(BASE)
