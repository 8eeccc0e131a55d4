"""All that `doit bench` times, and the names by which parts of it are asked for."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from toolchain.bench.cases import Case, add_timing
from toolchain.bench.concurrency import SEPARATE, check_devices, is_co_compiled, sharing_cases
from toolchain.bench.setups import Setup, Setups
from toolchain.config.bench import Bench, Sharing
from toolchain.config.devices import SERVERS, DeviceSettings, names_variant
from toolchain.config.project import FILE, Project
from toolchain.config.schema import TargetOptions
from toolchain.devices.nodes import Device, check_patterns
from toolchain.engine.graph import Graph, Node, Step, TaskId
from toolchain.errors import BuildError, suggest
from toolchain.targets.base import Variant, installed_targets
from toolchain.validate.model import ModelGraph

NO_DEVICE = "No device runs it, and no simulator or emulator is timed.\nDeclare one as [devices.NAME]."


class Benchmarks:
    """The nodes of all the timings that a project asks for."""

    def __init__(
        self,
        graph: Graph,
        project: Project,
        devices: Mapping[str, Device],
        subjects: Mapping[str, ModelGraph],
        variants: Iterable[tuple[str, Variant, TargetOptions]],
    ) -> None:
        """Adds the timings to the graph.

        `subjects` are as imported, while a variant's own may have been cut to suit its consumer.
        """
        self.project = project
        self.run = secrets.token_hex(4)
        self.cases: dict[Node, Case] = {}
        self.untimed: dict[Node, tuple[Setup, str]] = {}  # with the reason. Such a node only refuses
        self._graph = graph
        self._settings = project.bench
        self._devices = devices
        self._setups = Setups(graph, devices.values())
        self._companions: dict[Node, list[Node]] = {}  # shown beside a timing: its accuracy, and the float model
        name = next(each for each in ("host", "this-host", "this-machine", self.run) if each not in project.devices)
        self._host = Device(name=name, settings=DeviceSettings(address="local", runs=("*",)), root=project.root)

        own = [self._setups.own(*each) for each in variants]
        setups = list(own)
        for target in self._settings.sweep:
            for changes in self._settings.combinations(target):
                setups += self._setups.changed(target, own, changes)
        setups = list({(each.path, each.label): each for each in setups}.values())
        self.variants = {each.variant.name: each.target for each in setups}
        self._check_names()

        wanted = [setup for setup in setups if self._is_wanted(setup)]
        if not wanted:
            raise BuildError(f"{FILE}: bench: none of its `models` has any of its `variants`.", "Widen one of them.")
        for setup in wanted:
            self._add_setup(setup, self._setups.in_float(subjects[setup.model]))
        self._add_sharing(own, setups)

    def groups(self) -> dict[TaskId, list[Node]]:
        """Returns the nodes under each prefix of a timing's name. One under which nothing can be timed says why."""
        groups: defaultdict[TaskId, list[Node]] = defaultdict(list)
        for node in self.cases:
            for start in node.id.groups:
                groups[start] += [*self._companions[node], node]
        timed = set(groups)
        for node in self.untimed:
            for start in set(node.id.groups) - timed:
                groups[start].append(node)
        return groups

    def _is_wanted(self, setup: Setup) -> bool:
        models = self._settings.models
        patterns = self._settings.variants or ("*",)
        named = any(names_variant(pattern, setup.target, setup.variant.name) for pattern in patterns)
        return named and (not models or setup.model in models)

    def _runs(self, device: Device, setup: Setup) -> bool:
        if device is self._host:
            return setup.variant.native
        return device.settings.matches(setup.target, setup.variant.name)

    def _devices_for(self, setup: Setup) -> list[Device]:
        """Returns the devices on which to time a setup.

        This machine's CPU needs no declaring. A local device that runs the variant takes its place.
        """
        chosen = self._settings.devices
        able = [
            each
            for each in (self._host, *self._devices.values())
            if self._runs(each, setup) and not each.settings.is_emulator and (not chosen or each.name in chosen)
        ]
        declared = [each for each in able if each is not self._host]
        return declared if any(each.settings.kind == "local" for each in declared) else able

    def _add_setup(self, setup: Setup, in_float: Setup) -> None:
        devices = self._devices_for(setup)
        if reason := _why_unavailable(setup):
            self._add_untimed(setup, reason)
            return
        if not devices:
            self._add_untimed(setup, NO_DEVICE)
            return
        for device in devices:
            remote = device.settings.kind in SERVERS  # its threads are set when it starts, and it has no onnxruntime
            thread_counts: list[int | None] = [None]
            if self._settings.threads and not remote:
                thread_counts = list(dict.fromkeys(self._settings.threads))
            for batch in dict.fromkeys(self._settings.batches):
                for threads in thread_counts:
                    beside = []
                    if not remote:
                        cpu = _cpu_of(device)
                        beside.append(self._add_single(in_float, device=cpu, batch=batch, threads=threads, beside=[]))
                    self._add_single(setup, device=device, batch=batch, threads=threads, beside=beside)

    def _add_single(self, setup: Setup, device: Device, batch: int, threads: int | None, beside: list[Node]) -> Node:
        case = Case(
            setups=(setup,),
            compiled=(self._setups.compiled(setup, batch),),
            devices=(device,),
            modes=tuple(dict.fromkeys(self._settings.modes)),
            batch=batch,
            threads=threads,
            label=setup.label,
        )
        return self._add(case, beside)

    def _add(self, case: Case, beside: list[Node]) -> Node:
        if (node := self._graph.get(case.task)) is None:
            scores = [each.score for each in case.setups if each.score]
            self._graph.adopt([*case.compiled, *scores])
            node = add_timing(
                self._graph,
                case=case,
                settings=self._settings,
                history=self.project.history,
                run=self.run,
            )
            self.cases[node] = case
            theirs = [each for other in beside for each in self._companions[other]]
            self._companions[node] = [*scores, *theirs, *beside]
        return node

    def _add_untimed(self, setup: Setup, reason: str) -> None:
        task = TaskId("bench", *setup.path, "untimed")
        if self._graph.get(task):
            return

        @self._graph.node(task)
        def refusal() -> Step:
            raise BuildError(f"{setup.model} {setup.variant.name} cannot be timed. {reason}")

        self.untimed[refusal] = setup, reason

    def _add_sharing(self, own: list[Setup], setups: list[Setup]) -> None:
        if not self._settings.sharing:
            return
        grouping = dict.fromkeys(each.target for each in own if is_co_compiled(each))
        separate = [each for target in grouping for each in self._setups.changed(target, own, SEPARATE)]
        known = {self._host.name: self._host, **self._devices}
        for name, experiment in self._settings.sharing.items():
            names = dict.fromkeys(experiment.devices or [self._host.name])
            if not names.keys() <= known.keys():
                continue  # this machine is told to leave a device out
            devices = [known[each] for each in names]
            check_devices(name, devices)
            together = {each.target for each in own if each.model in experiment.models and is_co_compiled(each)}
            offered = [*setups, *(each for each in separate if each.target in together)]
            able = [each for each in offered if all(self._runs(device, each) for device in devices)]
            for case in sharing_cases(name, self._settings, able, devices):
                if not any(map(_why_unavailable, case.setups)):
                    self._add(case, [])

    def _check_names(self) -> None:
        devices = [self._host.name, *self.project.devices]
        tables: dict[str, Bench | Sharing] = {
            "bench": self._settings,
            **{f"bench.sharing.{name}": each for name, each in self._settings.sharing.items()},
        }
        for where, table in tables.items():
            check_patterns(f"{where}.variants", table.variants, self.variants)
            for key, known in (("models", list(self.project.models)), ("devices", devices)):
                for name in getattr(table, key):
                    if name not in known:
                        raise BuildError(f"{FILE}: {where}.{key}: unknown {key[:-1]} {name!r}. {suggest(name, known)}")


def _why_unavailable(setup: Setup) -> str | None:
    """Says why the setup's target is not built here, if it is optional and is not."""
    options = setup.options
    if options is None or not options.optional:
        return None
    return installed_targets()[setup.target].why_unavailable(options)


def _cpu_of(device: Device) -> Device:
    """Returns the device's CPU, on which the float model is timed.

    On this machine our own onnxruntime serves, whatever Python the accelerator needs.
    """
    changes: dict[str, object] = {"unit": None}
    if device.settings.kind == "local":
        changes |= {"python": None, "variables": {}}
    return replace(device, settings=device.settings.model_copy(update=changes))
