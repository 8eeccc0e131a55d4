"""The cores and the memory that this machine has for steps."""

import math
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
PERIOD = "cpu/cpu.cfs_period_us"


def cores() -> int:
    """Returns the number of cores that we may use, which in a container is less than the machine has."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    version_2 = _limits("cpu.max")
    version_1 = [quota + period for quota in _limits("cpu/cpu.cfs_quota_us") for period in _limits(PERIOD)]
    for limit in version_2 + version_1:
        if len(limit) == 2:
            quota, period = limit
            count = min(count, math.ceil(quota / period))
    return count


def memory() -> int:
    """Returns the bytes of memory that are free now, within any container's limit."""
    free = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(OSError, IndexError):
        free = 1024 * int(re.findall(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())[0])
    limits = _limits("memory.max") + _limits("memory/memory.limit_in_bytes")
    return min([free] + [numbers[0] for numbers in limits if numbers])


def _limits(name: str) -> list[list[int]]:
    """Returns the numbers in a cgroup's control file, for our group and for each above it."""
    folders = {CGROUPS}
    with suppress(OSError):
        for group in re.findall(r"^0::/(.*)", Path("/proc/self/cgroup").read_text(), re.MULTILINE):
            folders |= {CGROUPS / each for each in (Path(group), *Path(group).parents)}
    found = []
    for folder in folders:
        with suppress(OSError):
            found.append([int(word) for word in (folder / name).read_text().split() if word.isdigit()])
    return found


@dataclass(eq=False)
class Claim:
    """The bytes of memory that a step asks for, and whether another step ever ran beside it."""

    memory: float
    had_company: bool = False


class Capacity:
    """Admits steps in the order of their coming, while a core and enough memory are free. One always runs."""

    def __init__(self, cores: int, memory: int) -> None:
        self._cores = cores
        self._memory = memory
        self._waiting: list[Claim] = []
        self._running: list[Claim] = []
        self._changed = threading.Condition()

    @property
    def share(self) -> int:
        """The number of cores that each running step may use at this moment."""
        return max(1, self._cores // max(1, len(self._running)))

    @contextmanager
    def admitted(self, claim: Claim, on_wait: Callable[[], object]) -> Iterator[None]:
        """Waits for the claim's turn, and holds its core and its memory while the block runs."""
        try:
            with self._changed:
                self._waiting.append(claim)
                while not self._changed.wait_for(lambda: self._fits(claim), 0.2):
                    on_wait()
                self._waiting.remove(claim)
                self._running.append(claim)
                if len(self._running) > 1:
                    for each in self._running:
                        each.had_company = True
                self._changed.notify_all()
            yield
        finally:
            with self._changed:
                if claim in self._running:
                    self._running.remove(claim)
                else:
                    self._waiting.remove(claim)
                self._changed.notify_all()

    def _fits(self, claim: Claim) -> bool:
        if claim is not self._waiting[0]:
            return False
        if not self._running:
            return True
        wanted = claim.memory + sum(each.memory for each in self._running)
        return len(self._running) < self._cores and wanted <= self._memory
