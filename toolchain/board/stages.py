"""What a model, or a pipeline of models, must do for `predict.py` to run, stream and draw it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from toolchain.board.answers import Answer
from toolchain.board.frames import Frame
from toolchain.board.front_ends import FrontEnd
from toolchain.board.hints import Protocol
from toolchain.board.imaging import ImageLibrary
from toolchain.board.state import Carrier


class Stages(Protocol):
    """The work on one sample, such as a frame or a window of sound, in steps.

    Each may be called from any thread, and for several samples at once. What one step gives the next means something
    only to the object that made it.
    """

    @property
    def front_ends(self) -> Sequence[FrontEnd]:
        """One for each thing of which a sample consists."""

    @property
    def library(self) -> ImageLibrary:
        """The image library that the model needs anyway, and with which its answers are drawn."""

    @property
    def cores(self) -> int:
        """How many samples `infer` can work on at once."""

    @property
    def changes_folder(self) -> bool:
        """Whether `finish` changes the process's working folder for a while, as a decoder with data files does."""

    def read(self, given: Any, color: str) -> Any:
        """Decodes a sample's files, or checks its arrays. Those that hold an image are in this `color`."""

    def frame_in(self, read: Any) -> Frame | None:
        """Returns the picture of a sample that its answers refer to, if it has any."""

    def check_takes_files(self) -> None:
        """Raises a ValueError if the gate judged other pixels than a file or a video is decoded to."""

    def prepare(self, read: Any) -> Any:
        """Makes a job of a sample. The job shares no memory with it, so a camera may then overwrite its frame."""

    def new_state(self) -> Carrier:
        """Returns the state with which a stream starts. That of most models is empty."""

    def infer(self, job: Any, state: Carrier) -> Any:
        """Runs the network as soon as a core is free, and moves the state on. Jobs that share one must take turns."""

    def finish(self, job: Any, outputs: Any, min_score: float | None) -> list[Answer]:
        """Makes answers of what `infer` gave, in the frame's own pixels. Without a `min_score`, the usual one holds."""

    def seconds(self) -> dict[str, float]:
        """Returns the time that each part of the work has taken so far, by a name for people."""

    def close(self) -> None:
        """Frees the accelerator."""
