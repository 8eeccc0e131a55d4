"""Runs the toolkit's native compiler so that equal inputs give equal bytes.

The compiler copies uninitialised memory into its file: stale heap contents, and pointers left on its stack. So it gets
a process of its own, in which the library, the heap and the stack lie at fixed addresses and new memory is zero.
This file is also that process's script, and uses only the standard library.
"""

import ctypes
import json
import mmap
import os
import subprocess
import sys
import threading
from itertools import pairwise
from pathlib import Path
from typing import Any

FUNCTION = "RKNNCompiler_build"
VERBOSE = 3  # prints the layer table. The toolkit's own switch for that also writes the model to disk four times
# glibc fills new memory with the complement of `perturb`, but not what it hands out from a thread's cache.
MALLOC = "glibc.malloc.perturb=255:glibc.malloc.tcache_count=0"
FENCE = 0x6800_0000_0000
PROT_NONE = 0
MAP_FIXED_NOREPLACE = 0x100000
STACK_BYTES = 256 * 2**20


def compile_apart(library: str, log: Path, *arguments: Any) -> int:
    """Stands in for the library's function. That takes C strings, and one integer: how much to print."""
    values = [_relative(os.fsdecode(each.value)) if isinstance(each.value, bytes) else VERBOSE for each in arguments]
    with log.open("wb") as file:
        ended = subprocess.run(
            [sys.executable, "-I", "-S", __file__],
            input=json.dumps({"library": library, "arguments": values}).encode(),
            stdout=file,
            env=os.environ | {"GLIBC_TUNABLES": MALLOC},
        )
    print(log.read_text(errors="replace"))
    if ended.returncode < 0:
        os.kill(os.getpid(), -ended.returncode)  # as if it had crashed, or been killed, in this process
    return -ended.returncode


def compile_nothing(*arguments: Any) -> int:
    """Stands in for the library's function, and only makes an empty file.

    The simulator runs the graph that the native compiler is given, and never reads what that makes.
    """
    for each in arguments:
        if isinstance(each.value, bytes) and each.value.endswith(b".rknn"):
            Path(os.fsdecode(each.value)).touch()
    return 0


def _relative(argument: str) -> str:
    """Makes a path relative, since its length would move all that is allocated after it."""
    return os.path.relpath(argument) if argument.startswith("/") else argument


def _fence_off() -> None:
    """Reserves every gap above FENCE. Linux maps from the top down, so whatever comes next starts there."""
    reserve = ctypes.CDLL(None).mmap
    reserve.argtypes = [ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
    lines = Path("/proc/self/maps").read_bytes().partition(b"[stack]")[0].splitlines()[:-1]
    taken = [[int(address, 16) for address in line.split()[0].split(b"-")] for line in lines]
    for (_, end), (start, _) in pairwise(taken):
        if (low := max(end, FENCE)) < start:
            reserve(low, start - low, PROT_NONE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0)


def main() -> None:
    request = json.load(sys.stdin)
    arguments = [os.fsencode(each) if isinstance(each, str) else each for each in request["arguments"]]
    library = f"/proc/self/fd/{os.open(request['library'], os.O_RDONLY)}"
    answers: list[int] = []

    def call() -> None:
        started.wait()
        answers.append(ctypes.CDLL(library)[FUNCTION](*arguments))

    started = threading.Event()
    threading.stack_size(STACK_BYTES)
    thread = threading.Thread(target=call)  # a new thread has a new stack, and a new heap
    _fence_off()
    thread.start()
    started.set()
    thread.join()
    sys.exit(answers != [0])


if __name__ == "__main__":
    main()
