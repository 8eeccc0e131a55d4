"""What a target is, and how the installed ones are found."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field
from functools import cache
from pathlib import Path
from typing import Any

from toolchain.config.schema import TargetOptions
from toolchain.discovery import discover
from toolchain.engine.environments import Environment
from toolchain.engine.files import files_in
from toolchain.engine.graph import Node
from toolchain.engine.scheduling.machines import version_elsewhere
from toolchain.engine.tools import Tool
from toolchain.records.bench import Timed
from toolchain.records.codec import Json, Record
from toolchain.records.frozen import Frozen
from toolchain.sources.requests import CompiledFormat
from toolchain.targets.ways_out import WayOut
from toolchain.validate.model import ModelGraph

HERE = Path(__file__).parent
FLOAT = "float"  # the name of a baseline


class Variant(Frozen):
    """One compiled form of a model, as the nodes that make and run it."""

    subject: ModelGraph
    name: str  # its folder under the model's, such as rknn-rk3588
    model: Node  # what it is made from: `subject.floats`, or a quantization of that
    compiled: Node  # named compile:<target>:<model>..., with files under dist/ and an artifact.json
    # It gives outputs.bin for the validation samples. Without that file, the variant is unmeasured.
    # A run.json there may give another `evidence`, and a `note` that says how to get a measurement.
    outputs: Node
    evidence: str | None  # where those outputs come from: device, simulator, emulator or host
    uncompiled: Node | None = None  # with the artifact.json of a file that `outputs` runs without the compiler
    native: bool = False  # its file runs on this machine's CPU as it is, so it can be timed here
    device_obstacle: str | None = None  # why the target's `runtime` cannot run it on any board
    ways_out: tuple[WayOut, ...] = ()  # of a failed gate, the cheapest first. Any front's points come before them
    objections: Node | None = None  # may give an objections.json, which fails the gate whatever the outputs are
    made_from: Node | None = None  # the ONNX model that computes what it does, unless that is the one of `quantized`
    float16_obstacle: Node | None = None  # warns if float16 was wanted and failed, so that it is no way out
    pinned: bool = False  # `quantize.point` has named its precision


# It is given all the models that ask for a target, each with its options, since some compilers take several at once.
AddVariants = Callable[[Mapping[ModelGraph, Any]], Iterable[Variant]]


class Companion(Frozen):
    """Further files for each model of a bundle, such as a program in another language."""

    writer: str  # a module:function of a Packed model, which gives the files' contents by name
    sources: Path  # a folder of files that it may read
    about: str  # for the bundle's README
    shared_sources: Path | None = None  # another such folder, which other targets use too

    def files(self) -> dict[str, Path]:
        shared = files_in(self.shared_sources) if self.shared_sources else {}
        return shared | files_in(self.sources)


class Target(Frozen):
    """A runtime or a family of chips, and how to build for it."""

    options: type[TargetOptions]
    add_variants: AddVariants
    runtime: Path  # a module like those in board/, with a class Runtime that runs the compiled file
    environments: tuple[Environment, ...] = ()
    obstacle: Callable[[Any], str | None] = lambda _: None  # why, with these options, it cannot compile here
    describe: Callable[[Path], Json | None] = lambda _: None  # for a file that its compiler made
    batches: bool = False  # it can compile a model whose first dimension is more than 1
    takes_tflite: bool = False  # it needs no ONNX form of a full-integer TFLite source
    compiled_format: CompiledFormat | None = None  # so that its files are refused as sources
    commands: str | None = None  # a module:function that adds subcommands to `edgekiln`
    baseline: Callable[[ModelGraph], Variant] | None = None  # adds the float model, beside which timings are set
    links: Mapping[str, Path] = field(default_factory=dict)  # by kind of address, a `runtime` that reaches a board
    companion: Companion | None = None
    # Fits the rates of its estimates to one variant's timings on one device. `doit bench` writes what it gives.
    fit_rates: Callable[[Sequence[Timed]], Record | None] | None = None

    def why_unavailable(self, options: TargetOptions) -> str | None:
        """Returns why the target cannot compile, or None if it can, here or on the cluster."""
        tool = getattr(options, "tool", None)
        return None if isinstance(tool, Tool) and version_elsewhere(tool) else self.obstacle(options)


def one_by_one(add: Callable[[ModelGraph, Any], Iterable[Variant]]) -> AddVariants:
    """Returns an `add_variants` for a target that compiles each model by itself."""
    return lambda orders: [variant for subject, options in orders.items() for variant in add(subject, options)]


@cache
def installed_targets() -> dict[str, Target]:
    """Returns the built-in targets and those of plugins, by name.

    A built-in target's folder has an underscore where its name has a hyphen.
    """
    found = discover(__package__, "target", "edgekiln.targets")
    return {name.replace("_", "-") if (HERE / name).is_dir() else name: target for name, target in found.items()}


def compiled_formats() -> tuple[CompiledFormat, ...]:
    """Returns how to recognise the files that the targets' compilers write."""
    return tuple(filter(None, (each.compiled_format for each in installed_targets().values())))
