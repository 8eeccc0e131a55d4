"""What a model, or a pipeline of models, must do for `predict.py` to run, stream and draw it."""

from __future__ import annotations

import os
from typing import Any

from toolchain.board.answers import Answer
from toolchain.board.arrays import Array
from toolchain.board.frames import Frame
from toolchain.board.hints import Protocol
from toolchain.board.imaging import ImageLibrary


class Stages(Protocol):
    """The work on one frame, in steps. Each may be called from any thread, and for several frames at once.

    A job, and what `infer` gives for it, mean something only to the object that made them.
    """

    @property
    def library(self) -> ImageLibrary:
        """The image library that the model needs anyway, and with which its answers are drawn."""

    @property
    def cores(self) -> int:
        """How many frames `infer` can work on at once."""

    @property
    def changes_folder(self) -> bool:
        """Whether `finish` changes the process's working folder for a while, as a decoder with data files does."""

    def read(self, image: Array | str | os.PathLike[str], color: str) -> Frame:
        """Decodes a file, or checks an array that holds an image in this `color`."""

    def check_takes_files(self) -> None:
        """Raises a ValueError if the gate judged other pixels than a file or a video is decoded to."""

    def prepare(self, frame: Frame) -> Any:
        """Makes a job of a frame. The job shares no memory with the frame, which a camera may then overwrite."""

    def infer(self, job: Any) -> Any:
        """Runs the network, as soon as a core is free."""

    def finish(self, job: Any, outputs: Any, min_score: float | None) -> list[Answer]:
        """Makes answers of what `infer` gave, in the frame's own pixels. Without a `min_score`, the usual one holds."""

    def seconds(self) -> dict[str, float]:
        """Returns the time that each part of the work has taken so far, by a name for people."""

    def close(self) -> None:
        """Frees the accelerator."""
