"""What `load` gives a program: a model of a bundle, for single samples and for streams."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from toolchain.board.answers import Answer, Span
from toolchain.board.arrays import Array, Tensors
from toolchain.board.charts import chart_of
from toolchain.board.drawing import Canvas
from toolchain.board.entries import ModelEntry, PipelineEntry
from toolchain.board.front_ends import is_path, rows_in
from toolchain.board.model import Model
from toolchain.board.network import Network
from toolchain.board.own_decoder import absolute
from toolchain.board.pipeline import Pipeline
from toolchain.board.recordings import steps_of, takes_sound
from toolchain.board.rows import is_array_file
from toolchain.board.sessions import Session
from toolchain.board.stages import Stages
from toolchain.board.streaming import Tagged, answered, streamed
from toolchain.board.video import Video


class BundlePredictor:
    """A model or a pipeline that is loaded on its accelerator."""

    def __init__(self, folder: Path, model: str | None = None, unit: str | None = None) -> None:
        self.stages = self._open(folder, model, unit)
        self.takes_sound = takes_sound(self.stages.front_ends)
        self.has_state = self.stages.new_state().has_state
        self._own_session = None if self.takes_sound else Session(self.stages)
        self._caller: threading.Thread | None = None  # whose calls the state of that session follows
        self._choosing_caller = threading.Lock()

    def __call__(
        self, given: Any, min_score: float | None = None, *, color: str = "rgb", rate: int | None = None
    ) -> list[Any]:
        """Returns the answers for one sample: an image, a text or an array, or a dict of several by their names.

        Places are in the image's own pixels, and OpenCV's frames need `color="bgr"`. A model with state takes each
        call for the next frame of one stream, until `reset`.

        For sound, a call is a whole recording: a file, or an array with its `rate`. It returns a `start`, an `end` and
        `answers` for each window.
        """
        if self._own_session is None:
            return self._whole_recording(given, min_score, color=color, rate=rate)
        if self.has_state:
            self._refuse_second_caller()
            return self._own_session(given, min_score, color=color)
        return Session(self.stages)(given, min_score, color=color)

    def reset(self) -> None:
        """Starts the state of plain calls afresh. Each stream and each session has its own, which this leaves alone."""
        if self._own_session is not None:
            self._own_session.reset()
            self._caller = None

    def session(self, rate: int | None = None) -> Session:
        """Starts a stream that takes one frame, or one chunk of sound at this `rate`, in each call."""
        return Session(self.stages, rate)

    def stream(
        self, source: Any, min_score: float | None = None, *, color: str = "rgb", rate: int | None = None
    ) -> Generator[list[Answer] | Span, None, None]:
        """Yields the answers for each sample in order, on all the accelerator's cores unless the model has state.

        `source` is any series of samples, and is read a little ahead on another thread. It may also be a video's name,
        a URL, a camera's number, or a file of arrays. For sound it is one recording, as a file or as a series of chunks
        with their `rate`, and a span is yielded for each window.
        """
        if self.takes_sound:
            yield from self._spans(source, min_score, color=color, rate=rate)
            return
        with closing(self._streamed(source, min_score, color, keeps_frames=False)) as pairs:
            for _, answers in pairs:
                yield answers

    def stream_with_frames(
        self, frames: Any, min_score: float | None = None, *, color: str = "rgb"
    ) -> Generator[tuple[Any, list[Answer]], None, None]:
        """Yields a copy of each frame with its answers, since the source has moved on by then. See `stream`."""
        if self.takes_sound:
            raise TypeError("sound has no frames. Use `stream`, which gives the `start` and the `end` of each window")
        return self._streamed(frames, min_score, color, keeps_frames=True)

    def painted(self, given: Any, answers: list[Any], *, color: str = "rgb") -> Array:
        """Gives a picture in RGB: of an image with its answers, or of a recording's scores over time."""
        if self.takes_sound:
            return chart_of({"": answers}, self.stages.library)
        frame = self.stages.frame_in(self.stages.read(given, color))
        if frame is None:
            raise ValueError(self.why_not_drawn())
        canvas = Canvas(frame.rgb(), self.stages.library)
        canvas.paint(answers)
        return canvas.pixels

    def draw(self, given: Any, answers: list[Any], path: str | os.PathLike[str], *, color: str = "rgb") -> None:
        """Writes what `painted` gives to a file."""
        pixels = self.painted(given, answers, color=color)
        self.stages.library.write(absolute(path), pixels)

    def why_not_drawn(self) -> str | None:
        """Says why no answer of this model can be drawn, if none can."""
        kinds = {each.kind for each in self.stages.front_ends}
        if kinds & {"image", "sound"}:
            return None
        return f"there is nothing to draw for a model that takes only {' and '.join(sorted(kinds))}s"

    @property
    def entry(self) -> ModelEntry:
        """The model's entry in the manifest."""
        return self._model().entry

    def run(self, sample: Tensors) -> Tensors:
        """Gives the final outputs by name, for an array under each input's name. State is an input like any other.

        An image is 1 x height x width x channels of uint8, already resized and in the model's colour order.
        """
        return self._model().run(sample)

    def close(self) -> None:
        self.stages.close()

    def __enter__(self) -> BundlePredictor:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _whole_recording(self, given: Any, min_score: float | None, *, color: str, rate: int | None) -> list[Span]:
        spans = list(self._spans(given, min_score, color=color, rate=rate))
        if self.has_state and isinstance(given, np.ndarray) and len(spans) <= 1:
            raise ValueError(
                "this is at most one window, and each call starts a new recording, so the model's state would be lost. "
                "For chunks of live sound, make `session = model.session(rate)`, and call that"
            )
        return spans

    def _spans(
        self, given: Any, min_score: float | None, *, color: str, rate: int | None
    ) -> Generator[Span, None, None]:
        steps = steps_of(self.stages.front_ends, given, rate=rate, color=color)
        jobs = (Tagged(tag=(step.start, step.end), job=self.stages.prepare(step.read)) for step in steps)
        with closing(answered(self.stages, jobs, min_score)) as pairs:
            for (start, end), answers in pairs:
                yield Span(start=start, end=end, answers=answers)

    def _refuse_second_caller(self) -> None:
        """Keeps two threads, as for two cameras, from mixing their frames in one state."""
        with self._choosing_caller:
            self._caller = self._caller or threading.current_thread()
        if self._caller is not threading.current_thread():
            raise RuntimeError(
                "the model's state follows the calls of another thread. Give each camera its own `model.session()`"
            )

    def _streamed(
        self, source: Any, min_score: float | None, color: str, *, keeps_frames: bool
    ) -> Generator[tuple[Any, list[Answer]], None, None]:
        front_ends = self.stages.front_ends
        takes_one_image = [each.kind for each in front_ends] == ["image"]
        if is_path(source) and is_array_file(source):
            source = rows_in(source, front_ends)
        elif takes_one_image and (isinstance(source, int) or is_path(source)):
            self.stages.check_takes_files()
            source = Video(source)
            color = "bgr"
        elif takes_one_image and _is_one_frame(source):
            raise ValueError(f"a stream takes a series of frames, and this is one of {source.shape}: call the model")
        elif is_path(source) or isinstance(source, Mapping) or not isinstance(source, Iterable):
            wanted = "frames, a video's name or a camera's number" if takes_one_image else "a series of samples"
            raise TypeError(f"a stream takes {wanted}, and not {source!r:.60}")
        return streamed(self.stages, source, min_score, color=color, keeps_frames=keeps_frames)

    def _model(self) -> Model:
        if not isinstance(self.stages, Model):
            raise TypeError("a pipeline has no inputs and outputs of its own. Load one of its models")
        return self.stages

    def _open(self, folder: Path, name: str | None, unit: str | None) -> Stages:
        manifest = json.loads((folder / "manifest.json").read_bytes())
        entries: dict[str, ModelEntry] = {each["name"]: each for each in manifest["models"]}
        pipelines: dict[str, PipelineEntry] = {each["name"]: each for each in manifest.get("pipelines", ())}

        def model(name: str) -> Model:
            return Model(folder=folder, entry=entries[name], network=self._open_network(folder, entries[name], unit))

        name = name or _only_one(entries, pipelines)
        if name in pipelines:
            return Pipeline(pipelines[name], {stage: model(stage) for stage in pipelines[name]["stages"]})
        if name in entries:
            return model(name)
        raise ValueError(f"name one of this bundle's models: {', '.join([*pipelines, *entries])}")

    def _open_network(self, folder: Path, entry: ModelEntry, unit: str | None) -> Network:
        """Opens a compiled file. The check before a release overrides this, where the runtime cannot run."""
        return Network(folder=folder, entry=entry, unit=unit)


def _is_one_frame(source: object) -> bool:
    return isinstance(source, np.ndarray) and (source.ndim < 3 or source.shape[2:] in ((1,), (3,), (4,)))


def _only_one(entries: Mapping[str, ModelEntry], pipelines: Mapping[str, PipelineEntry]) -> str:
    """Names the bundle's model or pipeline, if it has just one beside the stages of that pipeline."""
    stages = {stage for each in pipelines.values() for stage in each["stages"]}
    names = [*pipelines, *(name for name in entries if name not in stages)]
    return names[0] if len(names) == 1 else ""
