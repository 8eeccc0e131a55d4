"""The names in a project that no bundle or published report may hold."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from toolchain.addresses import without_secrets
from toolchain.config.devices import parse_address
from toolchain.config.project import Project
from toolchain.engine.graph import DIST, Node, Result
from toolchain.engine.paths import environments_folder, store_folder
from toolchain.records.codec import Json
from toolchain.records.files import CLASS_NAMES, read_class_names

# Usual names of folders. They give nothing away, and our own sentences use them as words.
ORDINARY = {
    "annotations",
    "cal",
    "calibration",
    "classes",
    "data",
    "dataset",
    "datasets",
    "images",
    "labels",
    "masks",
    "model",
    "models",
    "samples",
    "test",
    "train",
    "tuning",
    "val",
    "valid",
    "validation",
    "weights",
}


def private_names(project: Project, results: Iterable[tuple[Node, Result | None]]) -> set[str]:
    """Returns each path and address in models.toml, and each file that these nodes fetched, with their parts."""
    paths = {*_written_paths(project), *_device_places(project)}
    public = {project.info.name, *project.models, *project.datasets, *project.devices, *ORDINARY}
    for node, result in results:
        if result is None:
            continue
        if node.private or node.fetches:
            paths.update(result.files)
        if class_names := result.files.get(DIST + CLASS_NAMES):
            public.update(read_class_names(class_names))
    names = {name for path in paths for name in _forms_of(path)} - public
    folders = {str(project.root), str(store_folder()), str(environments_folder())}
    telling = {name for name in names if len(name) > 2 and re.search(r"[^\W\d]", name)}  # not a mere number
    return telling | (folders - {"/"})


def without_paths(settings: Json, root: Path) -> Json:
    """Returns a target's options without those that name a file."""

    def names_a_file(value: object) -> bool:
        if isinstance(value, list):
            return any(map(names_a_file, value))
        if not isinstance(value, str):
            return False
        return "://" in value or any(_is_on_disk(root, word) for word in (value, value.partition("=")[2]))

    return {key: value for key, value in settings.items() if not names_a_file(value)}


def _is_on_disk(root: Path, word: str) -> bool:
    """Tells whether a word is a path. A plain one may be a setting's value, although a folder has that name."""
    path = root / word
    return os.path.isfile(path) or ("/" in word and os.path.exists(path))  # noqa: PTH110, PTH113 - any word may come


def _forms_of(path: str) -> Iterator[str]:
    """Yields the ways in which a message may quote a path."""
    yield path
    for half in path.replace("\\", "/").split("#"):
        yield half
        if "://" in half or half.startswith(("/", "~")):
            yield PurePosixPath(half).name
        else:
            yield from PurePosixPath(half).parts


def _written_paths(project: Project) -> Iterator[str]:
    written: list[str | None] = []
    functions: list[str | None] = []
    for dataset in project.datasets.values():
        written += [dataset.source, dataset.labels, dataset.classes]
        functions.append(dataset.loader)
    for name, model in project.models.items():
        release = project.release[name]
        written += [model.source, model.decode.alphabet, release.labels, release.license_file]
        functions.append(model.metric)
        for options in project.options[name].values():
            written += (word for word in getattr(options, "compiler", ()) if "/" in word)
    yield from (without_secrets(text) if "://" in text else text for text in written if text)
    for module in (function.partition(":")[0] for function in functions if function):
        yield module
        yield f"{module.replace('.', '/')}.py"


def _device_places(project: Project) -> Iterator[str]:
    for device in project.devices.values():
        _, parts = parse_address(device.address)
        yield from parts.values()
        yield from filter(None, (device.folder, device.identity, device.known_hosts))
