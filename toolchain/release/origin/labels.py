"""labels.txt: the name of class n in line n."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from toolchain.config.text import read_text
from toolchain.data.labels.classes import class_entries
from toolchain.engine.files import read_json
from toolchain.engine.worker import warn
from toolchain.errors import BuildError

MOST_CLASSES = 100_000
OTHER_COLUMNS = {"yolox": 5, "yolov5": 5, "yolov8": 4, "yolo11": 4}  # beside the classes, in each decoder's table


def class_names(chosen: Path | None, classes: Path | None, labelled: Path | None, offset: int) -> dict[int, str]:
    """From the file that the user chose, or else from the validation set, whose numbers `offset` moves."""
    if chosen:
        if names := class_entries(read_text(chosen, str(chosen)), str(chosen)):
            return names
        raise BuildError(f"{chosen} names no class.", "Write one name in each line, or remove `labels`.")
    if classes:
        names = class_entries(read_text(classes, "`classes`"), "`classes`")
    else:
        names = dict(enumerate(read_json(labelled).get("names") or ())) if labelled else {}
    return {number + offset: name for number, name in names.items() if number + offset >= 0}


def write_labels(
    path: Path, names: Mapping[int, str], signature: Mapping[str, Any], settings: Mapping[str, Any]
) -> None:
    count = max(names) + 1
    if count > MOST_CLASSES:
        raise BuildError(f"A class has the number {count - 1}.", f"Number the classes from 0 to {MOST_CLASSES - 1}.")
    if (expected := _class_count(signature, settings)) not in (None, count):
        warn(f"A model with {expected} classes is released with {count} names. Set `labels` in its release table.")
    lines = (" ".join(names.get(number, "").split()) or "unknown" for number in range(count))
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", errors="replace")


def read_labels(path: Path | None) -> list[str]:
    return path.read_text(encoding="utf-8").splitlines() if path else []


def _class_count(signature: Mapping[str, Any], settings: Mapping[str, Any]) -> int | None:
    """Where the shape of the first output tells."""
    sides = [size for size in signature["outputs"][0]["shape"] if size != 1]
    decoder = settings.get("decoder")
    if "classes" in signature:
        return int(signature["classes"])
    if "host_outputs" in signature or None in sides:
        return None
    if decoder in OTHER_COLUMNS and len(sides) == 2:
        return int(min(sides)) - OTHER_COLUMNS[decoder]
    return int(sides[0]) if settings.get("task") == "classification" and not decoder and len(sides) == 1 else None
