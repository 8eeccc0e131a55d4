"""The machines that TVM compiles for, by name."""

import platform
from collections.abc import Mapping, Set
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from toolchain.records.codec import Json, Record

HOST = "host"

# Each level's new flags, as /proc/cpuinfo names them.
X86_LEVELS = {
    "x86-64-v2": ("cx16", "lahf_lm", "pni", "popcnt", "sse4_1", "sse4_2", "ssse3"),
    "x86-64-v3": ("abm", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe", "xsave"),
    "x86-64-v4": ("avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"),
}


class Board(Record):
    """A machine that TVM compiles for."""

    name: str
    target: Mapping[str, Any]  # as tvm.target.Target takes it
    cpu_flags: tuple[str, ...] = ()  # without which its code would crash

    @property
    def cpu(self) -> Mapping[str, Any]:
        """The CPU's part of the target. A GPU's target has it under "host"."""
        return self.target.get("host", self.target)  # type: ignore[no-any-return]

    @property
    def has_gpu(self) -> bool:
        return "host" in self.target

    @property
    def machine(self) -> str:
        """The CPU's architecture, such as aarch64."""
        return str(self.cpu["mtriple"]).partition("-")[0]


def _cpu(machine: str, model: str) -> Json:
    return {"kind": "llvm", "mtriple": f"{machine}-linux-gnu", "mcpu": model}


def _mali(cpu: str) -> Json:
    return {"kind": "opencl", "device": "mali", "host": _cpu("aarch64", cpu)}


BOARDS = {
    board.name: board
    for board in (
        Board(name="rk3399", target=_cpu("aarch64", "cortex-a72")),
        Board(name="rk3588", target=_cpu("aarch64", "cortex-a76"), cpu_flags=("asimdhp",)),
        Board(name="rpi4", target=_cpu("aarch64", "cortex-a72")),
        Board(name="rpi5", target=_cpu("aarch64", "cortex-a76"), cpu_flags=("asimdhp",)),
        Board(name="rk3399-mali", target=_mali("cortex-a72")),
        Board(name="rk3588-mali", target=_mali("cortex-a76"), cpu_flags=("asimdhp",)),
    )
}


@cache
def this_machine() -> Board:
    """Describes this machine as a board.

    It is spelt out here, and not detected by the compiler, so that a step's key names the instructions in its file.
    """
    flags = ""
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        flags = next((line.partition(":")[2] for line in lines if line.startswith("flags")), "")
    return board_for(platform.machine(), set(flags.split()))


def board_for(machine: str, flags: Set[str]) -> Board:
    """Describes a CPU with these flags as a board, at the highest x86 level that they allow."""
    model = "x86-64" if machine == "x86_64" else "generic"
    needed = list[str]()
    for level, added in X86_LEVELS.items():
        if not flags >= set(added):
            break
        model = level
        needed += added
    return Board(name=HOST, target=_cpu(machine, model), cpu_flags=tuple(needed))
