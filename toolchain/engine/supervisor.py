"""Runs one command, and kills all its descendants when it ends or when stdin closes.

A script of its own, using only the standard library: `supervisor.py online|offline COMMAND...`.
Isolation is Linux's, and is taken where the system grants it.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000
PR_SET_CHILD_SUBREAPER = 36
ADDR_NO_RANDOMIZE = 0x0040000

LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None


def cut_network() -> bool:
    """Moves this process into a namespace that has no network, and says whether the system allowed that."""
    if LIBC is None:
        return False
    if LIBC.unshare(CLONE_NEWNET) == 0:
        return True
    user = os.getuid()
    group = os.getgid()
    if LIBC.unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0:
        return False
    with suppress(OSError):
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    return True


def adopt_orphans() -> None:
    if LIBC is not None:
        LIBC.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def children() -> list[int]:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return []
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            after_name = status.read_bytes().rpartition(b")")[2].split()  # the state, the parent's id, and more
            if int(after_name[1]) == os.getpid():
                found.append(int(status.parent.name))
    return found


def kill_descendants() -> None:
    # As a subreaper we inherit each orphan, even one that left the process group.
    while orphans := children():
        for orphan in orphans:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(orphan, signal.SIGKILL)
                os.waitpid(orphan, 0)


def main(mode: str, *command: str) -> int:
    if mode == "probe":
        return 0 if cut_network() else 1
    if mode == "offline" and not cut_network():
        print("This system does not let edgekiln cut the step off from the network.", flush=True)
    adopt_orphans()
    if LIBC is not None:
        LIBC.personality(ADDR_NO_RANDOMIZE)  # some compilers write memory addresses into their output
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, close_fds=False)

    def watch_lifeline() -> None:
        os.read(0, 1)
        process.kill()

    threading.Thread(target=watch_lifeline, daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: process.kill())
    status = process.wait()
    kill_descendants()
    return 128 - status if status < 0 else status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
