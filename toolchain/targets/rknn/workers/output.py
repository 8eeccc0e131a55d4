"""Reads what the toolkit prints: why it failed, which of its rewrite rules it blames, and its layer table."""

import re
from collections.abc import Callable
from typing import TypeVar

from toolchain.targets.rknn.workers.layers import TITLE
from toolchain.targets.workers.isolation import AttemptError, isolated

T = TypeVar("T")

RULE = re.compile(r"disable_rules=\['(\w+)'\]")
COMPLAINT = re.compile(r"^(?:E (?:RKNN: \[[\d:.]+\]|\w+:)|Fatal:) (?!\[|Unkown op target|Traceback)(.+)", re.MULTILINE)
PROGRESS_BAR = re.compile(r"^I \w+ *\d* *: +\d+%\|.*\n|^\n", re.MULTILINE)
CLOCK = re.compile(r"(?<=RKNN: \[)[\d:.]+(?=\])")
END_OF_PASS = "<<<<<<<<"


def attempt(work: Callable[[], T]) -> T:
    """Runs one use of the toolkit in a process of its own."""
    return isolated(work, complaint=COMPLAINT, noise=PROGRESS_BAR)


def blamed_rule(failure: AttemptError) -> str | None:
    """Finds the rewrite rule that the toolkit advised to disable."""
    rules = RULE.findall(failure.printed)
    return rules[-1] if rules else None


def table_as_printed(log: str) -> str:
    """Cuts the layer table and the memory totals out of the native compiler's log, and zeroes the time of day."""
    lines = log.splitlines()
    start = max(at for at, line in enumerate(lines) if TITLE in line)
    end = next((at for at in range(start, len(lines)) if END_OF_PASS in lines[at]), len(lines))
    totals = [line for line in lines[end:] if "Memory Size:" in line]
    return CLOCK.sub("00:00:00.000", "\n".join([*lines[start : end + 1], *totals])) + "\n"
