"""A variant's answers for some images, and a picture of each beside the float model's."""

import json
from functools import partial
from pathlib import Path, PurePosixPath
from typing import cast

import numpy as np

from toolchain.board.answers import Answer, as_json, in_words
from toolchain.board.arrays import Array
from toolchain.board.drawing import Canvas
from toolchain.board.entries import DecodingEntry
from toolchain.board.imaging import Pillow
from toolchain.board.interpreter import Interpreter
from toolchain.data.usercode import load_function
from toolchain.data.workers.images import decode
from toolchain.data.workers.pieces import by_sample, runs_of
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.onnx_graph.runtime import run_tail
from toolchain.records.dataset import DatasetIndex
from toolchain.records.files import OUTPUTS, REFERENCE, TAIL, read_class_names
from toolchain.release.requests import Show


def show(out: Path, request: Show) -> None:
    """Writes answers.json, and the pictures under pictures/."""
    reference, names, shown = request.reference, read_class_names(request.labels), []
    picture = reference.contract.picture
    assert picture
    interpret = Interpreter(
        cast(DecodingEntry, request.decoding.to_json()), picture, names, partial(load_function, code=request.code)
    )
    stored = TensorFile(reference[REFERENCE])
    floats = by_sample(run_tail(reference.tail, stored), stored.cuts)
    built = by_sample(run_tail(request.run.get(TAIL), TensorFile(request.run[OUTPUTS])), stored.cuts)
    for sample, *outputs in zip(DatasetIndex.read(request.index).samples, floats, built, strict=True):
        image = np.asarray(decode(request.image[sample.file], sample.name, sample.bits or 16))
        theirs, ours = (
            interpret.pieces(runs_of(each), image.shape[1], image.shape[0], request.min_score) for each in outputs
        )
        file = out / "pictures" / PurePosixPath(sample.name).with_suffix(".jpg")
        file.parent.mkdir(parents=True, exist_ok=True)
        Pillow().write(file, _side_by_side(_painted(image, theirs, "float"), _painted(image, ours, request.variant)))
        answers = {"answers": list(map(as_json, ours)), "float": list(map(as_json, theirs))}
        about = {"image": sample.name, "picture": file.relative_to(out / "pictures").as_posix()}
        shown.append({**about, **answers, "words": list(map(in_words, ours))})
    (out / "answers.json").write_text(json.dumps(shown))


def _painted(image: Array, answers: list[Answer], title: str) -> Array:
    canvas = Canvas(image, Pillow())
    canvas.paint(answers)
    canvas.add_line(title, above=True)
    return canvas.pixels


def _side_by_side(*panels: Array) -> Array:
    height = max(map(len, panels))
    return np.hstack([np.pad(each, ((0, height - len(each)), (0, 6), (0, 0)), constant_values=255) for each in panels])
