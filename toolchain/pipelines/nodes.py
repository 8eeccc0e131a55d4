"""One pipeline's joins, its runs in float, and the crops on which its later stages calibrate and validate."""

from collections.abc import Mapping
from functools import cache

from toolchain.config.project import Project
from toolchain.data.nodes import Data
from toolchain.engine.graph import DIST, Graph, Node, Result, Step, TaskId
from toolchain.errors import BuildError
from toolchain.pipelines.crops import Crops
from toolchain.pipelines.layout import parents_of
from toolchain.pipelines.requests import CUTS, CutCrops, SettleJoin, StageRun
from toolchain.pipelines.runs import Chain, Run, Stage, reading_files
from toolchain.records.contract import Contract
from toolchain.records.dataset import FEWEST_TO_CALIBRATE, FEWEST_TO_VALIDATE, DatasetIndex
from toolchain.records.files import CLASS_NAMES, OUTPUTS, REFERENCE, TAIL, FileSet
from toolchain.records.reading import Decoding
from toolchain.sources.environments import BASE


class Pipeline:
    def __init__(self, graph: Graph, project: Project, name: str, stages: Mapping[str, Stage]) -> None:
        """Starts a pipeline whose models may not be in the graph yet.

        `stages` gains each model as it is added, so a later one can be given crops before it is there itself.
        """
        self.name = name
        self.graph = graph
        self.settings = project.pipelines[name]
        self.chain = Chain(name=name, parents=parents_of(project, name), stages=stages, join=cache(self._add_join))
        self.float_run = cache(self._float_run)
        self.dataset_check = cache(self._add_dataset_check)
        self._tasks = {stage: project.models[stage].task for stage in self.settings.stages}
        self._contracts: dict[str, Node] = {}

    def crops_for(self, stage: str, contract: Node, use: str) -> Crops | None:
        """Returns the crops that the float models find for a later stage, in the first stage's pictures of one use.

        Returns None if the first stage has no such pictures. It has kept its validation pictures out of calibration, so
        their crops are apart too.
        """
        self._contracts[stage] = contract
        if use not in self.chain.stages[self.chain.first].subject.parts:
            return None
        run = self.float_run(use)

        @self.graph.node(TaskId("enough-crops", self.name, stage, use), cut=run.crops(stage), indexed=run.pictures.node)
        def enough(cut: Result, indexed: Result) -> Result:
            self._refuse_too_few(stage, use, DatasetIndex.load(cut.files), len(run.pictures.read(indexed).samples))
            return cut

        return Crops(
            self.graph,
            name=f"crops of {run.pictures.data.name}",
            part=f"{self.name}/{use}",
            cut=enough,
            index=CutCrops.FOR_CALIBRATION if use == "calibration" else DatasetIndex.FILE,
        )

    def _float_run(self, use: str) -> Run:
        first = self.chain.stages[self.chain.first].subject
        samples = first.calibration if use == "calibration" else first.validation.samples
        assert samples
        return Run(self.chain, self.graph, label=use, pictures=first.parts[use], samples=samples)

    def _add_dataset_check(self) -> Node:
        """Returns the node that refuses a later stage to which a bundle would give no image."""
        validated_on = {
            stage: self.chain.stages[stage].subject.parts["validation"].data for stage in self.chain.parents
        }
        named = {stage: data.whole for stage, data in validated_on.items() if isinstance(data, Data)}

        def checked(indexed: Mapping[str, Result]) -> Result:
            for stage, whole in named.items():
                if whole.read(indexed[stage]).kind == "arrays":
                    raise BuildError(
                        f"The pipeline {self.name} gives {stage} images, but {stage} is validated on the ready-made "
                        f"arrays of {whole.data.name!r}, so nothing checks its resizing and colour order.",
                        f"Give {stage} datasets of images, or none: it then uses the pipeline's crops.",
                    )
            return Result({})

        indexed = {stage: whole.node for stage, whole in named.items()}
        return self.graph.node(TaskId("stage-data", self.name), indexed=indexed, preflight=True)(checked)

    def _add_join(self, stage: str) -> Node:
        parent = self.chain.stages[self.chain.parents[stage]]
        settings = self.settings.join_of(stage)
        has_class_names = any(isinstance(each, str) for each in settings.classes or ())

        def settled(eval_files: Result, decoding: Result, contract: Result, origin: Result | None) -> Step:
            name = parent.subject.name
            files = {
                **reading_files(eval_files),
                **FileSet(eval_files.files).only(TAIL),
                OUTPUTS: eval_files[REFERENCE],
                CUTS: eval_files[REFERENCE],
            }
            return SettleJoin(
                pipeline=self.name,
                stage=stage,
                task=self._tasks[stage],
                contract=contract[Contract.FILE],
                parent=StageRun(
                    name=name,
                    reading=parent.subject.scoring.reading,
                    decoding=Decoding.load(decoding.files),
                    join=None,
                ),
                files=files,
                class_names=origin.files.get(DIST + CLASS_NAMES) if origin else None,
                chosen=settings.model_dump(mode="json", exclude_none=True, exclude={"parent"}),
            ).step(BASE)

        return self.graph.node(
            TaskId("join", self.name, stage),
            eval_files=parent.subject.validation.files,
            decoding=parent.decoding,
            contract=self._contracts.get(stage) or self.chain.stages[stage].subject.contract,
            origin=parent.origin if has_class_names else None,
        )(settled)

    def _refuse_too_few(self, stage: str, use: str, crops: DatasetIndex, looked_at: int) -> None:
        count = len(crops.samples)
        pictures = len({each.group for each in crops.samples})
        least = FEWEST_TO_CALIBRATE if use == "calibration" else FEWEST_TO_VALIDATE
        if count >= least and pictures >= FEWEST_TO_VALIDATE:
            return
        dataset = self.float_run(use).pictures.data.name
        raise BuildError(
            f"{stage} has too few crops for its {use}: {self.chain.parents[stage]} gives it {count:,}, from "
            f"{pictures:,} of the {looked_at:,} {use} pictures in the dataset {dataset!r}. It needs at least {least} "
            f"from {FEWEST_TO_VALIDATE} different pictures, and better a hundred.",
            f"Add pictures that show such objects, check what [pipelines.{self.name}.join.{stage}] leaves out, or "
            f"give {stage} a `{use}` set of its own.",
        )
