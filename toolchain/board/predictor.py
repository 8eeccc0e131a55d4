"""What `load` gives a program: a model of a bundle, for images and for streams of frames."""

from __future__ import annotations

import json
import os
from collections.abc import Generator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, Iterable, Union

import numpy as np

from toolchain.board.answers import Answer
from toolchain.board.arrays import Array, Tensors
from toolchain.board.drawing import Canvas
from toolchain.board.entries import ModelEntry, PipelineEntry
from toolchain.board.model import Model
from toolchain.board.network import Network
from toolchain.board.own_decoder import absolute
from toolchain.board.pipeline import Pipeline
from toolchain.board.stages import Stages
from toolchain.board.streaming import Image, streamed
from toolchain.board.video import Video

Frames = Union[Iterable[Image], int, str, "os.PathLike[str]"]


class BundlePredictor:
    def __init__(self, folder: Path, model: str | None = None, unit: str | None = None) -> None:
        self.stages = self._open(folder, model, unit)

    def __call__(self, image: Image, min_score: float | None = None, *, color: str = "rgb") -> list[Answer]:
        """Gives the answers for a file or an array, in that image's pixels. OpenCV's frames need `color="bgr"`."""
        job = self.stages.prepare(self.stages.read(image, color))
        return self.stages.finish(job, self.stages.infer(job), min_score)

    def stream(
        self, frames: Frames, min_score: float | None = None, *, color: str = "rgb"
    ) -> Generator[list[Answer], None, None]:
        """Yields the answers for each frame, in order, with all the accelerator's cores at work.

        `frames` gives arrays or files, and is read a few frames ahead on another thread. It may also be a video's name,
        a URL or a camera's number.
        """
        with closing(self._streamed(frames, min_score, color, keeps_frames=False)) as pairs:
            for _, answers in pairs:
                yield answers

    def stream_with_frames(
        self, frames: Frames, min_score: float | None = None, *, color: str = "rgb"
    ) -> Generator[tuple[Any, list[Answer]], None, None]:
        """Yields a copy of each frame with its answers, since the source has moved on by then. See `stream`."""
        return self._streamed(frames, min_score, color, keeps_frames=True)

    def painted(self, image: Image, answers: list[Answer], *, color: str = "rgb") -> Array:
        """Gives a picture of the image with its answers, in RGB."""
        canvas = Canvas(self.stages.read(image, color).rgb(), self.stages.library)
        canvas.paint(answers)
        return canvas.pixels

    def draw(self, image: Image, answers: list[Answer], path: str | os.PathLike[str], *, color: str = "rgb") -> None:
        """Writes a picture of the image with its answers to a file."""
        self.stages.library.write(absolute(path), self.painted(image, answers, color=color))

    @property
    def entry(self) -> ModelEntry:
        """The model's entry in the manifest."""
        return self._model().entry

    def run(self, sample: Tensors) -> Tensors:
        """Gives the final outputs by name, for an array under each input's name.

        An image is 1 x height x width x channels of uint8, already resized and in the model's colour order.
        """
        model = self._model()
        return model.tail(model.run(sample))

    def close(self) -> None:
        self.stages.close()

    def __enter__(self) -> BundlePredictor:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _streamed(
        self, frames: Frames, min_score: float | None, color: str, *, keeps_frames: bool
    ) -> Generator[tuple[Any, list[Answer]], None, None]:
        if isinstance(frames, (int, str, os.PathLike)):
            self.stages.check_takes_files()
            frames = Video(frames)
            color = "bgr"
        elif isinstance(frames, np.ndarray) and (frames.ndim < 3 or frames.shape[2:] in ((1,), (3,), (4,))):
            raise ValueError(f"a stream takes a series of frames, and this is one of {frames.shape}: call the model")
        elif not isinstance(frames, Iterable):
            raise TypeError(f"a stream takes frames, a video's name or a camera's number, and not {frames!r}")
        return streamed(self.stages, frames, min_score, color=color, keeps_frames=keeps_frames)

    def _model(self) -> Model:
        if not isinstance(self.stages, Model):
            raise TypeError("a pipeline has no inputs and outputs of its own. Load one of its models")
        return self.stages

    def _open(self, folder: Path, name: str | None, unit: str | None) -> Stages:
        manifest = json.loads((folder / "manifest.json").read_bytes())
        entries: dict[str, ModelEntry] = {each["name"]: each for each in manifest["models"]}
        pipelines: dict[str, PipelineEntry] = {each["name"]: each for each in manifest.get("pipelines", ())}

        def model(name: str) -> Model:
            return Model(folder, entries[name], self._open_network(folder, entries[name], unit))

        name = name or _only_one(entries, pipelines)
        if name in pipelines:
            return Pipeline(pipelines[name], {stage: model(stage) for stage in pipelines[name]["stages"]})
        if name in entries:
            return model(name)
        raise ValueError(f"name one of this bundle's models: {', '.join([*pipelines, *entries])}")

    def _open_network(self, folder: Path, entry: ModelEntry, unit: str | None) -> Network:
        """Opens a compiled file. The check before a release overrides this, where the runtime cannot run."""
        return Network(folder, entry, unit)


def _only_one(entries: Mapping[str, ModelEntry], pipelines: Mapping[str, PipelineEntry]) -> str:
    """Names the bundle's model or pipeline, if it has just one beside the stages of that pipeline."""
    stages = {stage for each in pipelines.values() for stage in each["stages"]}
    names = [*pipelines, *(name for name in entries if name not in stages)]
    return names[0] if len(names) == 1 else ""
