"""Which variants of a pipeline's stages are released together, and what their bundle needs of the pipeline."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from toolchain.config.project import FILE
from toolchain.config.variants import without_precision
from toolchain.engine.graph import Asking, Node, Result, TaskId
from toolchain.errors import BuildError
from toolchain.pipelines.gate import BuiltPipeline, BuiltStage
from toolchain.pipelines.nodes import Pipeline
from toolchain.pipelines.runs import in_folders
from toolchain.records.dataset import DatasetIndex
from toolchain.records.score import Score
from toolchain.release.candidate import ReleaseCandidate
from toolchain.release.requests import CHECKED, STAGES

CHECKED_PICTURES = 3


@dataclass(frozen=True, kw_only=True, eq=False)
class PipelineCandidate:
    """A variant of each stage of a pipeline, on their way to one bundle."""

    name: str
    target: str
    variant: str  # the bundle's. A stage in another precision may have another name
    stages: Mapping[str, ReleaseCandidate]
    built: BuiltPipeline
    gate: Node

    @property
    def skipped(self) -> str | None:
        """Why one of its stages is not built here."""
        return next((each.skipped for each in self.stages.values() if each.skipped), None)


def candidates_of(pipeline: Pipeline, models: Sequence[ReleaseCandidate]) -> Iterator[PipelineCandidate]:
    """Adds a gate for each way in which the pipeline is built: on every chip that has all its stages."""
    on_chips = _by_chip(pipeline, models)
    if not on_chips:
        built = "; ".join(
            f"{stage} is built as {', '.join(each.variant.name for each in models if each.model == stage)}"
            for stage in pipeline.settings.stages
        )
        raise BuildError(
            f"{FILE}: no bundle could hold all the stages of the pipeline {pipeline.name}: {built}.",
            "Give them the same `targets` and chips. Their precisions may differ.",
        )
    for by_stage in on_chips:
        for variant, stages in _combinations(by_stage).items():
            yield _candidate(pipeline, variant, stages)


def add_passed(candidate: PipelineCandidate, stages: Sequence[Node]) -> Node:
    """Hands on what the bundle needs of a pipeline, once its gate has passed and all its `stages` are ready."""
    pipeline = candidate.built.pipeline
    in_float = pipeline.float_run("validation")
    pictures = in_float.pictures

    def passed(judged: Result, indexed: Result, images: Result) -> Asking[Result]:
        if Score.load(judged.files).value is None:
            # Nothing can run the stages, but the bundle's crops and joins are still checked, on the float outputs.
            run = in_float
        else:
            run = yield from candidate.built.run()
        by_stage = yield from run.ask(pipeline.chain.names)
        stored = in_folders(by_stage)
        last_crops = yield run.crops(pipeline.chain.names[-1])
        with_crops = {each.group for each in DatasetIndex.load(last_crops.files).samples}
        samples = pictures.read(indexed).samples
        rows = [row for row, each in enumerate(samples) if each.group in with_crops][:CHECKED_PICTURES]
        return Result(
            {
                Score.FILE: judged[Score.FILE],
                CHECKED + DatasetIndex.FILE: indexed[pictures.index],
                **{f"{CHECKED}{row}": images[samples[row].file] for row in rows},
                **{STAGES + name: path for name, path in stored.items()},
            }
        )

    return pipeline.graph.node(
        TaskId("passed", candidate.name, candidate.variant),
        judged=candidate.gate,
        indexed=pictures.node,
        images=pictures.data.files,
        after=tuple(stages),
    )(passed)


def _by_chip(pipeline: Pipeline, models: Sequence[ReleaseCandidate]) -> list[dict[str, list[ReleaseCandidate]]]:
    """Gives each stage's variants, which differ only in precision, for each chip that has every stage."""
    chips: dict[tuple[str, str], dict[str, list[ReleaseCandidate]]] = {}
    for stage in pipeline.settings.stages:
        for each in models:
            if each.model == stage:
                by_stage = chips.setdefault((each.target, without_precision(each.variant.name)), {})
                by_stage.setdefault(stage, []).append(each)
    return [by_stage for by_stage in chips.values() if len(by_stage) == len(pipeline.settings.stages)]


def _combinations(by_stage: Mapping[str, list[ReleaseCandidate]]) -> dict[str, dict[str, ReleaseCandidate]]:
    """Gives a variant of each stage for each bundle: the one of the bundle's name, or else the stage's first.

    The stage with the most precisions names the bundles, and no two of them hold the same files.
    """
    combinations: dict[str, dict[str, ReleaseCandidate]] = {}
    for naming in sorted(by_stage.values(), key=len, reverse=True):
        for name in (each.variant.name for each in naming):
            chosen = {stage: _named_or_first(own, name) for stage, own in by_stage.items()}
            if chosen not in combinations.values():
                combinations[name] = chosen
    return combinations


def _named_or_first(candidates: list[ReleaseCandidate], variant: str) -> ReleaseCandidate:
    return next((each for each in candidates if each.variant.name == variant), candidates[0])


def _candidate(pipeline: Pipeline, variant: str, stages: Mapping[str, ReleaseCandidate]) -> PipelineCandidate:
    first = stages[pipeline.chain.first]
    if first.variant.device_obstacle and not pipeline.settings.own_cropping:
        raise BuildError(
            f"{FILE}: the pipeline {pipeline.name} cuts its crops in Python, which cannot run {variant} on its board.",
            f"Remove that chip. Or set `own_cropping = true` under [pipelines.{pipeline.name}], and join the stages in "
            "your own program: the bundle's C library cuts the crops.",
        )
    built_stages = {
        name: BuiltStage(gate=each.gate, declared=each.variant, variant=each.released) for name, each in stages.items()
    }
    built = BuiltPipeline(pipeline=pipeline, variant=variant, stages=built_stages)
    path = [first.target, pipeline.name]
    if variant != first.target:
        path.append(variant.removeprefix(f"{first.target}-"))
    return PipelineCandidate(
        name=pipeline.name,
        target=first.target,
        variant=variant,
        stages=stages,
        built=built,
        gate=built.add_gate(TaskId("validate", *path)),
    )
