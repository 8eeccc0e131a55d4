"""One line for each step, and progress while it runs."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from rich.console import Console
from rich.text import Text

from toolchain.engine.observer import Activity, StepRecord

if TYPE_CHECKING:
    from rich.progress import Progress

COLOURS = {"built": "green", "restored": "cyan", "failed": "bold red"}
QUIET_SECONDS = 15  # between progress lines, where there is no terminal to draw a bar on


def console_on(stream: TextIO | None = None) -> Console:
    """Returns a console that never reads users' text as markup, and leaves lines for the terminal to wrap."""
    console = Console(file=stream, markup=False, emoji=False, highlight=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 200
    return console


def printable(text: str) -> str:
    """Replaces control characters and bytes that are not text, which names of files and tensors may hold."""
    return re.sub("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


class StepPrinter:
    """A build's observer, which prints a line for each step that ran or failed."""

    def __init__(self, console: Console) -> None:
        self.console = console
        self._bars: Progress | None = None
        self._mutex = threading.Lock()
        self._first_with: dict[str, str] = {}  # the task, by its cause

    def say(self, text: str) -> None:
        self.console.print(printable(text), style="dim")

    @contextmanager
    def activity(self, task: str) -> Iterator[Activity]:
        """Shows a task's progress: as a bar on a terminal, and otherwise as a line now and then."""
        if not self.console.is_terminal:
            yield _Lines(self, task)
            return
        bar = _Bar(printer=self, bars=self._progress(), task=task)
        try:
            yield bar
        finally:
            bar.remove()

    def finished(self, record: StepRecord) -> None:
        if record.status not in COLOURS:
            return
        failed = record.status == "failed"
        line = Text.assemble((f"{record.status:<9}", COLOURS[record.status]), f"{record.task:<44}")
        line.append(f" {record.seconds:5.1f} s" if record.status == "built" else " " * 8, "dim")
        line.append(f"  {printable(record.summary)}")
        if not failed and not record.is_first:
            line.append(f" ({printable(record.reason)})", "dim")
        line.rstrip()
        if failed:
            line.append("".join(f"\n    {part}" for part in self._reason(record)))
        self.console.print(line)

    def close(self) -> None:
        if self._bars:
            self._bars.stop()

    def _reason(self, record: StepRecord) -> list[str]:
        """Returns the lines that say why a step failed. Several chips often fail for one reason, which is told once."""
        cause = record.reason.partition("\nLog: ")[0]
        first = self._first_with.setdefault(cause, record.task)
        reason = record.reason if first == record.task else f"For the same reason as {first}."
        return printable(reason).splitlines()

    def _progress(self) -> "Progress":
        from rich import progress  # a build with nothing to do never draws a bar

        with self._mutex:
            if self._bars is None:
                self._bars = progress.Progress(
                    progress.SpinnerColumn(),
                    progress.TextColumn("{task.description}", markup=False),
                    progress.BarColumn(bar_width=20),
                    progress.TimeElapsedColumn(),
                    console=self.console,
                    transient=True,
                )
                self._bars.start()
            return self._bars


def _describe(task: str, doing: str, done: float, total: float | None) -> str:
    text = printable(f"{task}: {doing}")
    if total:
        text += f" {done:,.0f}/{total:,.0f}"
    return text


class _Lines:
    """A task's progress, for a log."""

    def __init__(self, printer: StepPrinter, task: str) -> None:
        self.say = printer.say
        self._task = task
        self._last = time.monotonic()

    def progress(self, doing: str, done: float = 0, total: float | None = None) -> None:
        if time.monotonic() - self._last > QUIET_SECONDS:
            self._last = time.monotonic()
            self.say(f"running  {_describe(self._task, doing, done, total)}")


class _Bar:
    """A task's progress, for a terminal."""

    def __init__(self, printer: StepPrinter, bars: "Progress", task: str) -> None:
        self.say = printer.say
        self._bars = bars
        self._task = task
        self._id = bars.add_task(task, total=None)

    def progress(self, doing: str, done: float = 0, total: float | None = None) -> None:
        self._bars.update(self._id, description=_describe(self._task, doing, done, total), completed=done, total=total)

    def remove(self) -> None:
        self._bars.remove_task(self._id)
