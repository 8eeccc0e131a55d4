"""Runs a model on a series of frames, with every core of its accelerator busy and the host's work beside them."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterable, Iterator
from typing import Any, NamedTuple, Union

import numpy as np

from toolchain.board.answers import Answer
from toolchain.board.arrays import Array
from toolchain.board.overlap import overlapped
from toolchain.board.stages import Stages

Image = Union[Array, str, "os.PathLike[str]"]

# One frame for each core is in the network. As many again wait or are decoded, since the cores may all finish at once.
FRAMES_PER_CORE = 2


class _Prepared(NamedTuple):
    kept: Any  # a copy of the frame, if that was asked for
    job: Any


def streamed(
    stages: Stages, images: Iterable[Image], min_score: float | None, *, color: str, keeps_frames: bool
) -> Generator[tuple[Any, list[Answer]], None, None]:
    """Yields a pair for each image, in order: its copy, which is None unless it `keeps_frames`, and its answers."""

    def prepared() -> Iterator[_Prepared]:
        # Each is done with before the next is asked for, since a camera may give the same buffer again.
        for image in images:
            job = stages.prepare(stages.read(image, color))
            yield _Prepared(kept=_copy_of(image) if keeps_frames else None, job=job)

    def answered(frame: _Prepared) -> tuple[Any, list[Answer]]:
        outputs = stages.infer(frame.job)
        return frame.kept, stages.finish(frame.job, outputs, min_score)

    if stages.changes_folder:  # the caller's loop and its source would find themselves in another working folder
        return (answered(each) for each in prepared())
    return overlapped(answered, prepared(), workers=FRAMES_PER_CORE * stages.cores + 1)


def _copy_of(image: Image) -> Image:
    return image.copy() if isinstance(image, np.ndarray) else image
