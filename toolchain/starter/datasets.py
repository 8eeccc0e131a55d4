"""The datasets that `--data` and `--labels` stand for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from toolchain.config.schema import Dataset
from toolchain.data import listing
from toolchain.data.file_kinds import is_array, is_sound, kind_of
from toolchain.data.finding import FileFinder
from toolchain.data.pairs import are_pairs, inputs_among, is_picture
from toolchain.data.rows import has_columns, parallel_rows
from toolchain.data.text_sets import pair_in, text_files
from toolchain.data.yolo_layout import SPELLINGS, Split
from toolchain.errors import BuildError
from toolchain.sources.locations import parse_location
from toolchain.starter.labels import possible_labels

MOST = {"train": 128, "val": 1000, "samples": 500}  # files, by the name that the dataset gets


@dataclass(frozen=True)
class Sets:
    """The datasets of a model that `init` adds."""

    tables: Mapping[str, Dataset]  # `train` and `val`, or else `samples`, of which a third validates
    labels_are_meant: bool  # and not only files or folders that might be some
    has_pairs: bool = False  # each image's target lies among the images
    pair_of_texts: tuple[str, ...] = ()  # the two columns that are taken for one
    note: str | None = None  # what the user should hear of how they were chosen

    def changed(self, **changes: object) -> dict[str, Dataset]:
        """Returns the tables with other values for some keys."""
        return {name: table.model_copy(update=changes) for name, table in self.tables.items()}


def sets_for(data: str, labels: str | None, root: Path, *, may_be_pairs: bool = True) -> Sets:
    """Finds the datasets in `data`. Pictures whose names pair up are inputs and targets, if they `may_be_pairs`."""
    location = parse_location(data, root)
    path = location.path(root)
    if not location.scheme and not path.exists():
        raise BuildError(f"{data} does not exist.", "Give --data a data.yaml, or a folder, list or archive of samples.")
    if not location.scheme and (path / "data.yaml").is_file():
        data = f"{data.rstrip('/')}/data.yaml"
    if split := Split.named_by(data, root):
        return _from_yaml(data, split, labels)
    if location.scheme or path.is_file():
        # An archive or a list may hold its labels. A column of an .npz file may as well be one of the model's inputs.
        own_labels = None if is_array(data) else data
        pair = () if location.scheme else pair_in(path, FileFinder([path.parent, root]))
        table = Dataset(source=data, columns=pair, labels=labels or own_labels, limit=MOST["samples"])
        return Sets({"samples": table}, labels_are_meant=bool(labels), pair_of_texts=pair)

    tables = {}
    has_pairs = False
    note = None
    for name, source in _splits_of(data, path).items():
        files = listing.walk(parse_location(source, root).path(root))
        are_texts = not any(kind_of(*each) for each in files.items())
        samples = text_files(files) if are_texts else listing.usable(files, source, anything=False)
        if not samples:
            cure = "Give --data a folder that does, or name the file that lists or holds the samples."
            raise BuildError(f"{source} holds no images, sounds, texts or arrays.", cure)
        if may_be_pairs and not labels and are_pairs(filter(is_picture, files)):
            tables[name] = _of_pairs(name, source, list(filter(is_picture, files)))
            has_pairs = True
            continue
        are_in_folders = all("/" in each for each in samples)
        if are_texts or all(map(is_sound, samples)):
            # Nothing is tried on these that could tell folders of classes from folders of speakers or languages.
            may_have_labels = bool(set(possible_labels(files)) - set(samples))
            if are_in_folders and not (labels or may_have_labels):
                note = f"The folders in {source} were not taken for classes. If they are, set `labels` to it too."
        else:
            may_have_labels = len(files) > len(samples) or are_in_folders
        own_labels = source if may_have_labels else None
        tables[name] = Dataset(source=source, labels=labels or own_labels, limit=_limit(name, len(samples)))
    return Sets(tables, labels_are_meant=bool(labels) or has_pairs, has_pairs=has_pairs, note=note)


def in_columns(data: str, labels: str | None, root: Path, inputs: Sequence[str]) -> Sets | None:
    """Reads a folder as parallel ones, if it has a column for each of these inputs: by its name, or else in order."""
    location = parse_location(data, root)
    if location.scheme or not location.path(root).is_dir():
        return None
    tables = {}
    for name, source in _splits_of(data, location.path(root)).items():
        files = listing.walk(parse_location(source, root).path(root))
        samples = [file for file, path in files.items() if kind_of(file, path)]
        folders = list(dict.fromkeys(file.partition("/")[0] for file in samples if "/" in file))
        columns = inputs if has_columns(samples, inputs) else folders
        if len(columns) != len(inputs):
            return None
        limit = _limit(name, len(parallel_rows(samples, columns, source)))
        tables[name] = Dataset(source=source, columns=tuple(columns), labels=labels, limit=limit)
    return Sets(tables, labels_are_meant=bool(labels))


def _splits_of(data: str, path: Path) -> dict[str, str]:
    """Returns a folder's `train` and `val` if it has both, and otherwise the folder itself."""
    folders = {each.name.lower(): f"{data.rstrip('/')}/{each.name}" for each in path.iterdir() if each.is_dir()}
    val = next((folders[name] for name in (*SPELLINGS["val"], "test") if name in folders), None)
    if val and "train" in folders:
        return {"train": folders["train"], "val": val}
    return {"samples": data}


def _of_pairs(name: str, source: str, files: list[str]) -> Dataset:
    """Names the folders of inputs and of targets, where each has its own. Then the targets may also be masks."""
    inputs = inputs_among(files)
    limit = _limit(name, len(inputs))
    input_folders = {file.partition("/")[0] for file in inputs}
    target_folders = {file.partition("/")[0] for file in set(files) - set(inputs)}
    have_one_each = len(input_folders) == len(target_folders) == 1 and input_folders != target_folders
    if have_one_each and all("/" in each for each in files):
        parent = source.rstrip("/")
        return Dataset(source=f"{parent}/{input_folders.pop()}", labels=f"{parent}/{target_folders.pop()}", limit=limit)
    return Dataset(source=source, labels=source, limit=limit)


def _from_yaml(data: str, named: Split, labels: str | None) -> Sets:
    file = data.partition("#")[0]
    train = Split(named.file, "train")
    val = Split(named.file, "val")
    note = None
    if named.name:
        images = {named.name: named.images()}
    elif not train.is_here:  # people often copy only `val` from the machine that trained
        images = {"val": val.images()}
        note = f"The `train` images of {file} are not on this machine, so those of `val` are divided."
    else:
        images = {"train": _training_images(train, file)}
        if val.is_listed:
            images["val"] = val.images()

    if len(images) == 2 and set(images["train"].values()) != set(images["val"].values()):
        names = {"train": "train", "val": "val"}
    else:
        names = {"samples": next(iter(images))}
    tables = {
        name: Dataset(source=f"{file}#{split}", labels=labels, limit=_limit(name, len(images[split])))
        for name, split in names.items()
    }
    return Sets(tables, labels_are_meant=True, note=note)


def _training_images(train: Split, file: str) -> dict[str, Path]:
    try:
        return train.images()
    except BuildError as error:
        raise BuildError(str(error), f"To do without `train`, give --data {file}#val.") from None


def _limit(name: str, files: int) -> int | None:
    return MOST[name] if files > MOST[name] else None
