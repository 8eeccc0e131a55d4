"""Picks the labels of some samples, and gives them the model's class numbers."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from toolchain.data.numbering import Renumbering
from toolchain.kinds.requests import FitLabels
from toolchain.records.classes import LabelShape
from toolchain.records.dataset import Labels

CLASS = 4  # its place in a box, after left, top, width and height


def fit_labels(out: Path, request: FitLabels) -> str:
    """Writes the labels of the requested rows, in the model's numbering, beside the files that go with them."""
    for name, path in request.labels.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, out / name)
    labels = Labels.load(request.labels)
    if request.rows is not None:
        labels = replace(labels, labels=[labels.labels[row] for row in request.rows])
    summary = f"{len(labels.labels):,} samples"
    if request.shape and request.numbers is not None:
        before = labels
        labels = replace(renumbered(before, request.shape, dict(request.numbers)), names=request.names)
        summary += ", numbered as in the model"
        if request.shape == "objects" and (lost := _object_count(before) - _object_count(labels)):
            summary += f", without {lost:,} objects of other classes"
    labels.save(out)
    return summary


def renumbered(labels: Labels, shape: LabelShape, numbers: Renumbering) -> Labels:
    """Returns the labels with the model's class numbers. Objects of classes that the model lacks are left out."""
    return Labels(
        labels=[_renumbered(each, shape, numbers) for each in labels.labels], by_name=True, spans=labels.spans
    )


def _object_count(labels: Labels) -> int:
    return sum(len(objects) for objects in labels.labels)


def _renumbered(label: Any, shape: LabelShape, numbers: Renumbering) -> Any:
    match shape:
        case "class":
            return numbers[label]
        case "classes":
            return sorted({numbers[each] for each in label if each in numbers})
        case "objects":
            return [[*box[:CLASS], numbers[box[CLASS]], *box[CLASS + 1 :]] for box in label if box[CLASS] in numbers]
        case "spans":
            return [[start, end, numbers[each]] for start, end, each in label if each in numbers]
        case "mask":  # one whose numbers would change is refused
            return label
