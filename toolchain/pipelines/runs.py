"""The nodes that take some pictures through a pipeline, in float or as built. Each is added when it is first needed."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache

from toolchain.data.nodes import Part
from toolchain.engine.graph import Asking, Graph, Node, Result, Step, TaskId, lineage
from toolchain.errors import BuildError
from toolchain.pipelines.crops import Crops
from toolchain.pipelines.requests import CROPS, CUTS, OWN_VALIDATION, CutCrops, StageRun
from toolchain.records.artifact import RunInfo
from toolchain.records.codec import Files
from toolchain.records.contract import Contract
from toolchain.records.dataset import DatasetIndex
from toolchain.records.files import OUTPUTS, REFERENCE, SAMPLES, TAIL, EvalFiles, FileSet
from toolchain.records.frozen import Frozen
from toolchain.records.pipeline import Join
from toolchain.records.reading import Decoding
from toolchain.sources.environments import BASE
from toolchain.targets.base import Variant
from toolchain.validate.model import ModelGraph
from toolchain.validate.other_samples import on_other_samples


class Stage(Frozen, kw_only=True):
    """A model, with the nodes that say how its answers are made."""

    subject: ModelGraph
    decoding: Node
    origin: Node  # with its class names


class Chain(Frozen, kw_only=True):
    """A pipeline's models, and how they are joined."""

    name: str
    parents: Mapping[str, str]  # of the later stages, in order
    stages: Mapping[str, Stage]  # each is there from when its model has been added
    join: Callable[[str], Node]  # gives a later stage's join.json

    @property
    def first(self) -> str:
        return next(iter(self.parents.values()))

    @property
    def names(self) -> list[str]:
        return [self.first, *self.parents]

    def before(self, stage: str) -> list[str]:
        """Lists the stages through which a picture reaches this one."""
        if stage not in self.parents:
            return []
        return [*self.before(self.parents[stage]), self.parents[stage]]

    def described(self, results: Mapping[str, Result]) -> list[StageRun]:
        """Describes stages for a worker, from the results of their `Run.stored`."""
        return [
            StageRun(
                name=name,
                reading=self.stages[name].subject.scoring.reading,
                decoding=Decoding.load(result.files),
                join=Join.find(result.files),
            )
            for name, result in results.items()
        ]


def in_folders(results: Mapping[str, Result]) -> Files:
    """Returns several stages' files, each under its stage's name."""
    return {f"{stage}/{name}": path for stage, result in results.items() for name, path in result.files.items()}


def reading_files(eval_files: Result) -> Files:
    """Picks the files of a model's own validation that are needed to read its outputs."""
    files = EvalFiles(eval_files.files).only(Contract.FILE, TAIL, REFERENCE)
    files |= {name: path for name, path in eval_files.files.items() if name.startswith(EvalFiles.CODE)}
    return {OWN_VALIDATION + name: path for name, path in files.items()}


