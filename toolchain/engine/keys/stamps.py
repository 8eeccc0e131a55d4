"""What a file's size and times can vouch for."""

import fcntl
import os
import signal
import stat
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

SECOND = 1_000_000_000
FINE_TICK = SECOND // 50  # the kernel stamps files from a clock that moves every few milliseconds
COARSE_TICK = 2 * SECOND  # FAT and some network file systems


def signature(path: Path) -> str:
    """Returns a text that changes with every write after `settle`. It holds ctime, which cannot be set back."""
    return signature_in(path.stat())


def signature_in(status: os.stat_result) -> str:
    return f"{status.st_dev}:{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def shows_every_write(status: os.stat_result) -> bool:
    """Says whether every write to a file changes its signature.

    That is not so for a writable file on a file system in memory, where a write through a memory map leaves no stamp.
    """
    is_writable = status.st_mode & stat.S_IWUSR
    return not (is_writable and status.st_dev in _devices_in_memory())


def settle(path: Path, status: os.stat_result) -> None:
    """Makes sure that the next write to the file changes its signature."""
    has_fine_stamps = status.st_ctime_ns % (SECOND // 100) != 0
    tick = FINE_TICK if has_fine_stamps else COARSE_TICK
    age = time.time_ns() - status.st_ctime_ns
    if -tick < age < tick:
        time.sleep((tick - age) / SECOND)
    # Through a memory map, only the first write to a page is stamped, until that page has gone to the disk.
    with path.open("rb") as file, suppress(OSError):
        if _may_have_a_writer(file.fileno()):
            os.fsync(file.fileno())


def _may_have_a_writer(descriptor: int) -> bool:
    """Says whether some process may have the file open for writing.

    Linux grants a read lease only if none has. Asking for one costs far less than fsync.
    """
    if sys.platform != "linux":
        return True
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # if a writer comes just now: SIGIO would end us
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError:
        return True
    return False


@cache
def _devices_in_memory() -> frozenset[int]:
    devices = set()
    with suppress(OSError):
        for mount in Path("/proc/self/mountinfo").read_bytes().splitlines():
            if mount.partition(b" - ")[2].startswith((b"tmpfs ", b"ramfs ")):
                major, minor = mount.split()[2].split(b":")
                devices.add(os.makedev(int(major), int(minor)))
    return frozenset(devices)
