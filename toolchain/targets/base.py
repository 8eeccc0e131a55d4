"""What a target is, and how the installed ones are found."""

import importlib
from collections.abc import Callable, Iterable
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
    name: str  # its folder under the model's, such as rknn-rk3588
    model: Node  # what it is made from: `subject.floats`, or a quantization of that
    compiled: Node  # named compile:<target>:<model>..., with files under dist/ and an artifact.json
    outputs: Node  # with outputs.bin, for the validation samples
    evidence: str  # where those outputs come from: device, simulator, emulator or host


@dataclass(frozen=True)
class Target:
    options: type[TargetOptions]
    add_variants: Callable[[Subject, Any], Iterable[Variant]]
    environments: tuple[Environment, ...] = ()
    obstacle: Callable[[], str | None] = lambda: None  # why its toolchain cannot run on this machine
    describe: Callable[[Path], dict[str, Any] | None] = lambda _: None  # for a file that its compiler made


@cache
def installed_targets() -> dict[str, Target]:
    """The folders beside this file, and other packages' `edgekiln.targets` entry points."""
    folders = sorted(path.parent.name for path in Path(__file__).parent.glob("*/target.py"))
    own = {name: importlib.import_module(f"{__package__}.{name}.target").TARGET for name in folders}
    return own | {point.name: point.load() for point in entry_points(group="edgekiln.targets")}