class Run:
    """One pass of some pictures through all the stages of a pipeline."""

    def __init__(
        self,
        chain: Chain,
        graph: Graph,
        *,
        label: str,
        pictures: Part,
        samples: Node,
        variants: Mapping[str, Variant] | None = None,
    ) -> None:
        """Prepares a run of all the stages on some pictures.

        `samples` are the first stage's, of the `pictures`. Without `variants`, the float models run.
        """
        self.pictures = pictures
        self._chain = chain
        self._graph = graph
        self._label = label
        self._samples = samples
        self._variants = variants
        self.crops = cache(self._add_crops)
        self.stored = cache(self._add_stored)

    def ask(self, stages: Iterable[str]) -> Asking[dict[str, Result]]:
        """Asks for the stored outputs of these stages."""
        results = {}
        for stage in stages:
            results[stage] = yield self.stored(stage)
        return results

    def _task(self, step: str, stage: str) -> TaskId:
        return TaskId(step, self._chain.name, stage, self._label)

    def _add_crops(self, stage: str) -> Node:
        """Returns the node that cuts what a later stage sees."""
        chain = self._chain

        def cut(indexed: Result, images: Result, earlier: Mapping[str, Result], join: Result) -> Step:
            index = self.pictures.read(indexed)
            if index.kind != "images":
                raise BuildError(
                    f"The pipeline {chain.name} cuts its crops from image files, but the dataset "
                    f"{self.pictures.data.name!r} has arrays, or a `loader`.",
                    f"Give {chain.first} datasets of images.",
                )
            return CutCrops(
                index=indexed[self.pictures.index],
                images={each.file: images[each.file] for each in index.samples},
                earlier=chain.described(earlier),
                files=in_folders(earlier),
                stage=stage,
                join=Join.load(join.files),
            ).step(BASE)

        return self._graph.node(
            self._task("crop", stage),
            indexed=self.pictures.node,
            images=self.pictures.data.files,
            earlier={name: self.stored(name) for name in chain.before(stage)},
            join=chain.join(stage),
        )(cut)

    def _add_stored(self, stage: str) -> Node:
        """Returns the node that hands on a stage's outputs, with all that reads them."""
        own = self._chain.stages[stage]
        samples = self._samples_of(stage)

        def stored(
            run: Result, eval_files: Result, decoding: Result, join: Result | None, tails: Mapping[Node, Result]
        ) -> Asking[Result]:
            files = {**reading_files(eval_files), Decoding.FILE: decoding[Decoding.FILE]}
            if OUTPUTS in run.files:
                files[OUTPUTS] = run[OUTPUTS]
                files[CUTS] = (yield samples)[SAMPLES]
                if own.subject.kind.gives_picture:
                    cut = yield self.crops(stage)
                    files |= {name: path for name, path in cut.files.items() if name.startswith(CROPS)}
            elif about := RunInfo.find(run.files):
                raise BuildError(f"Nothing here can run {stage}.", about.note or "")
            for each in tails.values():  # a compiler may have left more to the host than the model that it was given
                files |= FileSet(each.files).only(TAIL)
            if join:
                files |= join.files
            return Result(files)

        return self._graph.node(
            self._task("stored", stage),
            run=self._add_outputs(stage, samples),
            eval_files=own.subject.validation.files,
            decoding=own.decoding,
            join=self._chain.join(stage) if stage in self._chain.parents else None,
            tails={node: node for node in self._with_tails(stage)},
        )(stored)

    def _with_tails(self, stage: str) -> list[Node]:
        if self._variants is None:
            return [self._chain.stages[stage].subject.validation.files]
        variant = self._variants[stage]
        if variant.compiled in lineage([variant.outputs]):
            return [variant.model, variant.compiled]
        return [variant.model]

    def _samples_of(self, stage: str) -> Node:
        """Returns the node with a stage's samples.

        Those of a later stage are only made when they are asked for, since it may get no crop.
        """
        if stage == self._chain.first:
            return self._samples
        subject = self._chain.stages[stage].subject
        if self.crops(stage) in subject.parts["validation"].node.needs:  # it is validated on these very crops
            return subject.validation.samples
        part = f"{self._chain.name}/{self._label}/all"
        crops = Crops(self._graph.aside(), name=stage, part=part, cut=self.crops(stage))
        return crops.add_samples(stage, subject.contract, crops.whole)

    def _add_outputs(self, stage: str, samples: Node) -> Node:
        validation = self._chain.stages[stage].subject.validation
        if samples is validation.samples:
            return self._variants[stage].outputs if self._variants else validation.reference
        running = self._running(stage, samples)
        task = self._task("follow", stage)
        if stage == self._chain.first:
            return self._graph.node(task, samples)(lambda _: running)

        @self._graph.node(task, cut=self.crops(stage))
        def outputs(cut: Result) -> Node | Result:
            return running if DatasetIndex.load(cut.files).samples else Result({})

        return outputs

    def _running(self, stage: str, samples: Node) -> Node:
        """Returns a node that runs a stage on these samples, just as its own validation runs it."""
        subject = self._chain.stages[stage].subject
        if self._variants is None:
            usual = subject.validation.reference
            kept = [subject.loaded]
        else:
            usual = self._variants[stage].outputs
            kept = [self._variants[stage].compiled, self._variants[stage].model]
        return on_other_samples(
            usual,
            usual=subject.validation.samples,
            samples=samples,
            kept=kept,
            scope=("follow", self._chain.name, self._label),
            digests=True,
        )
