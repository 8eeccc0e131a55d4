"""One model of a bundle, from a frame to its answers, by the steps that its gate judged."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from toolchain.board import tensors
from toolchain.board.answers import Answer
from toolchain.board.arrays import Array, Tensors
from toolchain.board.decoding import OwnDecoder
from toolchain.board.entries import ModelEntry
from toolchain.board.frames import Frame, as_frame
from toolchain.board.imaging import ImageLibrary, library_for
from toolchain.board.interpreter import SHOWN, Interpreter
from toolchain.board.isolation import bundle_code
from toolchain.board.network import Network
from toolchain.board.own_decoder import absolute, has_data, load_decoder
from toolchain.board.pieces import cut
from toolchain.board.runtime import Arrays
from toolchain.board.steps import Tail
from toolchain.board.stopwatch import Stopwatch

USE_ARRAYS = "Give it arrays from Python, with the model's `run`"
# A manifest leaves out what has no effect.
UNSTATED = {"anchor": "center", "pad": 0, "crop_fraction": 1, "bits": None, "overlap": None}


class Job(NamedTuple):
    """A frame that is ready for the network."""

    width: int
    height: int
    runs: list[Arrays]  # the inputs for each of its pieces
    frame: Frame | None = None  # a copy, where the answer is made from it


class Model:
    """The `Stages` of one entry of the manifest. A model that takes no image has only `run`."""

    def __init__(self, folder: Path, entry: ModelEntry, network: Network) -> None:
        self.entry = entry
        self._network = network
        self._stopwatch = Stopwatch()
        self.tail = _tail_of(folder, entry)
        code = entry["decoding"].get("code")
        self._changes_folder = code is not None and has_data(folder / code)
        self._refusal = _why_no_images(entry)
        if self._refusal is None:
            self.picture: Any = SimpleNamespace(**{**UNSTATED, **entry["inputs"][0]["image"]})
            tail = self.tail if "host_tail" in entry else None
            self._interpret = _interpreter_of(folder, entry, picture=self.picture, tail=tail)

    @property
    def library(self) -> ImageLibrary:
        return library_for(self.picture)

    @property
    def cores(self) -> int:
        return self._network.cores

    @property
    def changes_folder(self) -> bool:
        return self._changes_folder

    def read(self, image: Array | str | os.PathLike[str], color: str = "rgb") -> Frame:
        if self._refusal:
            raise ValueError(self._refusal)
        if isinstance(image, np.ndarray):
            return as_frame(image, color, self.picture.bits)
        if isinstance(image, (str, os.PathLike)):
            self.check_takes_files()
            return as_frame(self.library.read(absolute(image), self.picture.bits or 16))
        raise TypeError(f"an image is a file's name or a numpy array, and not {type(image).__name__}")

    def check_takes_files(self) -> None:
        if self.entry.get("judged_on") == "pixels":
            raise ValueError(
                f"{self.entry['name']} was validated on what its dataset's `loader` read from each file. "
                "Give it the array that the loader returns"
            )

    def pieces(self, frame: Frame) -> list[Array]:
        """Gives the pixels of each run that the frame needs."""
        return cut(frame, self.picture)

    def prepare(self, frame: Frame) -> Job:
        name = self.entry["inputs"][0]["name"]
        with self._stopwatch.timing("prepare"):
            runs: list[Arrays] = [tensors.prepare(self.entry, {name: each[None]}) for each in self.pieces(frame)]
            kept = frame._replace(pixels=frame.pixels.copy()) if self._interpret.needs_frame else None
        return Job(width=frame.width, height=frame.height, runs=runs, frame=kept)

    def infer(self, job: Job) -> list[tensors.Outputs]:
        return self.infer_all([job])[0]

    def infer_all(self, jobs: Sequence[Job]) -> list[list[tensors.Outputs]]:
        """Gives what `infer` would for each job, with all their runs spread over the cores."""
        outputs = iter(self._network.run([inputs for job in jobs for inputs in job.runs]))
        return [[tensors.Outputs(self.entry, next(outputs)) for _ in job.runs] for job in jobs]

    def finish(self, job: Job, outputs: Sequence[Mapping[str, Array]], min_score: float | None = None) -> list[Answer]:
        with self._stopwatch.timing("decode"):
            least = SHOWN if min_score is None else min_score
            return self._interpret.pieces(outputs, job.width, job.height, least, frame=job.frame)

    def run(self, sample: Tensors) -> Tensors:
        """Gives the compiled file's outputs by name, for an array under each input's name."""
        (outputs,) = self._network.run([tensors.prepare(self.entry, sample)])
        return tensors.restore(self.entry, outputs)

    def seconds(self) -> dict[str, float]:
        measured = {**self._stopwatch.seconds(), **self._network.stopwatch.seconds()}
        return {part: measured.get(part, 0.0) for part in ("prepare", "network", "decode")}

    def close(self) -> None:
        self._network.close()


def _why_no_images(entry: ModelEntry) -> str | None:
    if len(entry["inputs"]) > 1 or "image" not in entry["inputs"][0]:
        return f"{entry['name']} does not take one image. {USE_ARRAYS}"
    if entry.get("judged_on") == "tensors":
        return (
            f"{entry['name']} was validated on ready-made float arrays, so its resizing and colour order were never "
            f"checked. {USE_ARRAYS}, or validate it on images"
        )
    return None


def _interpreter_of(
    folder: Path, entry: ModelEntry, *, picture: Any, tail: Callable[[Tensors], Tensors] | None
) -> Interpreter:
    decoding = entry["decoding"]
    labels = []
    if "labels" in entry:
        labels = (folder / entry["labels"]).read_text("utf-8").split("\n")[:-1]

    def load_own(reference: str) -> OwnDecoder:
        return load_decoder(bundle_code(folder, decoding["code"]), reference)

    return Interpreter(decoding, picture, labels=labels, load_own=load_own, tail=tail)


def _tail_of(folder: Path, entry: ModelEntry) -> Callable[[Tensors], Tensors]:
    """Returns the function that takes the compiled file's outputs to the model's final ones."""
    if "host_steps" in entry:
        return Tail(json.loads((folder / entry["host_steps"]).read_bytes()))
    if "host_tail" not in entry:
        return lambda outputs: outputs
    import onnxruntime

    session = onnxruntime.InferenceSession(str(folder / entry["host_tail"]), providers=["CPUExecutionProvider"])
    inputs = [each.name for each in session.get_inputs()]
    outputs = [each.name for each in session.get_outputs()]

    def run(given: Tensors) -> Tensors:
        values = session.run(outputs, {name: given[name] for name in inputs})
        return dict(zip(outputs, values))

    return run
