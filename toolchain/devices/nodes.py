"""A project's devices, and validation on them."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from toolchain import board
from toolchain.config.devices import Device, names_variant, parse_address
from toolchain.config.project import FILE, Project
from toolchain.engine.graph import DIST, ProjectPath, Result, Step
from toolchain.errors import BuildError, suggest
from toolchain.graphs.environment import BASE
from toolchain.targets.base import Variant, installed_targets

AGENT = Path(__file__).with_name("agent")
SELECTION = "EDGEKILN_DEVICES"


@dataclass(frozen=True)
class Station:
    """A declared device, as steps use it."""

    name: str
    device: Device
    root: Path

    @property
    def runs_here(self) -> bool:
        """Whether its Python is on this machine."""
        return self.device.kind in ("local", "rpc")

    @property
    def unit(self) -> str | None:
        return self.device.address if self.device.kind == "rpc" else self.device.unit

    def step(
        self,
        worker: str,
        target: str,
        modules: Iterable[str],
        inputs: Mapping[str, Any],
        options: Mapping[str, Any] | None = None,
        *,
        alone: bool = False,
    ) -> Step:
        """The worker also gets `device`, and as `agent` the target's runtime with these `modules` of agent/."""
        chosen = installed_targets()[target]
        own = [AGENT / f"{name}.py" for name in ("serving", *modules)]
        agent = {path.name: path for path in (Path(board.__file__).with_name("tensors.py"), chosen.runtime, *own)}
        lends_python = self.runs_here and not self.device.python
        environment = chosen.environments[0] if lends_python and chosen.environments else BASE
        options = {**(options or {}), "device": self._access()}
        return Step(worker, environment, {**inputs, "agent": agent}, options, device=self.device.lock, alone=alone)

    def _access(self) -> dict[str, Any]:
        device = self.device
        access = device.model_dump(exclude={"address", "runs", "validates", "emulated"})
        access |= {"name": self.name, "kind": device.kind, "place": device.place, **parse_address(device.address)[1]}
        access["unit"] = self.unit
        paths = ["identity", "known_hosts"]
        if self.runs_here:
            paths += ["folder", "python"] if "/" in (device.python or "") else ["folder"]
        # Not resolved: a virtual environment's python is a link, and only works by that name.
        relative = (key for key in paths if access[key] and not access[key].startswith("~"))
        return access | {key: ProjectPath(self.root, access[key]) for key in relative}


def stations_of(project: Project) -> dict[str, Station]:
    """In the order of models.toml, without those that this machine is told to leave out."""
    wanted = os.environ.get(SELECTION, "").replace(",", " ").split() or list(project.devices)
    for name in wanted:
        if name not in project.devices and name.lower() != "none":
            raise BuildError(
                f"{SELECTION} names the unknown device {name!r}.", suggest(name, [*project.devices, "none"])
            )
    return {name: Station(name, device, project.root) for name, device in project.devices.items() if name in wanted}


def check_patterns(where: str, patterns: Iterable[str], built: Mapping[str, str]) -> None:
    """A slip must not pass for a variant without a device. `built` has the target of each variant's name."""
    idle = installed_targets().keys() - built.values()
    for pattern in patterns:
        if pattern.partition("-")[0] in idle:
            continue
        if not any(names_variant(pattern, target, variant) for variant, target in built.items()):
            known = dict.fromkeys([*built, *installed_targets()])
            raise BuildError(f"{FILE}: {where}: {pattern!r} matches nothing that is built. {suggest(pattern, known)}")


def on_device(target: str, variant: Variant, path: str, stations: Iterable[Station]) -> Variant:
    """The variant with its outputs from the first device that validates it, if any. `path` names its tasks."""
    able = (each for each in stations if each.device.validates and each.device.matches(target, variant.name))
    if (station := next(able, None)) is None:
        return variant
    subject = variant.subject

    @subject.graph.node(f"infer:{path}@{station.name}", variant.compiled, subject.validation.samples)
    def outputs(compiled: Result, samples: Result) -> Step:
        if variant.device_obstacle:
            raise BuildError(
                f"{FILE}: devices.{station.name} cannot run {variant.name}: {variant.device_obstacle}.",
                "Name only other variants in its `runs`.",
            )
        inputs = {
            "files": compiled.under(DIST),
            "artifact": compiled["artifact.json"],
            "samples": samples["samples.bin"],
        }
        return station.step("toolchain.devices.worker:infer", target, ["inference"], inputs)

    return replace(variant, outputs=outputs, evidence="emulator" if station.device.is_emulator else "device")
