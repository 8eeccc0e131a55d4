"""A stream that its program drives, with one call for each chunk of sound or each frame."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from typing import Any

from toolchain.board.answers import Answer, Span
from toolchain.board.recordings import LiveRecording, Step, takes_sound
from toolchain.board.stages import Stages


class Session:
    """One microphone's or camera's use of a model. It keeps the model's state between calls, and shares it with none.

    For sound it also keeps the samples that do not fill a window yet, so chunks may have any length.
    """

    def __init__(self, stages: Stages, rate: int | None = None) -> None:
        self._stages = stages
        self._rate = rate
        self._turn = threading.RLock()
        self.reset()

    def __call__(self, given: Any, min_score: float | None = None, *, color: str = "rgb") -> list[Any]:
        """Returns a span for each window that a chunk of sound completes, or else the answers for one sample."""
        with self._turn:
            if self._recording is None:
                return self._answers(self._stages.read(given, color), min_score)
            return self._spans(self._recording.push(given, color), min_score)

    def finish(self, min_score: float | None = None) -> list[Span]:
        """Ends a recording, and returns the spans that only its end completes. The next call starts a new one."""
        with self._turn:
            spans = self._spans(self._recording.finish(), min_score) if self._recording else []
            self.reset()
            return spans

    def reset(self) -> None:
        """Forgets all that it was given. The next call starts a new recording, at time 0."""
        front_ends = self._stages.front_ends
        with self._turn:
            self._state = self._stages.new_state()
            self._recording = LiveRecording(front_ends, self._rate) if takes_sound(front_ends) else None

    def _spans(self, steps: Iterable[Step], min_score: float | None) -> list[Span]:
        return [Span(start=each.start, end=each.end, answers=self._answers(each.read, min_score)) for each in steps]

    def _answers(self, read: Any, min_score: float | None) -> list[Answer]:
        job = self._stages.prepare(read)
        outputs = self._stages.infer(job, self._state)
        return self._stages.finish(job, outputs, min_score)
