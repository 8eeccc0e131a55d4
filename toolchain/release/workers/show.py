"""A variant's answers for some images, and a picture of each beside the float model's."""

import json
from functools import partial
from pathlib import Path, PurePosixPath
from typing import cast

import numpy as np

from toolchain.board.answers import Answer, as_json, in_words
from toolchain.board.arrays import Array
from toolchain.board.drawing import Canvas, picture_among, side_by_side
from toolchain.board.entries import DecodingEntry
from toolchain.board.frames import as_frame
from toolchain.board.imaging import Pillow
from toolchain.board.interpreter import Interpreter
from toolchain.data.usercode import load_function
from toolchain.data.workers.images import decode
from toolchain.data.workers.pieces import by_sample, runs_of
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.onnx_graph.runtime import run_tail
from toolchain.records.codec import Json
from toolchain.records.dataset import DatasetIndex
from toolchain.records.files import OUTPUTS, REFERENCE, TAIL, read_class_names
from toolchain.release.requests import ANSWERS, Show


def show(out: Path, request: Show) -> None:
    """Writes ANSWERS, and the pictures under pictures/."""
    reference = request.reference
    names = read_class_names(request.labels)
    shown = []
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
        frame = as_frame(image)
        theirs, ours = (
            interpret.pieces(runs_of(each), frame.width, frame.height, request.min_score, frame=frame)
            for each in outputs
        )
        panels = [painted(image, theirs, "float"), painted(image, ours, request.variant)]
        shown.append(write_shown(out, sample.name, image, ours=ours, theirs=theirs, panels=panels))
    write_answers(out, shown)


def write_answers(out: Path, shown: list[Json]) -> None:
    (out / ANSWERS).parent.mkdir()
    (out / ANSWERS).write_text(json.dumps(shown))


def write_shown(
    out: Path, name: str, image: Array, *, ours: list[Answer], theirs: list[Answer], panels: list[Array]
) -> Json:
    """Writes one image's panels side by side, and gives its entry for ANSWERS."""
    files = _written(out / "pictures", PurePosixPath(name), image, panels, output=picture_among(ours))
    answers = {"answers": list(map(as_json, ours)), "float": list(map(as_json, theirs))}
    return {"image": name, **files, **answers, "words": list(map(in_words, ours))}


def painted(image: Array, answers: list[Answer], title: str) -> Array:
    output = picture_among(answers)
    canvas = Canvas(image if output is None else output, Pillow())  # its size sets that of the title
    if output is None:
        canvas.paint(answers)
    canvas.add_line(title, above=True)
    return canvas.pixels


def _written(
    folder: Path, name: PurePosixPath, image: Array, panels: list[Array], *, output: Array | None
) -> dict[str, str]:
    """Writes the panels as one picture, and any output that is a picture too. Gives the files' names."""
    if output is None:
        pictures = {"picture": (name.with_suffix(".jpg"), side_by_side(panels))}
    else:  # JPEG would lose more than a variant does
        height, width, _ = output.shape
        resized = Pillow().resized(image, (width, height), "bicubic", slice(0, width))
        sheet = side_by_side([painted(resized, [], "input"), *panels])
        pictures = {"picture": (name.with_suffix(".png"), sheet), "output": (name.with_suffix(".output.png"), output)}
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    for file, pixels in pictures.values():
        Pillow().write(folder / file, pixels)
    return {key: file.as_posix() for key, (file, _) in pictures.items()}
