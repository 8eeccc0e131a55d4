"""The whole graph of a project, and the names by which parts of it are asked for."""

from collections import defaultdict
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from toolchain.bench.nodes import Benchmarks
from toolchain.config.feed import columns_of, text_column_of
from toolchain.config.loading import load_project
from toolchain.config.project import Project, TargetTables, Tasks
from toolchain.config.schema import TargetOptions
from toolchain.data.dataset_files import Usage
from toolchain.data.nodes import Data
from toolchain.devices.nodes import check_patterns, devices_of, on_device
from toolchain.engine.environments import PYTORCH, Environment
from toolchain.engine.graph import Graph, Node, TaskId
from toolchain.integrations.frigate.nodes import for_frigate, options_for_frigate
from toolchain.kinds.base import installed_kinds, reading_of
from toolchain.pipelines.layout import aligns_crops, calibrates, feeder_of, in_order
from toolchain.pipelines.nodes import Pipeline
from toolchain.pipelines.runs import Stage
from toolchain.quantize.choice import chosen_for
from toolchain.quantize.nodes import LEARNING, NEURAL_COMPRESSOR
from toolchain.release.candidate import ReleaseCandidate, made_from
from toolchain.release.decoding import add_decoding
from toolchain.release.fallback import Tries
from toolchain.release.nodes import ReleaseNodes
from toolchain.release.origin import add_origin
from toolchain.release.pipelines import candidates_of
from toolchain.sources.environments import BASE, TENSORFLOW, TORCH, ULTRALYTICS
from toolchain.sources.lockfile import Lockfile
from toolchain.sources.nodes import Source, add_source
from toolchain.targets.base import Variant, compiled_formats, installed_targets
from toolchain.targets.gate import add_gate
from toolchain.targets.groups import CompilerOptions
from toolchain.targets.variant_tables import check_variant_tables
from toolchain.validate.model import ModelGraph
from toolchain.validate.nodes import add_model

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
    """Returns every environment that edgekiln can install."""
    own = (environment for target in installed_targets().values() for environment in target.environments)
    return [BASE, PYTORCH, TORCH, ULTRALYTICS, TENSORFLOW, NEURAL_COMPRESSOR, LEARNING, *own]


def schema_parts() -> tuple[TargetTables, Tasks]:
    """Returns the installed targets and tasks, as models.toml sees them."""
    tables = {name: target.options for name, target in installed_targets().items()}
    return tables, {task: reading_of(task) for task in installed_kinds()}


