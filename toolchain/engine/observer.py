"""How the engine tells a person what it is doing."""

from contextlib import AbstractContextManager
from typing import Literal, Protocol

from toolchain.records.frozen import Frozen

Status = Literal["built", "fresh", "restored", "skipped", "failed"]


class StepRecord(Frozen):
    """What became of one step."""

    task: str
    status: Status
    reason: str = ""
    seconds: float = 0.0
    summary: str = ""
    warnings: tuple[str, ...] = ()
    is_first: bool = False  # the task has no earlier result


class Activity(Protocol):
    """One running step."""

    def say(self, text: str) -> None:
        """Shows a message on a line of its own."""

    def progress(self, doing: str, done: float = 0, total: float | None = None) -> None:
        """Shows how far the step has come. It is called often, also when nothing has moved."""


class Observer(Protocol):
    def say(self, text: str) -> None: ...

    def activity(self, task: str) -> AbstractContextManager[Activity]: ...

    def finished(self, record: StepRecord) -> None: ...
