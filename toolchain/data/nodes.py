"""The graph from a dataset's address to its checked index, labels and samples."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from toolchain.config.schema import Dataset
from toolchain.data import listing
from toolchain.data.usercode import code_files
from toolchain.engine.digests import sha256_of
from toolchain.engine.environments import HOST
from toolchain.engine.files import shown
from toolchain.engine.graph import Download, Files, Graph, Node, Result, Step, remembered
from toolchain.errors import BuildError
from toolchain.graphs.environment import BASE
from toolchain.sources.formats import format_of, refuse_impostor
from toolchain.sources.locations import Location, parse_location
from toolchain.sources.lockfile import Lockfile
from toolchain.sources.pinned import Pinned, wrong_checksum

ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
MOST_CROPS = 100_000


@dataclass(frozen=True)
class Part:
    """A dataset, or the share of one that calibrates or validates."""

    data: "Data"
    name: str
    node: Node
    index: str = "index.json"

    @cached_property
    def summary(self) -> Callable[[Result], tuple[str, list[str]]]:
        """From its node's result: the kind of its samples, and their files. It is read once for all models."""

        def read(indexed: Result) -> tuple[str, list[str]]:
            index = indexed.json(self.index)
            return index["kind"], [sample["file"] for sample in index["samples"]]

        return remembered(read)


