"""The nodes that follow the gates: one bundle for each variant, and what the report needs of each model."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from toolchain.config.project import Project
from toolchain.data.usercode import code_files
from toolchain.engine.environments import Environment
from toolchain.engine.graph import DIST, Asking, Graph, Node, Result, Step, TaskId, lineage, warnings_in
from toolchain.errors import BuildError
from toolchain.integrations.frigate.nodes import add_frigate_check
from toolchain.pipelines.runs import Stage
from toolchain.records.artifact import Artifact
from toolchain.records.codec import Symbol
from toolchain.records.contract import Contract
from toolchain.records.files import MODEL, OUTPUTS, SAMPLES, SPECTROGRAM, TAIL, TFLITE, EvalFiles, FileSet, ModelFiles
from toolchain.records.manifest import ProjectName
from toolchain.records.reading import Decoding
from toolchain.records.tokens import TOKENIZER
from toolchain.release.board_code import board_code
from toolchain.release.candidate import ReleaseCandidate
from toolchain.release.checked_files import checked_files
from toolchain.release.explanation import add_explanation
from toolchain.release.members import member_of, pipeline_member_of, toolchain_that_runs
from toolchain.release.pipelines import PipelineCandidate, add_passed
from toolchain.release.private_names import private_names
from toolchain.release.redaction import redact
from toolchain.release.requests import AnswerSelfTest, Pack, RunPacked
from toolchain.release.shipments import Shipment, shipments_of
from toolchain.release.toolchains import add_toolchains
from toolchain.sources.environments import BASE, TENSORFLOW
from toolchain.targets.base import installed_targets
from toolchain.version import VERSION

LONGEST_NAME = 255  # of a file


class ReleaseNodes:
    """A project's bundles and explanations. `goals` are the nodes that a whole release needs."""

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
        # For each variant's gate, all the steps that its result depends on.
        self.grounds = {each.gate: lineage([each.goal, self.origins[each.model]]) for each in candidates}
        self.bundles = {self._add_bundle(each): each for each in shipments_of(candidates, pipelines)}
        self.goals = [each.goal for each in candidates]
        self.goals += [each.gate for each in pipelines if not each.skipped]
        self.goals += [*self.bundles, *self.explanations.values()]

    def _add_bundle(self, shipment: Shipment) -> Node:
        variant = shipment.variant
        info = self.project.info
        if len(f"{info.name}-{info.version}-{variant}.tar.gz.sig".encode()) > LONGEST_NAME:
            raise BuildError(
                f"models.toml: the bundle for {variant} would have a name of over {LONGEST_NAME} bytes.",
                "Shorten `name` or `version` under [project].",
            )

        task = TaskId("bundle", shipment.target, variant.removeprefix(f"{shipment.target}-"))
        pipelines = {
            each: add_passed(each, [self._passed(stage) for stage in each.stages.values()])
            for each in shipment.pipelines
        }
        models = {name: self._add_releasable(each, variant, pipelines) for name, each in shipment.models.items()}

        def pack(passed: Mapping[str, Result | None], pipelines: Mapping[PipelineCandidate, Result | None]) -> Step:
            request = self._pack_request(
                shipment,
                models={name: result for name, result in passed.items() if result},
                pipelines={each: result for each, result in pipelines.items() if result},
            )
            return request.step(BASE)

        first = next(iter(shipment.models.values()))
        toolchain = toolchain_that_runs(first)
        if toolchain is None or toolchain is BASE:
            return self._graph.node(task, passed=models, pipelines=pipelines, folder="release", tolerant=True)(pack)
        packed = self._graph.node(task.at("pack"), passed=models, pipelines=pipelines, tolerant=True)(pack)
        return self._add_packed_run(task, packed=packed, passed=models, toolchain=toolchain)

    def _pack_request(
        self, shipment: Shipment, *, models: Mapping[str, Result], pipelines: Mapping[PipelineCandidate, Result]
    ) -> Pack:
        """Asks for a bundle of the models and pipelines that passed."""
        folders = {**models, **{each.name: result for each, result in pipelines.items()}}
        shipped: dict[str, Path] = {}
        facts: dict[str, Path] = {}
        for name, result in folders.items():
            for file, path in result.files.items():
                if file.startswith(DIST):
                    shipped[f"{name}/{file.removeprefix(DIST)}"] = path
                else:
                    facts[f"{name}/{file}"] = path
        target = installed_targets()[shipment.target]
        companion = target.companion
        decodings = [Decoding.load(each.files) for each in models.values()]
        functions = [function for each in decodings for function in each.board_functions]
        return Pack(
            shipped=shipped,
            facts=facts,
            script=board_code(target.runtime, functions),
            companion=Symbol(companion.writer) if companion else None,
            companion_sources=companion.files() if companion else {},
            about_companion=companion.about if companion else None,
            project=ProjectName(name=self.project.info.name, version=self.project.info.version),
            target=shipment.target,
            variant=shipment.variant,
            edgekiln=VERSION,
            models={name: member_of(shipment.models[name], result, self.project) for name, result in models.items()},
            pipelines={each.name: pipeline_member_of(each, result) for each, result in pipelines.items()},
        )

    def _add_releasable(
        self, candidate: ReleaseCandidate, variant: str, pipelines: Mapping[PipelineCandidate, Node]
    ) -> Node:
        """Hands on a model that passed. A stage goes only with a pipeline that passed too, so no half is shipped."""
        passed = self._passed(candidate)
        own = [node for each, node in pipelines.items() if candidate.model in each.stages]
        if not own:
            return passed

        @self._graph.node(TaskId("releasable", candidate.model, variant), *own, tolerant=True)
        def releasable(*_: Result | None) -> Asking[Result]:
            return (yield passed)

        return releasable

    def _add_packed_run(
        self, task: TaskId, *, packed: Node, passed: Mapping[str, Node], toolchain: Environment
    ) -> Node:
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
        handed_on = [candidate.gate, origin]  # the nodes all of whose files the bundle needs
        if self.project.release[candidate.model].frigate:
            frigate = add_frigate_check(candidate.target, variant, origin)
            if frigate:
                self.grounds[candidate.gate].append(frigate)
                handed_on.append(frigate)
        if installed_targets()[candidate.target].takes_tflite:
            handed_on.append(self._add_answers(candidate))
        handed_on.append(variant.subject.validation.samples)
        handed_on.append(add_toolchains(candidate))
        handed_on.append(self.decodings[candidate.model])
        warnings = self._add_warnings(candidate, [*self.grounds[candidate.gate], *handed_on])

        def passed(
            built: Result,
            model: Result,
            made_from: Result,
            run: Result,
            judging: Result,
            settled: Result,
            checked: Result,
            dataset: Result,
            others: Mapping[Node, Result],
        ) -> Result:
            files = {file: path for file, path in built.files.items() if file.startswith(DIST) or file == Artifact.FILE}
            source = ModelFiles(model.files)
            if source.is_tflite_only:
                files |= source.only(TFLITE, Contract.FILE)
            else:
                files |= ModelFiles(made_from.files).only(MODEL, TAIL, Contract.FILE)
            files |= FileSet(run.files).only(OUTPUTS)
            code = code_files(self.project.root, variant.subject.model.decoder)
            files |= {EvalFiles.CODE + name: path for name, path in code.items()}
            for other in others.values():
                files |= other.files
            for name, path in FileSet(settled.files).only(TOKENIZER, SPECTROGRAM).items():
                files[DIST + name] = path
            has_loader = bool(validation.data.settings.loader)
            files |= checked_files(EvalFiles(judging.files), checked=checked, dataset=dataset, has_loader=has_loader)
            return Result(files, warnings=others[warnings].warnings)

        return self._graph.node(
            TaskId("passed", candidate.model, variant.name),
            built=variant.compiled,
            model=variant.model,
            made_from=candidate.made_from,
            run=variant.outputs,
            judging=variant.subject.validation.files,
            settled=variant.subject.contract,
            checked=validation.data.whole.node,
            dataset=validation.data.files,
            others={node: node for node in [warnings, *handed_on]},
        )(passed)

    def _add_warnings(self, candidate: ReleaseCandidate, grounds: list[Node]) -> Node:
        """Hands on the warnings of all that a variant stands on, without the private names in them."""

        @self._graph.node(TaskId("warnings", candidate.model, candidate.variant.name), *grounds)
        def gathered(*results: Result) -> Result:
            warnings = warnings_in(results)
            if not warnings:
                return Result({})
            names = private_names(self.project, zip(grounds, results, strict=True))
            redacted = dict.fromkeys(redact(warning, names) for warning in warnings)
            return Result({}, warnings=tuple(redacted))

        return gathered

    def _add_answers(self, candidate: ReleaseCandidate) -> Node:
        """Runs a source that is compiled as TFLite on the self-test's inputs, which the step that packs cannot."""
        variant = candidate.variant
        inputs = self.project.release[candidate.model].self_test
        task = TaskId("answers", candidate.model, variant.name)

        @self._graph.node(task, model=variant.model, samples=variant.subject.validation.samples)
        def answers(model: Result, samples: Result) -> Step | Result:
            source = ModelFiles(model.files)
            if not source.is_tflite_only:
                return Result({})
            return AnswerSelfTest(model=source, samples=samples[SAMPLES], inputs=inputs).step(TENSORFLOW)

        return answers
