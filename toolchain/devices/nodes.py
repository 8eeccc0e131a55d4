"""A project's devices, and validation on them."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from toolchain import board
from toolchain.config.devices import SERVERS, DeviceSettings, names_variant, parse_address
from toolchain.config.project import FILE, Project
from toolchain.devices.requests import Access, Infer, OnDevice
from toolchain.engine.environments import Environment
from toolchain.engine.graph import DIST, ProjectPath, Result, Step, TaskId
from toolchain.engine.keys.code import imports_of
from toolchain.errors import BuildError, suggest
from toolchain.records.artifact import Artifact
from toolchain.records.codec import Files
from toolchain.records.files import SAMPLES
from toolchain.records.frozen import Frozen
from toolchain.sources.environments import BASE
from toolchain.targets.base import Variant, installed_targets
from toolchain.validate.storing import can_digest, storing

BOARD = Path(board.__file__).parent
SELECTION = "EDGEKILN_DEVICES"


class Device(Frozen):
    """A declared device, as steps use it."""

    name: str
    settings: DeviceSettings
    root: Path

    @property
    def runs_here(self) -> bool:
        """Says whether the device's Python is on this machine."""
        return self.settings.kind in ("local", *SERVERS)

    @property
    def unit(self) -> str | None:
        return self.settings.address if self.settings.kind == "rpc" else self.settings.unit

    def job(self, target: str, modules: Iterable[str], files: Files) -> OnDevice:
        """Describes a job whose script holds the target's runtime, and these `modules` of board/agent/."""
        own = [BOARD / f"agent/{name}.py" for name in ("serving", *modules)]
        runtime = self.link_to(target) or installed_targets()[target].runtime
        common = [BOARD / "tensors.py", BOARD / "state.py"]
        agent = {path.name: path for path in (*common, *_parts_of(runtime), runtime, *own)}
        return OnDevice(device=self._access(), agent=agent, files=files)

    def link_to(self, target: str) -> Path | None:
        """Returns the target's runtime for this kind of address, if it has one."""
        links = installed_targets()[target].links
        kind = self.settings.kind
        if kind not in links and any(kind in each.links for each in installed_targets().values()):
            raise BuildError(f"{FILE}: devices.{self.name} cannot run {target} over {kind}://.", "Correct its `runs`.")
        return links.get(kind)

    def step(self, request: OnDevice, target: str, *, alone: bool = False) -> Step:
        return request.step(self.toolchain_for(target), device=self.settings.lock, alone=alone)

    def toolchain_for(self, target: str) -> Environment:
        """Returns the environment for this device's steps.

        The target lends its own to a device on this machine that names no Python.
        """
        if not self.runs_here or self.settings.python:
            return BASE
        environments = installed_targets()[target].environments
        return environments[0] if environments else BASE

    def _access(self) -> Access:
        device = self.settings
        access = device.model_dump(exclude={"address", "runs", "validates", "emulated"})
        kind, address_parts = parse_address(device.address)
        access |= {"name": self.name, "kind": kind, "place": device.place, "unit": self.unit}
        access |= address_parts
        paths = ["identity", "known_hosts"]
        if self.runs_here:
            paths.append("folder")
            if "/" in (device.python or ""):
                paths.append("python")
        for key in paths:
            if access[key] and not access[key].startswith("~"):
                # Not resolved: a virtual environment's python is a link, and only works by that name.
                access[key] = ProjectPath(self.root, access[key])
        return Access(**access)


def _parts_of(runtime: Path) -> list[Path]:
    """Returns the files of the modules of our targets that a runtime imports."""
    modules = dict.fromkeys(
        name.rpartition(".")[0] for name in imports_of(runtime) if name.startswith("toolchain.targets.")
    )
    return [BOARD.parents[1] / f"{module.replace('.', '/')}.py" for module in modules]


def devices_of(project: Project) -> dict[str, Device]:
    """Returns the devices in the order of models.toml, without those that this machine is told to leave out."""
    wanted = os.environ.get(SELECTION, "").replace(",", " ").split() or list(project.devices)
    for name in wanted:
        if name not in project.devices and name.lower() != "none":
            raise BuildError(
                f"{SELECTION} names the unknown device {name!r}.", suggest(name, [*project.devices, "none"])
            )
    return {
        name: Device(name=name, settings=device, root=project.root)
        for name, device in project.devices.items()
        if name in wanted
    }


def check_patterns(where: str, patterns: Iterable[str], built: Mapping[str, str]) -> None:
    """Refuses a pattern that matches no variant, so that a slip does not pass for a variant without a device.

    `built` has the target of each variant's name.
    """
    unused_targets = installed_targets().keys() - built.values()
    unused_prefixes = {target.partition("-")[0] for target in unused_targets}
    for pattern in patterns:
        if pattern.partition("-")[0] in unused_prefixes:  # its variants' names are not known
            continue
        if not any(names_variant(pattern, target, variant) for variant, target in built.items()):
            known = dict.fromkeys([*built, *installed_targets()])
            raise BuildError(f"{FILE}: {where}: {pattern!r} matches nothing that is built. {suggest(pattern, known)}")


def on_device(target: str, variant: Variant, devices: Iterable[Device]) -> Variant:
    """Returns the variant with its outputs from the first device that validates it, if any."""
    able = (each for each in devices if each.settings.validates and each.settings.matches(target, variant.name))
    device = next(able, None)
    if device is None:
        return variant
    subject = variant.subject
    *start, last = variant.compiled.task.path
    task = TaskId("infer", *start, f"{last}@{device.name}")
    samples = subject.validation.samples
    digested = subject.contract if can_digest(device.toolchain_for(target)) else None

    @subject.graph.node(task, model=variant.model, compiled=variant.compiled, samples=samples, digested=digested)
    def outputs(model: Result, compiled: Result, samples: Result, digested: Result | None) -> Step:
        if variant.device_obstacle and not device.link_to(target):
            raise BuildError(
                f"{FILE}: devices.{device.name} cannot run {variant.name}: {variant.device_obstacle}.",
                "Name only other variants in its `runs`.",
            )
        job = device.job(target, ["inference"], compiled.under(DIST))
        how = storing(subject.scoring.reading, digested, model, compiled)
        request = Infer(
            device=job.device,
            agent=job.agent,
            files=job.files,
            artifact=compiled[Artifact.FILE],
            samples=samples[SAMPLES],
            reading=how.reading,
            read_with=how.read_with,
        )
        return device.step(request, target)

    return replace(variant, outputs=outputs, evidence="emulator" if device.settings.is_emulator else "device")
