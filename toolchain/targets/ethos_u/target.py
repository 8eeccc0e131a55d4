"""The options and the nodes of the `ethos-u` target."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from toolchain.config.schema import TargetOptions
from toolchain.config.section import Count
from toolchain.config.values import AnyCase, OneOrMany, Text, one_of
from toolchain.engine.environments import Environment
from toolchain.engine.graph import Node, Result, Step, TaskId
from toolchain.errors import BuildError
from toolchain.records.files import TAIL
from toolchain.sources.locations import local_path
from toolchain.sources.requests import CompiledFormat
from toolchain.targets.base import Companion, Target, Variant, one_by_one
from toolchain.targets.c import C_SOURCES
from toolchain.targets.c.nodes import add_tail_check
from toolchain.targets.ethos_u.requests import Compile
from toolchain.targets.tflite.nodes import PlainFile, add_host_run, add_plain_file
from toolchain.targets.tflite.options import IoType
from toolchain.targets.tflite.requests import PLAIN, Ends
from toolchain.targets.ways_out import by_recovery
from toolchain.validate.model import ModelGraph

HERE = Path(__file__).parent
VELA = Environment(name="vela", purpose="Arm's Vela compiler", lock=HERE / "locks/vela.txt", megabytes=70, download=20)
MULTIPLIERS = {"u55": (32, 64, 128, 256), "u65": (256, 512), "u85": (128, 256, 512, 1024, 2048)}
CHIPS = [f"{family}-{count}" for family, counts in MULTIPLIERS.items() for count in counts]
NO_DEVICE = "an Ethos-U runs firmware, and no Python"


class System(NamedTuple):
    """A system and a memory mode, by their names in Arm's vela.ini."""

    config: str
    memory_mode: str


USUAL_SYSTEMS = {
    "u55": System("Ethos_U55_High_End_Embedded", "Shared_Sram"),
    "u65": System("Ethos_U65_High_End", "Dedicated_Sram"),
    "u85": System("Ethos_U85_SYS_DRAM_Mid", "Dedicated_Sram"),
}


class EthosOptions(TargetOptions):
    HARDWARE = frozenset({"chips"})
    chips: Annotated[tuple[Annotated[str, AnyCase, one_of("chip", CHIPS)], ...], OneOrMany] = Field(
        ("u55-128",),
        min_length=1,
        description=f"The chips to build for: any of {', '.join(f'`{chip}`' for chip in CHIPS)}.",
    )
    max_sram_kb: Count | None = Field(
        None,
        description="The SRAM that the model may use, in KB. Vela aims at this limit, and the gate fails a file that "
        "needs more.",
    )
    max_arena_kb: Count | None = Field(
        None,
        description="The largest tensor arena that passes the gate, in KB. With `Dedicated_Sram`, the arena lies in "
        "DRAM.",
    )
    max_flash_kb: Count | None = Field(None, description="The largest file that passes the gate, in KB.")
    optimise: Annotated[Literal["performance", "size"], AnyCase] = Field(
        "performance", description="Whether Vela aims at `performance`, or at `size`, which needs the least SRAM."
    )
    config: Text | None = Field(None, description="Your chip maker's `.ini` file for Vela. The default is Arm's.")
    system_config: Text | None = Field(
        None,
        description="The name of a system configuration in the `config` file. The default is a usual one for the chip.",
    )
    memory_mode: Text | None = Field(
        None,
        description="The name of a memory mode in the `config` file. The default is `Shared_Sram` for the U55. For "
        "other chips it is `Dedicated_Sram`, with 384 KB unless `config` says otherwise.",
    )
    io_type: IoType = None


def add_variants(subject: ModelGraph, options: EthosOptions) -> Iterator[Variant]:
    plain = add_plain_file("ethos-u", subject, options.io_type)
    outputs = add_host_run(subject, plain, reference_kernels=True)
    ways = tuple(by_recovery(subject.model, has_float=False))
    for chip in dict.fromkeys(options.chips):
        compiled = _add_compilation(subject, options, plain, chip)
        yield Variant(
            subject=subject,
            name=f"ethos-{chip}",
            model=plain.lowered,
            compiled=compiled,
            outputs=outputs,
            evidence="host",
            device_obstacle=NO_DEVICE,
            ways_out=ways,
            objections=add_tail_check(subject, chip=f"ethos-{chip}", model=plain.lowered, compiled=compiled),
        )


def _add_compilation(subject: ModelGraph, options: EthosOptions, plain: PlainFile, chip: str) -> Node:
    name = subject.name
    family = chip.partition("-")[0]
    usual = USUAL_SYSTEMS[family]

    @subject.graph.node(
        TaskId("compile", "ethos-u", name, chip),
        model=plain.lowered,
        tflite=plain.converted,
        after=(plain.checked,),
        folder=f"{name}/ethos-{chip}",
    )
    def compiled(model: Result, tflite: Result) -> Step:
        config = local_path(options.config, subject.root) if options.config else None
        if config and not config.is_file():
            raise BuildError(f"models.toml: the `config` of ethos-u, {options.config}, is not a file.", "Correct it.")
        return Compile(
            model=tflite[PLAIN],
            ends=tflite[Ends.FILE],
            tail=model.files.get(TAIL),
            name=name,
            chip=chip,
            config=config,
            system_config=options.system_config or usual.config,
            memory_mode=options.memory_mode or usual.memory_mode,
            optimise=options.optimise,
            max_sram_kb=options.max_sram_kb,
            max_arena_kb=options.max_arena_kb,
            max_flash_kb=options.max_flash_kb,
        ).step(VELA)

    return compiled


TARGET = Target(
    options=EthosOptions,
    add_variants=one_by_one(add_variants),
    runtime=HERE / "runtime.py",
    environments=(VELA,),
    takes_tflite=True,
    companion=Companion(
        writer=f"{__package__}.workers.firmware:firmware_files",
        sources=HERE / "c",
        shared_sources=C_SOURCES,
        about="`MODEL/c/`: The model, its self-test and a C library, for your firmware. Start at `example.cc`.",
    ),
    compiled_format=CompiledFormat(accelerator="an Ethos-U", start="....TFL3", content="ethos_u_command_stream"),
)
