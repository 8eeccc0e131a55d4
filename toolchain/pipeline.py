"""The whole graph of a project, and the names by which parts of it are asked for."""

from collections import defaultdict
from functools import cache
from pathlib import Path

from toolchain.bench.nodes import Benchmarks
from toolchain.config.project import Project, load_project
from toolchain.config.schema import TargetOptions
from toolchain.data.nodes import Data
from toolchain.devices.nodes import check_patterns, on_device, stations_of
from toolchain.engine.environments import Environment
from toolchain.engine.graph import Graph, Node
from toolchain.graphs.environment import BASE
from toolchain.quantize.nodes import NEURAL_COMPRESSOR
from toolchain.release.candidate import Candidate
from toolchain.release.frigate.nodes import for_frigate
from toolchain.release.nodes import ReleaseNodes
from toolchain.sources.lockfile import Lockfile
from toolchain.sources.nodes import TENSORFLOW, TORCH, Source
from toolchain.targets.base import Variant, installed_targets
from toolchain.validate.nodes import Subject

STAGES = {
    "fetch": "Download and check the models and datasets",
    "quantize": "Calibrate and quantize to int8",
    "compile": "Compile for every target",
    "validate": "Score every variant against the float model, and apply the gates",
    "bundle": "Pack what passed into artifacts/release",
    "explain": "Find each layer's error and the samples that change most, for the report",
    "bench": "Time every variant on its devices, and add the run to the history",
}


def toolchains() -> list[Environment]:
    own = (environment for target in installed_targets().values() for environment in target.environments)
    return [BASE, TORCH, TENSORFLOW, NEURAL_COMPRESSOR, *own]


class Pipeline:
    def __init__(self, project: Project) -> None:
        self.project, self.graph = project, Graph()
        self.candidates: list[Candidate] = []
        self.stations = stations_of(project)
        lockfile = Lockfile(project.root)
        dataset = cache(lambda name: Data(self.graph, name, project.datasets[name], project.root, lockfile))

        subjects = {}
        orders: defaultdict[str, dict[Subject, TargetOptions]] = defaultdict(dict)
        for name, model in project.models.items():
            source = Source(self.graph, name, model, project.root, lockfile)
            subjects[name] = subject = Subject(self.graph, name, model, source, dataset, project.root)
            for target, options in project.options[name].items():
                fitted = for_frigate(subject, target) if project.release[name].frigate else subject
                is_lenient = fitted is subject and installed_targets()[target].takes_tflite
                orders[target][subject.without_need_of_onnx() if is_lenient else fitted] = options
        # A quantization that targets share is added by the first, which must be one that insists on ONNX.
        for target, wanted in sorted(orders.items(), key=lambda order: installed_targets()[order[0]].takes_tflite):
            for variant in installed_targets()[target].add_variants(wanted):
                self.candidates.append(self._candidate(target, variant, wanted[variant.subject]))
        positions = {name: position for position, name in enumerate(project.models)}
        self.candidates.sort(key=lambda each: (positions[each.model], list(orders).index(each.target)))
        variants = [(each.target, each.variant, project.options[each.model][each.target]) for each in self.candidates]
        self.benchmarks = Benchmarks(self.graph, project, self.stations, subjects, variants)
        for name, device in project.devices.items():
            check_patterns(f"devices.{name}.runs", device.runs, self.benchmarks.variants)
        self.release = ReleaseNodes(self.graph, project, self.candidates)

    @classmethod
    def load(cls, root: Path) -> "Pipeline":
        return cls(load_project(root, {name: target.options for name, target in installed_targets().items()}))

    def groups(self) -> dict[str, list[Node]]:
        """`build`, and every start of a task's name: `validate`, `validate:rknn`, `validate:rknn:yolox`."""
        skipped = {node for each in self.candidates if each.skipped for node in (each.variant.compiled, each.gate)}
        groups: dict[str, list[Node]] = {"build": list(self.release.bundles), **{stage: [] for stage in STAGES}}
        for node in self.graph:
            parts = node.name.split(":")
            # An optional target that cannot run here is left out, unless it is asked for by name.
            for length in range(2 if node in skipped else 1, len(parts)):
                groups.setdefault(":".join(parts[:length]), []).append(node)
        for each in self.candidates:
            if each.skipped:  # all that comes before its compiler still runs
                groups["compile"].append(each.variant.rehearsal or each.variant.model)
                for stage in ("validate", "build"):
                    groups[stage].append(each.rehearsal or each.variant.model)
        groups |= self.benchmarks.groups()
        groups["fetch"] += [node for node in self.graph if node.name.startswith("identify:")]
        groups["build"] += self.release.explanations.values()
        for bundle, candidates in self.release.bundles.items():
            for each in candidates:
                groups.setdefault(f"bundle:{each.target}:{each.model}", []).append(bundle)
        return {name: list(dict.fromkeys(nodes)) for name, nodes in groups.items() if name not in self.graph.nodes}

    def _candidate(self, target: str, variant: Variant, options: TargetOptions) -> Candidate:
        subject, obstacle = variant.subject, installed_targets()[target].obstacle(options)
        path = variant.compiled.name.removeprefix("compile:")
        rehearsal = None
        if obstacle and variant.rehearsal:
            rehearsal = subject.add_gate(
                f"rehearse:{path}", variant.model, variant.rehearsal, variant.outputs, variant.evidence, binding=False
            )
        variant = on_device(target, variant, path, self.stations.values())
        gate = subject.add_gate(
            f"validate:{path}", variant.model, variant.compiled, variant.outputs, variant.evidence, after=rehearsal
        )
        skipped = obstacle if options.optional else None
        return Candidate(subject.name, subject.model, target, variant, gate, skipped, rehearsal)
