"""Limits which files a thread can read, with Linux's Landlock. That needs kernel 5.13, and no privilege."""

import ctypes
import os
import struct
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CREATE_RULESET = 444  # these system calls have the same numbers on every architecture
ADD_RULE = 445
RESTRICT_SELF = 446
RULE_PATH_BENEATH = 1
READ_FILE = 1 << 2
READ_DIR = 1 << 3
PR_SET_NO_NEW_PRIVS = 38


def is_available() -> bool:
    """Says whether this system offers Landlock. It is tried in a thread of its own, since it cannot be undone."""
    with ThreadPoolExecutor(max_workers=1) as thread:
        return thread.submit(restrict_reading, []).result()


def restrict_reading(readable: Iterable[Path]) -> bool:
    """Lets the calling thread, and all that it starts, read only these files and folders. This cannot be undone.

    Returns False, having changed nothing, where the system does not offer Landlock.
    """
    if sys.platform != "linux":
        return False
    libc = ctypes.CDLL(None)
    handled = struct.pack("=Q", READ_FILE | READ_DIR)
    ruleset = libc.syscall(CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0)
    if ruleset < 0:
        return False
    try:
        for path in readable:
            try:
                descriptor = os.open(path, os.O_PATH)
            except OSError:  # such as a system folder that this distribution lacks
                continue
            access = READ_FILE | READ_DIR if path.is_dir() else READ_FILE
            libc.syscall(ADD_RULE, ruleset, RULE_PATH_BENEATH, struct.pack("=Qi", access, descriptor), 0)
            os.close(descriptor)
        libc.prctl(PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        return bool(libc.syscall(RESTRICT_SELF, ruleset, 0) == 0)
    finally:
        os.close(ruleset)