class ProjectGraph:
    """A project's nodes, from its downloads to its bundles."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.graph = Graph()
        self.devices = devices_of(project)
        self._lockfile = Lockfile(project.root)
        self._source = cache(self._add_source)
        self._dataset = cache(self._add_dataset)
        self._models: dict[str, Stage] = {}
        self._pipelines = {
            name: Pipeline(graph=self.graph, project=project, name=name, stages=self._models)
            for name in project.pipelines
        }
        for name in in_order(project):
            self._models[name] = self._add_model(name)
        self.candidates = self._add_variants()
        self.pipelines = [each for one in self._pipelines.values() for each in candidates_of(one, self.candidates)]

        subjects = {name: self._models[name].subject for name in project.models}
        variants = [(each.target, each.variant, project.options[each.model][each.target]) for each in self.candidates]
        self.benchmarks = Benchmarks(
            graph=self.graph,
            project=project,
            devices=self.devices,
            subjects=subjects,
            variants=variants,
        )
        for name, device in project.devices.items():
            check_patterns(f"devices.{name}.runs", device.runs, self.benchmarks.variants)
        self.release = ReleaseNodes(
            self.graph,
            project,
            models=self._models,
            candidates=self.candidates,
            pipelines=self.pipelines,
        )

    @classmethod
    def load(cls, root: Path) -> "ProjectGraph":
        return cls(load_project(root, *schema_parts()))

    def groups(self) -> dict[TaskId, list[Node]]:
        """Returns the nodes of `build`, and of every start of a task's name, such as `validate:rknn`."""
        skipped = {node for each in self.candidates if each.skipped for node in (each.variant.compiled, each.gate)}
        skipped |= {each.gate for each in self.pipelines if each.skipped}
        stages: dict[str, list[Node]] = {"build": list(self.release.bundles), **{stage: [] for stage in STAGES}}
        groups = {TaskId(stage): nodes for stage, nodes in stages.items()}
        for node in self.graph:
            holders = node.id.groups
            if node in skipped:  # an optional target that cannot run here is left out, unless it is asked for by name
                holders = holders[1:]
            if node.also_in and not node.scope:
                holders += node.id.at(node.also_in).groups
            for group in holders:
                groups.setdefault(group, []).append(node)
        for each in self.candidates:
            if each.skipped:  # all that comes before its compiler still runs
                stages["compile"].append(each.variant.uncompiled or each.variant.model)
                for stage in ("validate", "build"):
                    stages[stage].append(each.goal)
        stages["build"] += self.release.explanations.values()
        groups |= self.benchmarks.groups()
        for bundle, shipment in self.release.bundles.items():
            for name in (*shipment.models, *(each.name for each in shipment.pipelines)):
                groups.setdefault(TaskId("bundle", shipment.target, name), []).append(bundle)
        return {task: list(dict.fromkeys(nodes)) for task, nodes in groups.items() if not self.graph.get(task)}

    def _add_dataset(self, name: str) -> Data:
        project = self.project
        return Data(
            graph=self.graph,
            name=name,
            settings=project.datasets[name],
            root=project.root,
            lockfile=self._lockfile,
            usage=_usage_of([self._source(each) for each in _users_of(name, project)]),
        )

    def _add_source(self, name: str) -> Source:
        project = self.project
        model = project.models[name]
        if project.release[name].frigate and model.head != "host":  # Frigate runs no tail
            model = model.model_copy(update={"head": "model"})
        return add_source(
            self.graph,
            name=name,
            model=model,
            root=project.root,
            lockfile=self._lockfile,
            compiled=compiled_formats(),
        )

    def _add_model(self, name: str) -> Stage:
        project = self.project
        feeder = feeder_of(project, name)
        subject = add_model(
            self._source(name),
            self._dataset,
            project.root,
            calibrates=calibrates(project, name),
            crops_for=partial(self._pipelines[feeder].crops_for, name) if feeder else None,
        )
        subject = replace(
            subject,
            first_stage=project.pipelines[feeder].stages[0] if feeder else None,
            aligns_crops=aligns_crops(project, name),
        )
        return Stage(subject=subject, origin=add_origin(subject, project), decoding=add_decoding(subject, project))

    def _add_variants(self) -> list[ReleaseCandidate]:
        """Adds every model's variants with their gates, and lists them in the order of models.toml."""
        by_target = self._models_by_target()
        candidates = []
        by_model = defaultdict(list)
        # A quantization that targets share is added by the first, which must be one that insists on ONNX.
        for target in sorted(by_target, key=lambda name: installed_targets()[name].takes_tflite):
            wanted = by_target[target]
            for variant in installed_targets()[target].add_variants(wanted):
                candidates.append(self._candidate(target, variant, wanted[variant.subject]))
                by_model[variant.subject.name].append(variant)
        for own in by_model.values():
            check_variant_tables(own)
        positions = {name: position for position, name in enumerate(self.project.models)}
        return sorted(candidates, key=lambda each: (positions[each.model], list(by_target).index(each.target)))

    def _models_by_target(self) -> dict[str, dict[ModelGraph, TargetOptions]]:
        """Returns for each target the models that ask for it, with their options."""
        by_target: defaultdict[str, dict[ModelGraph, TargetOptions]] = defaultdict(dict)
        for name, options_by_target in self.project.options.items():
            subject = self._models[name].subject
            for target, options in options_by_target.items():
                fitted = subject
                if self.project.release[name].frigate:
                    fitted = for_frigate(subject, target)
                    options = options_for_frigate(target, subject.model.decoder, options)
                can_do_without_onnx = fitted is subject and installed_targets()[target].takes_tflite
                floats = subject.loaded if can_do_without_onnx else fitted.floats
                by_target[target][replace(fitted, floats=floats, target=target)] = options
        return by_target

    def _candidate(self, target: str, variant: Variant, options: TargetOptions) -> ReleaseCandidate:
        """Adds a variant's gate, or its fallbacks with their gates, and returns what may be released of it."""
        unavailable = installed_targets()[target].why_unavailable(options)
        # One model of a group cannot be compiled again by itself.
        can_fall_back = not unavailable and not (isinstance(options, CompilerOptions) and options.groups)
        if can_fall_back and variant.subject.model.fallback and (variant.ways_out or chosen_for(variant.model)):
            return Tries(variant=variant, options=options, devices=self.devices.values()).candidate()
        task = variant.compiled.task
        early = None
        if unavailable and variant.uncompiled:
            early = add_gate(task.at("rehearse"), replace(variant, compiled=variant.uncompiled), binding=False)
        variant = on_device(target, variant, self.devices.values())
        gate = add_gate(task.at("validate"), variant, could_fall_back=can_fall_back, after=early)
        skipped = unavailable if options.optional else None
        return ReleaseCandidate(
            target=target,
            variant=variant,
            gate=gate,
            made_from=made_from(variant),
            skipped=skipped,
            uncompiled_gate=early,
        )


def _users_of(dataset: str, project: Project) -> list[str]:
    """Names the models that use a dataset."""
    users = []
    for name, model in project.models.items():
        tuning = model.quantize.tuning.dataset if model.quantize.tuning else None
        if dataset in (model.calibration, model.validation, tuning):
            users.append(name)
    return users


def _usage_of(sources: list[Source]) -> Usage:
    """Returns what the models that use a dataset tell of its files."""
    users = [source.model for source in sources]
    return Usage(
        has_pairs=any(installed_kinds()[model.task].labels.pairs for model in users),
        columns=max((columns_of(model.feed) for model in users), key=len, default=()),
        texts=tuple(filter(None, (text_column_of(model.feed) for model in users))),
        models=[source for source in sources if source.location.scheme != "keras"],  # which have one input
    )