class Data:
    """One dataset's nodes, each added when a model first needs it."""

    def __init__(self, graph: Graph, name: str, settings: Dataset, root: Path, lockfile: Lockfile) -> None:
        self.name, self.settings = name, settings
        self._graph, self._root, self._lockfile = graph, root, lockfile
        self._location = parse_location(settings.source, root)
        self._files = remembered(self._usable_files)
        self._plan_labels, self._sample_files = cache(self._labels_planner), cache(self._files_planner)
        self._unpacked = self._add_files("source", settings.source, settings.sha256)
        self._members = self._step(f"fetch:data/{name}/listed", self._plan_members, self._unpacked)
        self.whole = Part(self, name, self._step(f"data:{name}", self._plan_index, self._unpacked, self._members))

    @cached_property
    def halves(self) -> tuple[Part, Part]:
        """For calibration, and for validation."""

        def plan(indexed: Result) -> Step:
            inputs = {"index": indexed["index.json"]}
            return Step("toolchain.data.inventory:hold_apart", HOST, inputs, {"dataset": self.name})

        node = self._step(f"split:{self.name}", plan, self.whole.node)
        calibration, validation = (
            Part(self, f"{self.name}/{use}", node, f"{use}.json") for use in ("calibration", "validation")
        )
        return calibration, validation

    @cached_property
    def label_files(self) -> Node | None:
        labels = self.settings.labels
        if labels == self.settings.source:
            return self._unpacked
        return self._add_files("labels", labels) if labels else None

    def add_labels(self, model: str, task: str, part: Part) -> Node | None:
        if not self.settings.labelled:
            return None
        arrays = None if task in ("detection", "segmentation") else self._label_arrays
        needs = (part.node, self._unpacked, self._members, self.label_files, arrays, self._class_files)
        return self._step(f"labels:{model}:{part.name}", self._plan_labels(task, part), *needs)

    def _labels_planner(self, task: str, part: Part) -> Callable[..., Step]:
        def plan(
            indexed: Result,
            unpacked: Result,
            members: Result,
            label: Result | None,
            arrays: Result | None,
            classes: Result | None,
        ) -> Step:
            class_files = classes.files if classes else {}
            given, samples = label.files if label else {}, self._files(unpacked, members)
            # A sample is not a label, except that one .npz may hold both.
            others = {*class_files.values(), *(samples.values() if len(samples) > 1 else ())}
            files = {
                name: path
                for name, path in given.items()
                if path not in others and (task == "segmentation" or not listing.is_image(name, path))
            }
            if task == "segmentation" and given and set(given.values()) <= {*members.files.values()}:
                raise BuildError(
                    f"The masks of the dataset {self.name!r} are inside its `source`, so they count as images.",
                    "Set `source` to the images alone, as a folder or a list, and `labels` to the masks.",
                )
            options = {
                "names": list(samples),
                "with_samples": any(given[name] not in class_files.values() for name in given.keys() - files),
                "ordered": self._is_list(unpacked),
                "task": task,
                "title": self.settings.labels or f"`label_pattern` of the dataset {self.name!r}",
                "pattern": self.settings.label_pattern,
                "offset": self.settings.label_offset,
            }
            files |= arrays.files if arrays else {}
            inputs: dict[str, Any] = {"label": files, "classes": class_files, "index": indexed[part.index]}
            return Step("toolchain.data.labels.worker:read_labels", HOST, inputs, options)

        return remembered(plan)

    def _files_planner(self, part: Part) -> Callable[..., Files]:
        def plan(indexed: Result, unpacked: Result, members: Result) -> Files:
            files = self._files(unpacked, members)
            return {name: files[name] for name in part.summary(indexed)[1]}

        return remembered(plan)

    def add_samples(self, model: str, contract: Node, part: Part) -> Node:
        @self._graph.node(f"samples:{model}:{part.name}", contract, part.node, self._unpacked, self._members)
        def samples(settled: Result, indexed: Result, unpacked: Result, members: Result) -> Step:
            specs = settled.json("contract.json")["inputs"]
            if part.summary(indexed)[0] == "images":  # pixels do not depend on how they are normalised later
                specs = [{key: each[key] for key in each if key not in ("scale", "mean", "std")} for each in specs]
            inputs: dict[str, Any] = {
                "image": self._sample_files(part)(indexed, unpacked, members),
                "index": indexed[part.index],
                "code": code_files(self._root, self.settings.loader),
            }
            return Step(
                "toolchain.data.samples:make_samples",
                BASE,
                inputs,
                {"loader": self.settings.loader, "inputs": specs},
            )

        return samples

    @cached_property
    def _label_arrays(self) -> Node | None:
        """Those of the label files that are arrays, as text."""

        def plan(unpacked: Result, members: Result, label: Result) -> Step | Result:
            samples = self._files(unpacked, members)
            others = set(samples.values()) if len(samples) > 1 else set()
            arrays = {name: path for name, path in label.files.items() if listing.is_array(name) and path not in others}
            return Step("toolchain.data.labels.arrays:as_text", BASE, {"array": arrays}) if arrays else Result({})

        needs = (self._unpacked, self._members, self.label_files)
        return self._step(f"unpack:data/{self.name}/arrays", plan, *needs) if self.label_files else None

    @cached_property
    def _class_files(self) -> Node | None:
        return self._add_files("classes", self.settings.classes) if self.settings.classes else None

    def _step(self, name: str, plan: Callable[..., Step | Download | Result], *needs: Node | None) -> Node:
        return self._graph.node(name, *needs, preflight=True)(plan)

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
                raise wrong_checksum(shown(path), found, sha256)
            return Result(listing.walk(path) if path.is_dir() else {path.name: path})

        def unpack(fetched: Result) -> Step | Result:
            if not self._is_one_file(location):
                return fetched
            ((title, path),) = fetched.files.items()
            # An archive that is still in the shared cache would be downloaded only for this look.
            kind = "archive" if title.lower().endswith(ARCHIVES) and not path.exists() else format_of(path)
            if kind == "archive" and not listing.is_array(title):
                return Step(
                    "toolchain.data.unpacking:unpack_dataset",
                    HOST,
                    {"archive": fetched.files},
                    {"member": location.member},
                )
            is_page = kind == "html" and not (key == "labels" and title.lower().endswith(".xml"))
            if is_page or kind == "lfs" or (kind == "cut" and title.lower().endswith((".zip", ".npz"))):
                refuse_impostor(kind, address)
            if location.member:
                raise BuildError(f"{location.address} is not an archive.", "Remove '#' and the member.")
            return fetched

        return self._step(f"unpack:{name}", unpack, self._step(f"fetch:{name}", fetch))

    def _is_one_file(self, location: Location) -> bool:
        return bool(location.scheme) or location.path(self._root).is_file()

    def _is_list(self, unpacked: Result) -> bool:
        if not self._is_one_file(self._location) or len(unpacked.files) > 1:
            return False
        ((name, path),) = unpacked.files.items()
        return not listing.is_array(name) and not listing.is_image(name, path)

    def _entries(self, unpacked: Result) -> list[Path | str]:
        (path,) = unpacked.files.values()
        if self._location.scheme:
            return [
                urljoin(self._location.address, str(each))
                for each in listing.read_list(path, self.settings.source, None)
            ]
        return listing.read_list(path, shown(path), [path.parent, self._root])

    def _plan_members(self, unpacked: Result) -> Download | Result:
        """The files of a folder or an archive, or those that a list names."""
        if not self._is_list(unpacked):
            return unpacked
        entries = self._entries(unpacked)
        paths = [entry for entry in entries if isinstance(entry, Path)]
        if len(paths) == len(entries):
            return Result(listing.named_from_common_folder(paths))
        if paths:
            raise BuildError(f"{self.settings.source} lists both files and addresses.", "Keep to one kind.")
        # A folder for each address, since two may end in the same name.
        folders = {
            hashlib.sha256(str(each).encode()).hexdigest()[:8]: parse_location(str(each), self._root)
            for each in entries
        }
        return Pinned(folders, self._lockfile)

    def _usable_files(self, unpacked: Result, members: Result) -> Files:
        files = members.files
        if self._is_list(unpacked) and any(not name.endswith(path.name) for name, path in files.items()):
            short = {name.partition("/")[2]: path for name, path in files.items()}
            files = short if len(short) == len(files) else files
        title = f"The dataset {self.name!r} ({self.settings.source})"
        return listing.usable(files, title, anything=bool(self.settings.loader))

    def _plan_index(self, unpacked: Result, members: Result) -> Step:
        settings, files = self.settings, self._files(unpacked, members)
        chosen = {name: files[name] for name in listing.subset(files, settings.limit, settings.seed)}
        if not settings.loader and not listing.is_array(next(iter(chosen))):
            options: dict[str, Any] = {
                "crops": settings.crops,
                "seed": settings.seed if settings.crops else 0,
                "bits": settings.bits,
            }
            if len(chosen) * (settings.crops or 0) > MOST_CROPS:
                raise BuildError(
                    f"models.toml: datasets.{self.name}.crops would make over {MOST_CROPS:,} samples.",
                    "Lower it: a few hundred samples are enough to calibrate.",
                )
            return Step("toolchain.data.inventory:check_images", HOST, {"image": chosen}, options)
        if settings.crops:
            raise BuildError(f"models.toml: datasets.{self.name}.crops is only for image files.", "Remove it.")
        options = settings.model_dump(include={"loader", "limit", "seed"}) | {
            "stacked": len(files) == 1 and not settings.loader
        }
        inputs = {"array": chosen, "code": code_files(self._root, settings.loader)}
        return Step("toolchain.data.arrays:check_arrays", BASE, inputs, options)
