"""The nodes that follow the gates: one bundle for each variant, and what the report needs of each model."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from toolchain.config.project import Project
from toolchain.config.schema import TargetOptions
from toolchain.data.usercode import code_files
from toolchain.engine.environments import Environment
from toolchain.engine.files import under
from toolchain.engine.graph import DIST, Asking, Graph, Node, Result, Step, TaskId, lineage, warnings_in
from toolchain.errors import BuildError
from toolchain.integrations.frigate.nodes import add_frigate_check
from toolchain.pipelines.runs import Stage
from toolchain.records.artifact import Artifact
from toolchain.records.codec import Json, Symbol
from toolchain.records.contract import Contract
from toolchain.records.files import MODEL, OUTPUTS, SAMPLES, TAIL, TFLITE, EvalFiles, FileSet, ModelFiles
from toolchain.records.heads import CUSTOM
from toolchain.records.manifest import ProjectName
from toolchain.records.reading import Decoding
from toolchain.release.board_code import board_code
from toolchain.release.candidate import ReleaseCandidate
from toolchain.release.checked_files import checked_files
from toolchain.release.explanation import add_explanation
from toolchain.release.pipelines import PipelineCandidate, add_passed
from toolchain.release.private_names import private_names, without_paths
from toolchain.release.redaction import redact
from toolchain.release.requests import STAGES, AnswerSelfTest, Member, Pack, PipelineMember, RunPacked
from toolchain.release.toolchains import add_toolchains
from toolchain.sources.environments import BASE, TENSORFLOW
from toolchain.targets.base import installed_targets
from toolchain.version import VERSION

LONGEST_NAME = 255  # of a file


@dataclass(frozen=True, kw_only=True)
class Shipment:
    """What one bundle holds, if all passes."""

    target: str
    variant: str
    models: dict[str, ReleaseCandidate] = field(default_factory=dict)
    pipelines: list[PipelineCandidate] = field(default_factory=list)


class ReleaseNodes:
    def __init__(
        self,
        graph: Graph,
        project: Project,
        *,
        models: Mapping[str, Stage],
        candidates: list[ReleaseCandidate],
        pipelines: list[PipelineCandidate],
    ) -> None:
        self.project = project
        self.candidates = candidates
        self.pipelines = pipelines
        self._graph = graph
        self._passed = cache(self._add_passed)
        self.origins = {name: each.origin for name, each in models.items()}
        self.decodings = {name: each.decoding for name, each in models.items()}
        by_model = defaultdict(list)
        for each in candidates:
            by_model[each.model].append(each)
        self.explanations = {
            name: add_explanation(each, self.origins[name], project.release[name]) for name, each in by_model.items()
        }
        # By its gate, all the steps that a variant's result stands on.
        self.grounds = {each.gate: lineage([each.goal, self.origins[each.model]]) for each in candidates}
        self.bundles = {self._add_bundle(each): each for each in _shipments(candidates, pipelines)}
        gates = [*(each.goal for each in candidates), *(each.gate for each in pipelines if not each.skipped)]
        self.goals = [*gates, *self.bundles, *self.explanations.values()]

    def _add_bundle(self, shipment: Shipment) -> Node:
        target = shipment.target
        variant = shipment.variant
        candidates = list(shipment.models.values())
        project = ProjectName(self.project.info.name, self.project.info.version)
        if len(f"{project.name}-{project.version}-{variant}.tar.gz.sig".encode()) > LONGEST_NAME:
            raise BuildError(
                f"models.toml: the bundle for {variant} would have a name of over {LONGEST_NAME} bytes.",
                "Shorten `name` or `version` under [project].",
            )

        task = TaskId("bundle", target, variant.removeprefix(f"{target}-"))
        chains = {
            each: add_passed(each, [self._passed(stage) for stage in each.stages.values()])
            for each in shipment.pipelines
        }
        needs = {each.model: self._add_releasable(each, variant, chains) for each in candidates}
        runtime = installed_targets()[target].runtime
        companion = installed_targets()[target].companion

        def pack(passed: Mapping[str, Result | None], pipelines: Mapping[PipelineCandidate, Result | None]) -> Step:
            results = {name: result for name, result in passed.items() if result}
            whole = {each: result for each, result in pipelines.items() if result}
            folders = results | {each.name: result for each, result in whole.items()}
            files = [(name, *each) for name, result in folders.items() for each in result.files.items()]
            decodings = [Decoding.load(each.files) for each in results.values()]
            return Pack(
                shipped={
                    f"{name}/{file.removeprefix(DIST)}": path for name, file, path in files if file.startswith(DIST)
                },
                facts={f"{name}/{file}": path for name, file, path in files if not file.startswith(DIST)},
                script=board_code(runtime, (function for each in decodings for function in each.board_functions)),
                companion=Symbol(companion.writer) if companion else None,
                companion_sources=companion.files() if companion else {},
                about_companion=companion.about if companion else None,
                project=project,
                target=target,
                variant=variant,
                edgekiln=VERSION,
                models={
                    each.model: self._member(each, results[each.model]) for each in candidates if each.model in results
                },
                pipelines={each.name: _pipeline_member(each, result) for each, result in whole.items()},
            ).step(BASE)

        toolchain = _toolchain_that_runs(candidates[0])
        if toolchain is None or toolchain is BASE:
            return self._graph.node(task, passed=needs, pipelines=chains, folder="release", tolerant=True)(pack)
        packed = self._graph.node(task.at("pack"), passed=needs, pipelines=chains, tolerant=True)(pack)
        return self._add_packed_run(task, packed, needs, toolchain)

    def _add_releasable(
        self, candidate: ReleaseCandidate, variant: str, chains: Mapping[PipelineCandidate, Node]
    ) -> Node:
        """Hands on a model that passed. A stage goes only with a pipeline that passed too, so no half is shipped."""
        passed = self._passed(candidate)
        own = [node for each, node in chains.items() if candidate.model in each.stages]
        if not own:
            return passed

        @self._graph.node(TaskId("releasable", candidate.model, variant), *own, tolerant=True)
        def releasable(*_: Result | None) -> Asking[Result]:
            return (yield passed)

        return releasable

    def _add_packed_run(self, task: TaskId, packed: Node, passed: Mapping[str, Node], toolchain: Environment) -> Node:
        """Publishes what was `packed`, once its runtime has given the gate's outputs in the target's own toolchain."""

        @self._graph.node(task, packed=packed, passed=passed, folder="release", tolerant=True)
        def bundle(packed: Result | None, passed: Mapping[str, Result | None]) -> Step:
            if packed is None:
                raise BuildError("Nothing is released, since the bundle could not be packed.")
            facts = {
                f"{model}/{name}": path
                for model, result in passed.items()
                if result
                for name, path in FileSet(result.files).only(SAMPLES, OUTPUTS).items()
            }
            return RunPacked(packed=packed.files, facts=facts).step(toolchain)

        return bundle

    def _add_passed(self, candidate: ReleaseCandidate) -> Node:
        """Hands on all that the bundle needs of one model, if it passed its gate and suits Frigate where it must."""
        variant = candidate.variant
        origin = self.origins[candidate.model]
        validation = variant.subject.parts["validation"]
        wants_frigate = self.project.release[candidate.model].frigate
        frigate = add_frigate_check(candidate.target, variant, origin) if wants_frigate else None
        answers = self._add_answers(candidate) if installed_targets()[candidate.target].takes_tflite else None
        self.grounds[candidate.gate] += [frigate] if frigate else []
        whole = [candidate.gate, origin, frigate, answers]
        whole += [variant.subject.validation.samples, add_toolchains(candidate), self.decodings[candidate.model]]
        warnings = self._add_warnings(candidate, [*self.grounds[candidate.gate], *filter(None, whole)])

        def passed(
            built: Result,
            model: Result,
            made_from: Result,
            run: Result,
            indexed: Result,
            dataset: Result,
            others: Mapping[Node, Result],
        ) -> Result:
            files = {file: path for file, path in built.files.items() if file.startswith(DIST) or file == Artifact.FILE}
            if (source := ModelFiles(model.files)).is_tflite_only:
                files |= source.only(TFLITE, Contract.FILE)
            else:
                files |= ModelFiles(made_from.files).only(MODEL, TAIL, Contract.FILE)
            files |= FileSet(run.files).only(OUTPUTS)
            code = code_files(self.project.root, variant.subject.model.decoder)
            files |= {EvalFiles.CODE + name: path for name, path in code.items()}
            files |= {name: path for other in others.values() for name, path in other.files.items()}
            files |= checked_files(validation, indexed, dataset, Contract.load(files))
            return Result(files, warnings=others[warnings].warnings)

        return self._graph.node(
            TaskId("passed", candidate.model, variant.name),
            built=variant.compiled,
            model=variant.model,
            made_from=candidate.made_from,
            run=variant.outputs,
            indexed=validation.node,
            dataset=validation.data.files,
            others={node: node for node in (warnings, *whole) if node},
        )(passed)

    def _add_warnings(self, candidate: ReleaseCandidate, grounds: list[Node]) -> Node:
        """Hands on the warnings of all that a variant stands on, without the private names in them."""

        @self._graph.node(TaskId("warnings", candidate.model, candidate.variant.name), *grounds)
        def gathered(*results: Result) -> Result:
            warnings = warnings_in(results)
            names = private_names(self.project, zip(grounds, results, strict=True)) if warnings else set()
            return Result({}, warnings=tuple(dict.fromkeys(redact(warning, names) for warning in warnings)))

        return gathered

    def _add_answers(self, candidate: ReleaseCandidate) -> Node:
        variant = candidate.variant
        inputs = self.project.release[candidate.model].self_test
        task = TaskId("answers", candidate.model, variant.name)

        @self._graph.node(task, model=variant.model, samples=variant.subject.validation.samples)
        def answers(model: Result, samples: Result) -> Step | Result:
            request = AnswerSelfTest(model=ModelFiles(model.files), samples=samples[SAMPLES], inputs=inputs)
            return request.step(TENSORFLOW) if request.model.is_tflite_only else Result({})

        return answers

    def _member(self, candidate: ReleaseCandidate, passed: Result) -> Member:
        variant = candidate.variant
        subject = candidate.variant.subject
        own_steps = {*lineage([variant.compiled])} - {*lineage([subject.floats])}  # the import only probes
        name = subject.model.decoder or Contract.load(passed.files).decoder
        # A family's words for its outputs may be untrue of a head that the user has changed.
        decoder = subject.kind.decoders.get(CUSTOM if subject.model.decode.head else name or "")
        options = target_settings(self.project.options[subject.name][candidate.target], variant.name)
        return Member(
            task=subject.model.task,
            decoder=name,
            output_format=decoder.outputs if decoder else None,
            options=without_paths(options, self.project.root),
            self_test=self.project.release[subject.name].self_test,
            calibrated=any(subject.calibration in step.needs for step in own_steps),
            warnings=passed.warnings,
            reading=subject.scoring.reading,
            runs_here=_toolchain_that_runs(candidate) is BASE,
        )


def _shipments(candidates: Sequence[ReleaseCandidate], pipelines: Sequence[PipelineCandidate]) -> list[Shipment]:
    """Gives a model the bundle of its variant, and a stage the bundles of its pipelines."""
    shipments: dict[str, Shipment] = {}

    def shipment(target: str, variant: str) -> Shipment:
        return shipments.setdefault(variant, Shipment(target=target, variant=variant))

    for candidate in candidates:
        own = [each for each in pipelines if each.stages.get(candidate.model) is candidate]
        if own:
            variants = [each.variant for each in own if not each.skipped]
        else:
            variants = [] if candidate.skipped else [candidate.variant.name]
        for variant in variants:
            shipment(candidate.target, variant).models[candidate.model] = candidate
    for pipeline in pipelines:
        if not pipeline.skipped:
            shipment(pipeline.target, pipeline.variant).pipelines.append(pipeline)
    return list(shipments.values())


def _pipeline_member(candidate: PipelineCandidate, passed: Result) -> PipelineMember:
    stored = {stage: Result(under(passed.files, f"{STAGES}{stage}/")) for stage in candidate.stages}
    return PipelineMember(
        stages=candidate.built.pipeline.chain.described(stored),
        runs_here=all(_toolchain_that_runs(each) is BASE for each in candidate.stages.values()),
    )


def _toolchain_that_runs(candidate: ReleaseCandidate) -> Environment | None:
    """The one in which the target's runtime runs this variant on this machine, if any does."""
    if not candidate.variant.native:
        return None
    return next(iter(installed_targets()[candidate.target].environments), BASE)


def target_settings(options: TargetOptions, variant: str) -> Json:
    """Those that are not defaults, without paths, and without the lists from which variants are made."""

    def counts(key: str, value: object) -> bool:
        if isinstance(value, list):
            return key != "precision" and not any(f"-{each}-" in f"{variant}-" for each in value)
        return not (isinstance(value, str) and "/" in value)

    chosen = options.model_dump(mode="json", exclude_defaults=True, exclude={"device", "compiler", *options.UNRECORDED})
    return {key: value for key, value in chosen.items() if counts(key, value)}
