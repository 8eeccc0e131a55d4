from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from toolchain import board
from toolchain.config.values import AnyCase, Names
from toolchain.engine.graph import DIST, Node, Result, Step, TaskId
from toolchain.engine.tools import Tool
from toolchain.errors import BuildError
from toolchain.records.artifact import Artifact
from toolchain.records.files import SAMPLES
from toolchain.records.source import Signature
from toolchain.sources.environments import BASE
from toolchain.targets.base import Target, Variant
from toolchain.targets.groups import CompilerOptions, add_compilation, grouped
from toolchain.targets.memryx.dfp import describe
from toolchain.targets.memryx.requests import Compile, ModelSettings, Simulate
from toolchain.targets.ways_out import WayOut
from toolchain.validate.model import ModelGraph
from toolchain.validate.storing import storing

RUNTIME = Path(__file__).with_name("runtime.py")
HOW_TO_GET = (
    "It comes with MemryX's SDK, from https://developer.memryx.com. Install that in a virtual environment of its own, "
    "then put its mx_nc on PATH, or name it as `compiler` under [targets.memryx]."
)
PER_MODEL = {"cut_inputs", "cut_outputs", "layer_bits"}


class MemryxOptions(CompilerOptions):
    UNRECORDED = CompilerOptions.UNRECORDED | {"allow_network"}

    chips: Annotated[int, Field(ge=0, le=16)] = Field(
        4, description="The number of chips on the module. 0 picks the smallest module that the model fits."
    )
    effort: Annotated[Literal["lazy", "normal", "hard"], AnyCase] = Field(
        "normal", description="How long the compiler looks for a fast mapping."
    )
    autocrop: bool | None = Field(
        None,
        description="If true, layers that the chip cannot run move to the board's CPU. By default, this is tried only "
        "if the whole model fails to compile.",
    )
    cut_inputs: Names = Field((), description="The layers at which the chip's part of the model starts.")
    cut_outputs: Names = Field((), description="The layers at which the chip's part of the model ends.")
    weight_bits: Annotated[Literal[4, 8, 16, "auto"], AnyCase] = Field(
        8, description="The bits of each weight. With `auto`, the compiler chooses which layers get 16."
    )
    layer_bits: dict[str, Literal[4, 8, 16]] = Field(
        default_factory=dict, description="A table of `weight_bits` for single layers, by name."
    )
    extensions: Names = Field((), description="The compiler's built-in extensions to turn on, such as `Yolov10`.")
    arguments: Names = Field((), description='Further arguments for `mx_nc`, such as `["-j", "4"]`.')
    simulate: bool = Field(
        True, description="If true, the file is validated in the SDK's slow simulator when no device is declared."
    )
    allow_network: bool = Field(
        False,
        description="`mx_nc` tries to upload data to MemryX, so it is run without a network. If true, it is also run "
        "where the network cannot be cut off.",
    )

    @property
    def calibrates(self) -> bool:
        return False

    @property
    def tool(self) -> Tool:
        return Tool(program="mx_nc", cure=HOW_TO_GET, setting=self.compiler, phones_home=not self.allow_network)


def add_variants(orders: Mapping[ModelGraph, MemryxOptions]) -> Iterator[Variant]:
    for group in grouped("memryx", orders, own=PER_MODEL):
        floats = {subject: _add_floats(subject, orders[subject]) for subject in group}
        plan = partial(_compilation, [orders[subject] for subject in group])
        for subject, compiled in add_compilation("memryx", floats, plan).items():
            outputs = _add_simulation(subject, orders[subject], compiled)
            can_widen = not orders[subject].groups and orders[subject].weight_bits != 16
            ways = (WayOut("16-bit weights", {"weight_bits": 16}),) if can_widen else ()
            yield Variant(
                subject=subject,
                name="memryx",
                model=floats[subject],
                compiled=compiled,
                outputs=outputs,
                evidence="simulator",
                ways_out=ways,
            )


def _add_floats(subject: ModelGraph, options: MemryxOptions) -> Node:
    if options.weight_bits == "auto" and options.layer_bits:
        raise BuildError(f'models.toml: {subject.name} has both weight_bits = "auto" and `layer_bits`.', "Choose one.")

    @subject.graph.node(TaskId("floats", "memryx", subject.name), imported=subject.imported, floats=subject.floats)
    def checked(imported: Result, floats: Result) -> Result:
        if Signature.load(imported.files).quantized:
            raise BuildError(
                f"models.toml: {subject.name} is already quantized, and MemryX's compiler takes float models.",
                "Name the float model as `source`, or remove memryx from its `targets`.",
            )
        return floats

    return checked


def _compilation(group: list[MemryxOptions]) -> Step:
    own = [ModelSettings(**each.model_dump(include=PER_MODEL)) for each in group]
    shared = group[0].model_dump(exclude={"optional", "compiler", "groups", "allow_network", *PER_MODEL})
    return Compile(own=own, **shared).step(BASE, tool=group[0].tool)


def _add_simulation(subject: ModelGraph, options: MemryxOptions, compiled: Node) -> Node:
    @subject.graph.node(
        compiled.task.at("infer"),
        floats=subject.floats,
        built=compiled,
        samples=subject.validation.samples,
        digested=subject.contract,
    )
    def outputs(floats: Result, built: Result, samples: Result, digested: Result | None) -> Step:
        how = storing(subject.scoring.reading, digested, floats, built)
        return Simulate(
            reading=how.reading,
            read_with=how.read_with,
            files=built.under(DIST),
            artifact=built[Artifact.FILE],
            samples=samples[SAMPLES],
            code={path.name: path for path in SIMULATOR_CODE},
            wanted=options.simulate,
        ).step(BASE, tool=options.tool)

    return outputs


BOARD = Path(board.__file__).parent
SIMULATOR_CODE = (BOARD / "tensors.py", BOARD / "state.py", RUNTIME, RUNTIME.with_name("simulator.py"))
TARGET = Target(
    options=MemryxOptions,
    add_variants=add_variants,
    runtime=RUNTIME,
    obstacle=lambda options: options.tool.obstacle,
    describe=describe,
)
