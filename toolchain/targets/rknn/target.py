from pathlib import Path

from toolchain.sources.requests import CompiledFormat
from toolchain.targets.base import Companion, Target, one_by_one
from toolchain.targets.c import C_SOURCES
from toolchain.targets.rknn.header import describe
from toolchain.targets.rknn.nodes import add_variants
from toolchain.targets.rknn.options import RknnOptions, obstacle
from toolchain.targets.rknn.rates.boards import fit_to_board
from toolchain.targets.rknn.toolkits import TOOLKITS

RUNTIME = Path(__file__).with_name("runtime.py")
TARGET = Target(
    options=RknnOptions,
    add_variants=one_by_one(add_variants),
    runtime=RUNTIME,
    environments=tuple(TOOLKITS.values()),
    obstacle=obstacle,
    describe=describe,
    batches=True,
    links={"rknn": RUNTIME.with_name("link.py")},
    companion=Companion(
        writer=f"{__package__}.workers.header_file:c_program",
        sources=RUNTIME.with_name("c"),
        shared_sources=C_SOURCES,
        about="`MODEL/c/`: A C library for your application, and an example. Start at `edgekiln/edgekiln.h`.",
    ),
    compiled_format=CompiledFormat("an NPU", "RKNN"),
    fit_rates=fit_to_board,
)
