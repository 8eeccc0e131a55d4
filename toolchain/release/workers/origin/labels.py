"""labels.txt: the name of class n in line n."""

import re
from collections.abc import Mapping
from pathlib import Path

from toolchain.data.class_names import as_list, numbers_among
from toolchain.data.workers.labels.class_files import read_classes
from toolchain.errors import BuildError
from toolchain.records.dataset import Labels

BACKGROUND = r"_*(background|bg|unlabell?ed|void|\?+)_*"


def class_names(
    chosen: Path | None,
    classes: Path | None,
    labelled: Path | None,
    offset: int,
    count: int | None = None,
    stated: Mapping[int, str] | None = None,
) -> dict[int, str]:
    """Returns the names to release: those of the file that the user chose, the validation set's, or the model's own.

    `count` is the model's number of classes, if it is known, and `stated` has the names in its metadata.
    """
    if chosen:
        return _chosen_names(chosen, count)
    if count == 0:  # such as an embedding, whose dataset's folders are often named after people
        return {}
    own = dict(stated) if stated and _has_count(stated, count) else {}
    labels = Labels.read(labelled) if labelled else Labels([])
    datasets = _datasets_names(classes, labels, offset=offset, count=count)
    if datasets and _has_count(datasets, count) and not _contradict(datasets, own):
        return datasets
    if datasets and classes and not own:
        raise BuildError(
            f"The validation set names {len(as_list(datasets))} classes, and the model has {count}.",
            "Give its `classes` a name for each, with any background, or set `labels` in the model's release table.",
        )
    return own


def _chosen_names(path: Path, count: int | None) -> dict[int, str]:
    names = read_classes(path, str(path), count)
    if not names:
        raise BuildError(f"{path} names no class.", "Write one name in each line, or remove `labels`.")
    if count and not _has_count(names, count):
        raise BuildError(
            f"{path} names {len(as_list(names))} classes, and the model has {count}.",
            "Write a line for each of the model's classes in its order, with one for any background.",
        )
    return names


def _datasets_names(classes: Path | None, labels: Labels, *, offset: int, count: int | None) -> dict[int, str]:
    """Returns the validation set's class names, by the model's class numbers."""
    if classes:
        names = read_classes(classes, "`classes`", None if offset or labels.by_name else count)
    else:
        names = dict(enumerate(labels.names or ()))
    if classes and not labels.by_name and _in_models_order(names, offset, count):
        return names
    return {number + offset: name for number, name in names.items() if name and number + offset >= 0}


def _has_count(names: Mapping[int, str], count: int | None) -> bool:
    return count in (None, len(as_list(names)))


def _contradict(names: Mapping[int, str], others: Mapping[int, str]) -> bool:
    """Tells whether a name stands for one class here, and for another there."""
    return any(ours != theirs for ours, theirs in numbers_among(as_list(names), as_list(others)).items())


def _in_models_order(names: Mapping[int, str], offset: int, count: int | None) -> bool:
    """Tells whether names are numbered as the model's classes are, and not as the dataset's labels are."""
    listed = max(names, default=-1) + 1
    if count in (listed, listed + offset):
        return count == listed
    if 0 not in names:
        return False
    has_background = re.fullmatch(BACKGROUND, names[0], re.IGNORECASE) is not None
    return has_background if offset > 0 else not has_background


def write_labels(path: Path, names: Mapping[int, str]) -> None:
    lines = (" ".join(name.split()) or "unknown" for name in as_list(names))
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", errors="replace")
