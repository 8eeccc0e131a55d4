"""The node that holds one variant of a pipeline to its gate."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from toolchain.engine.graph import Asking, Node, Result, Step, TaskId
from toolchain.errors import BuildError
from toolchain.pipelines.nodes import Pipeline
from toolchain.pipelines.requests import JudgePipeline, StageScores
from toolchain.pipelines.runs import Run, in_folders
from toolchain.records.artifact import is_quantized
from toolchain.records.dataset import Labels
from toolchain.records.frozen import Frozen
from toolchain.records.score import Score
from toolchain.sources.environments import BASE
from toolchain.targets.base import Variant
from toolchain.targets.ways_out import lines_to_paste
from toolchain.validate.requests import Limits


class BuiltStage(Frozen, kw_only=True):
    gate: Node
    declared: Variant
    variant: Callable[[], Asking[Variant]]  # the one that is released, which with `fallback` only its gate decides


class BuiltPipeline:
    """A variant of each stage. The later ones run on the crops of the earlier ones, wherever their own gates ran."""

    def __init__(self, pipeline: Pipeline, variant: str, stages: Mapping[str, BuiltStage]) -> None:
        self.pipeline = pipeline
        self._variant = variant
        self._stages = stages
        self._runs: dict[tuple[Node, ...], Run] = {}

    def variants(self) -> Asking[dict[str, Variant]]:
        """Asks for each stage's released variant."""
        variants = {}
        for name, stage in self._stages.items():
            variants[name] = yield from stage.variant()
        return variants

    def run(self) -> Asking[Run]:
        """Returns the run on the validation pictures. Its nodes depend on the stages' gates, so plans ask for them."""
        chain = self.pipeline.chain
        first = chain.stages[chain.first].subject
        variants = yield from self.variants()
        run = Run(
            chain,
            self.pipeline.graph.aside(),
            label=self._variant,
            pictures=first.parts["validation"],
            samples=first.validation.samples,
            variants=variants,
        )
        return self._runs.setdefault(tuple(each.outputs for each in variants.values()), run)

    def add_gate(self, task: TaskId) -> Node:
        chain = self.pipeline.chain
        in_float = self.pipeline.float_run("validation")

        def judged(
            scores: Mapping[str, Result], floats: Mapping[str, Result], indexed: Result, eval_files: Result
        ) -> Asking[Step]:
            built = None
            if all(Score.load(each.files).value is not None for each in scores.values()):
                run = yield from self.run()
                built = in_folders((yield from run.ask(chain.names)))
            return JudgePipeline(
                pipeline=chain.name,
                index=indexed[in_float.pictures.index],
                labels=eval_files.files.get(Labels.FILE),
                stages=chain.described(floats),
                floats=in_folders(floats),
                built=built,
                scores={name: each[Score.FILE] for name, each in scores.items()},
                gate=Limits(**self.pipeline.settings.gate.model_dump()),
            ).step(BASE)

        return self.pipeline.graph.node(
            task,
            scores={name: stage.gate for name, stage in self._stages.items()},
            floats={name: in_float.stored(name) for name in chain.names},
            indexed=in_float.pictures.node,
            eval_files=chain.stages[chain.first].subject.validation.files,
            after=(self.pipeline.dataset_check(),),
            verdict=self._verdict,
        )(judged)

    def _verdict(self, judged: Result) -> None:
        score = Score.load(judged.files)
        if not score.failures:
            return
        lines = list(score.failures)
        if score.accuracy == "lost":
            lines[0] = f"The gate failed: {lines[0]}"
            lines += self._ways_out(StageScores.load(judged.files).scores)
        raise BuildError("\n".join(lines))

    def _ways_out(self, scores: Mapping[str, Score]) -> Iterator[str]:
        """Yields each stage's most precise build. An earlier stage comes first, since its errors move every crop."""
        for name, stage in self._stages.items():
            ways = [way for way in stage.declared.ways_out if way.suits(scores[name]) and not way.advice_only]
            if not is_quantized(scores[name].precision):
                ways = [way for way in ways if not way.quantizes_again]
            if ways:
                way = replace(ways[-1], name=f"{name} with {ways[-1].name}")
                yield from lines_to_paste([way], name, stage.declared.subject.target)
