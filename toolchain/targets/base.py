"""What a target is, and how the installed ones are found."""

import importlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from toolchain.config.schema import TargetOptions
from toolchain.engine.environments import Environment
from toolchain.engine.graph import Node
from toolchain.validate.nodes import Subject


@dataclass(frozen=True)
class Variant:
    subject: Subject
    name: str  # its folder under the model's, such as rknn-rk3588
    model: Node  # what it is made from: `subject.floats`, or a quantization of that
    compiled: Node  # named compile:<target>:<model>..., with files under dist/ and an artifact.json
    # With outputs.bin for the validation samples, or else unmeasured.
    # A run.json there may give another `evidence`, and a `note` that says how to get a measurement.
    outputs: Node
    evidence: str | None  # where those outputs come from: device, simulator, emulator or host
    rehearsal: Node | None = None  # with the artifact.json of a file that `outputs` runs without the compiler
    native: bool = False  # its file runs on this machine's CPU as it is, so it can be timed here
    device_obstacle: str | None = None  # why the target's `runtime` cannot run it on any board


# All the models that ask for a target, with their options for it. Some compilers take several at once.
AddVariants = Callable[[Mapping[Subject, Any]], Iterable[Variant]]


@dataclass(frozen=True)
class Target:
    options: type[TargetOptions]
    add_variants: AddVariants
    runtime: Path  # a module like those in board/, with a class Runtime that runs the compiled file
    environments: tuple[Environment, ...] = ()
    obstacle: Callable[[Any], str | None] = lambda _: None  # why, with these options, it cannot compile here
    describe: Callable[[Path], dict[str, Any] | None] = lambda _: None  # for a file that its compiler made
    batches: bool = False  # it can compile a model whose first dimension is more than 1
    takes_tflite: bool = False  # it needs no ONNX form of a full-integer TFLite source


def one_by_one(add: Callable[[Subject, Any], Iterable[Variant]]) -> AddVariants:
    return lambda orders: [variant for subject, options in orders.items() for variant in add(subject, options)]


@cache
def installed_targets() -> dict[str, Target]:
    """The folders beside this file, and other packages' `edgekiln.targets` entry points."""
    folders = sorted(path.parent.name for path in Path(__file__).parent.glob("*/target.py"))
    own = {name: importlib.import_module(f"{__package__}.{name}.target").TARGET for name in folders}
    return own | {point.name: point.load() for point in entry_points(group="edgekiln.targets")}
