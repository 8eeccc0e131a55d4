from pathlib import Path

from toolchain.engine.step import Request
from toolchain.records.codec import Record


class Memory(Record, kw_only=True):
    """What a compiled file needs of each kind of memory."""

    sram_bytes: int
    dram_bytes: int
    flash_bytes: int  # the whole file
    arena_bytes: int  # of TensorFlow Lite Micro's tensor arena, without the interpreter's own bookkeeping
    fast_bytes: int  # of SRAM beside the arena, for `ethosu_init`. 0 unless the memory mode has such a cache


class Compile(Request, worker=".workers.compiler:compile_model"):
    model: Path
    ends: Path
    tail: Path | None
    name: str
    chip: str
    config: Path | None  # the user's, in place of Arm's
    system_config: str
    memory_mode: str
    optimise: str
    max_sram_kb: int | None
    max_arena_kb: int | None
    max_flash_kb: int | None
