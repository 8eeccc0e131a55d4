"""Reads what Ultralytics and PaddleOCR note in the files that they export."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from toolchain.config.presets import PRESETS, UNIT
from toolchain.records.source import Metadata, Preprocessing

Notes = Mapping[str, object]

ULTRALYTICS_TASKS = {
    "detect": "detection",
    "segment": "instance_segmentation",
    "pose": "pose",
    "obb": "obb",
    "classify": "classification",
    "semantic": "segmentation",
    "depth": None,
}
MORE_THAN_BOXES = ("instance_segmentation", "pose", "obb")
CENTRE_CROP = UNIT | Preprocessing(resize="crop", crop_fraction=1.0)
STRETCH = UNIT | Preprocessing(resize="stretch")
LARGEST_COUNT = 16_384


def metadata_from(notes: Notes) -> Metadata | None:
    """Returns what an exporter's notes say of the model, or None if they say nothing.

    Values may be Python literals in text, as ONNX holds them. One that makes no sense is passed over.
    """
    licence = notes.get("license") or notes.get("model_license")
    common = Metadata(
        names=numbered_names(_value(notes, "names")),
        alphabet=_alphabet(notes),
        license=licence if isinstance(licence, str) else None,
    )
    if common.alphabet:
        return replace(common, maker="PaddleOCR", task="text_recognition", preprocessing=PRESETS["ppocr-line"])

    # The author's name also identifies the tasks that are new to us.
    is_signed = notes.get("author") == "Ultralytics" and "task" in notes
    has_known_task = str(notes.get("task")) in ULTRALYTICS_TASKS
    if is_signed or (has_known_task and common.names):
        return _with_ultralytics_notes(common, notes)
    return common if common.to_json() else None


def numbered_names(names: object) -> dict[str, str] | None:
    """Returns class names by their numbers, from a list or a table."""
    if isinstance(names, list):
        names = dict(enumerate(names))
    if not isinstance(names, dict):
        return None
    numbered = {}
    for number, name in names.items():
        if re.fullmatch("[0-9]{1,5}", str(number)):
            numbered[str(int(number))] = str(name)
    return numbered or None


def leading_classes(noted: Metadata | None) -> int | None:
    """Returns how many columns are classes, where mask weights, keypoints or an angle follow them."""
    if noted and noted.names and noted.task in MORE_THAN_BOXES:
        return len(noted.names)
    return None


def literal(text: str) -> object:
    """Parses a JSON or Python literal, and returns None for any other text."""
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return read(text)
    return None


def _alphabet(notes: Notes) -> str | None:
    text = notes.get("character")
    if not isinstance(text, str):
        return None
    return text.replace("\r\n", "\n").strip("\n") or None


def _with_ultralytics_notes(common: Metadata, notes: Notes) -> Metadata:
    task = str(notes.get("task"))
    head = str(notes["head"]) if "head" in notes else None
    size = _counts(notes, "imgsz")[:2]
    if len(size) == 1:
        size = (size[0], size[0])
    keypoint_shape = _counts(notes, "kpt_shape")
    arguments = _value(notes, "args")
    suppresses = isinstance(arguments, dict) and arguments.get("nms") is True
    is_end_to_end = _value(notes, "end2end") is True
    return replace(
        common,
        maker="Ultralytics",
        task=ULTRALYTICS_TASKS.get(task),
        head=head,
        finished=True if suppresses or is_end_to_end else None,
        size=size or None,
        stride=max(_counts(notes, "stride"), default=None),
        keypoints=keypoint_shape[0] if keypoint_shape else None,
        preprocessing=_ultralytics_preprocessing(task, head, size),
    )


def _ultralytics_preprocessing(task: str, head: str | None, size: tuple[int, ...]) -> Preprocessing:
    """Returns how Ultralytics' predictor for a task prepares a picture."""
    if task == "classify":
        is_square = len(set(size)) <= 1
        return CENTRE_CROP if is_square else STRETCH | Preprocessing(antialias=True)
    if task == "depth" or head == "RTDETRDecoder":
        return STRETCH
    return PRESETS["ultralytics"]


def _value(notes: Notes, key: str) -> object:
    value = notes.get(key)
    return literal(value) if isinstance(value, str) else value


def _counts(notes: Notes, key: str) -> tuple[int, ...]:
    """Returns a note's one or several positive integers, or none if it holds anything else."""
    value = _value(notes, key)
    values = value if isinstance(value, list | tuple) else [value]
    counts = tuple(each for each in values if type(each) is int and 0 < each <= LARGEST_COUNT)
    return counts if len(counts) == len(values) else ()
