"""Reads what Ultralytics and PaddleOCR note in the files that they export."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress

from toolchain.config.presets import PRESETS, UNIT
from toolchain.records.source import Metadata, Preprocessing

TASKS = {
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


def metadata_from(notes: Mapping[str, object]) -> Metadata | None:
    """Values may be Python literals in text, as ONNX holds them. One that makes no sense is passed over."""
    licence = notes.get("license") or notes.get("model_license")
    alphabet = notes.get("character")
    common = Metadata(
        names=numbered_names(_value(notes, "names")),
        alphabet=alphabet.replace("\r\n", "\n").strip("\n") or None if isinstance(alphabet, str) else None,
        license=licence if isinstance(licence, str) else None,
    )
    if common.alphabet:
        return Metadata.of(common, maker="PaddleOCR", task="text_recognition", preprocessing=PRESETS["ppocr-line"])
    own_task = str(notes.get("task"))
    is_signed = notes.get("author") == "Ultralytics" and "task" in notes  # which holds for tasks that are new to us too
    if not (is_signed or (own_task in TASKS and common.names)):
        return common if common.to_json() else None
    arguments = _value(notes, "args")
    size = (_counts(notes, "imgsz") * 2)[:2]
    points = _counts(notes, "kpt_shape")
    suppresses = isinstance(arguments, dict) and arguments.get("nms") is True
    return Metadata.of(
        common,
        maker="Ultralytics",
        task=TASKS.get(own_task),
        head=str(notes["head"]) if "head" in notes else None,
        finished=suppresses or _value(notes, "end2end") is True or None,
        size=size or None,
        stride=max(_counts(notes, "stride"), default=None),
        keypoints=points[0] if points else None,
        preprocessing=_preprocessing(own_task, notes.get("head"), size),
    )


def numbered_names(names: object) -> dict[str, str] | None:
    pairs = names.items() if isinstance(names, dict) else enumerate(names) if isinstance(names, list) else ()
    return {str(int(number)): str(name) for number, name in pairs if re.fullmatch("[0-9]{1,5}", str(number))} or None


def leading_classes(noted: Metadata | None) -> int | None:
    """How many columns are classes, where mask weights, keypoints or an angle follow them."""
    return len(noted.names) if noted and noted.names and noted.task in MORE_THAN_BOXES else None


def _preprocessing(own_task: str, head: object, size: tuple[int, ...]) -> Preprocessing:
    """As Ultralytics' predictor for that task prepares a picture."""
    if own_task == "classify":
        is_square = len(set(size)) <= 1
        return CENTRE_CROP if is_square else STRETCH | Preprocessing(antialias=True)
    if own_task == "depth" or head == "RTDETRDecoder":
        return STRETCH
    return PRESETS["ultralytics"]


def literal(text: str) -> object:
    """From JSON or Python, or else None."""
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return read(text)
    return None


def _value(notes: Mapping[str, object], key: str) -> object:
    return literal(text) if isinstance(text := notes.get(key), str) else text


def _counts(notes: Mapping[str, object], key: str) -> tuple[int, ...]:
    values = value if isinstance(value := _value(notes, key), list | tuple) else [value]
    counts = tuple(each for each in values if type(each) is int and 0 < each <= 16_384)
    return counts if len(counts) == len(values) else ()
