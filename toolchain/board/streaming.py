"""Runs a model on a series of samples, with its accelerator busy and the host's work beside it."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from copy import deepcopy
from typing import Any, NamedTuple

from toolchain.board.answers import Answer
from toolchain.board.overlap import overlapped
from toolchain.board.stages import Stages

# One frame for each core is in the network. As many again wait or are decoded, since the cores may all finish at once.
FRAMES_PER_CORE = 2


class Tagged(NamedTuple):
    """A job, and whatever its caller wants back with the answers."""

    tag: Any
    job: Any


def streamed(
    stages: Stages, samples: Iterable[Any], min_score: float | None, *, color: str, keeps_frames: bool
) -> Generator[tuple[Any, list[Answer]], None, None]:
    """Yields a pair for each sample, in order: its copy, which is None unless it `keeps_frames`, and its answers."""

    def jobs() -> Iterator[Tagged]:
        # Each is done with before the next is asked for, since a camera may give the same buffer again.
        for sample in samples:
            job = stages.prepare(stages.read(sample, color))
            yield Tagged(tag=deepcopy(sample) if keeps_frames else None, job=job)

    return answered(stages, jobs(), min_score)


def answered(
    stages: Stages, jobs: Iterable[Tagged], min_score: float | None
) -> Generator[tuple[Any, list[Answer]], None, None]:
    """Yields the tag and the answers of each job, in order. The jobs are one stream, which has a state of its own."""
    state = stages.new_state()

    def answer(tagged: Tagged) -> tuple[Any, list[Answer]]:
        outputs = stages.infer(tagged.job, state)
        return tagged.tag, stages.finish(tagged.job, outputs, min_score)

    if stages.changes_folder:  # the caller's loop and its source would find themselves in another working folder
        yield from map(answer, jobs)
    elif state.has_state:  # each run needs the one before it, so only the reading can go on beside them
        with closing(overlapped(lambda tagged: tagged, jobs, workers=FRAMES_PER_CORE)) as read_ahead:
            yield from map(answer, read_ahead)
    else:
        yield from overlapped(answer, jobs, workers=FRAMES_PER_CORE * stages.cores + 1)
