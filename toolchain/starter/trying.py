"""The steps of a trial: the samples that will calibrate, their labels read in each likely way, and the trial itself."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from toolchain.config.schema import Dataset
from toolchain.data.nodes import Data, Part
from toolchain.data.pictures.nodes import kept_apart
from toolchain.engine.graph import Graph, Node, Result, Step, TaskId
from toolchain.errors import BuildError
from toolchain.kinds.base import installed_kinds
from toolchain.records.codec import Files, Json
from toolchain.records.dataset import DatasetIndex, Labels
from toolchain.records.files import MODEL, TAIL, EvalFiles, ModelFiles
from toolchain.records.source import Signature
from toolchain.sources.environments import BASE
from toolchain.sources.lockfile import Lockfile
from toolchain.starter.datasets import Sets
from toolchain.starter.guesses import entrant_for, fitting_tasks, tasks_by_likelihood
from toolchain.starter.requests import AS_GIVEN, ArrayShapes, Findings, MeasureArrays, Try

# The likely ways to number the labels, as changes to a dataset.
LABELLINGS: dict[str, Json] = {AS_GIVEN: {}, "offset 1": {"label_offset": 1}, "offset -1": {"label_offset": -1}}


class Trying:
    def __init__(self, graph: Graph, sets: Sets, root: Path, make: Callable[[Node], Result]) -> None:
        self._graph = graph
        self._sets = sets
        self._root = root
        self._make = make
        tables = zip(("calibration", "validation"), sets.tables.items(), strict=False)
        datasets = {use: self._data(name, table) for use, (name, table) in tables}
        self._parts = kept_apart(graph, TaskId("overlap", "init"), datasets)  # as the build will divide them
        self._renumbered: dict[str, Part] = {}
        self._labels: dict[str, Path] = {}
        self._problems: dict[str, str] = {}  # by task: why it cannot read the labels
        self.has_labels = sets.labels_are_meant  # or else files beside the images have turned out to be some

    def samples(self) -> DatasetIndex:
        """Checks every sample, and that any labels that were named exist. Gives the samples that will calibrate."""
        part = self._part(AS_GIVEN)
        if self._sets.labels_are_meant and part.data.settings.labels and part.data.label_files:
            self._make(part.data.label_files)
        return part.read(self._make(part.node))

    def array_shapes(self) -> ArrayShapes:
        part = self._part(AS_GIVEN)
        request = MeasureArrays(array=self._sample_files(), index=self._make(part.node)[part.index])
        return ArrayShapes.load(self._run("shapes", request.step(BASE)))

    def findings(self, imported: Result, task: str | None, decode: Json) -> Findings:
        """Tries the model as this task, or else as each that it may have. `decode` has the keys that are given."""
        model = Signature.load(imported.files)
        tasks = [task] if task else tasks_by_likelihood(model)
        likely = [task] if task else fitting_tasks(model)
        labellings = {each: self._labellings(each, is_likely=each in likely) for each in tasks}
        labelled = [each for each in tasks if labellings[each]] or self._tasks_of_validation_labels(tasks)
        self.has_labels |= bool(labelled)
        kinds = installed_kinds()
        tasks = sorted(labelled, key=lambda each: not kinds[each].labels_tell_task) or tasks
        entrants = [
            entrant_for(each, model, decode=decode, labellings=labellings[each], fits=each in likely) for each in tasks
        ]

        part = self._part(AS_GIVEN)
        request = Try(
            model=ModelFiles(imported.files).only(MODEL, TAIL, Signature.FILE),
            image=self._sample_files(),
            index=self._make(part.node)[part.index],
            labels=self._labels,
            entrants=entrants,
        )
        found = Findings.load(self._run("settings", request.step(BASE)))
        # A task that has no decoder to blame, and does not fit even so, is not the model's.
        if not (found.is_understood or labelled or task or any(kinds[each].decoders for each in likely)):
            found = replace(found, task=None)
        if self._sets.labels_are_meant and not labelled:
            return replace(found, labels_problem=self._problems.get(found.task or tasks[0]))
        return found

    def _tasks_of_validation_labels(self, tasks: list[str]) -> list[str]:
        """Lists those that can read them, where only that set has any. Nothing is scored on them."""
        part = self._parts["validation"]
        readers = []
        for task in tasks if len(self._sets.tables) > 1 and self._sets.labels_are_meant else ():
            with suppress(BuildError):
                if (node := part.data.add_labels(task, installed_kinds()[task].labels, part)) and self._make(node):
                    readers.append(task)
        return readers

    def _labellings(self, task: str, *, is_likely: bool) -> list[str]:
        """Reads the labels as a task's, and lists the ways to number them in which that works."""
        kind = installed_kinds()[task]
        if not self._part(AS_GIVEN).data.settings.labelled:
            return []
        # Images may lie in folders for any reason, so only a model that looks like a classifier takes those as classes.
        may_be_classes = self._sets.labels_are_meant or is_likely or (kind.refines and self._has_read(kind.refines))
        if not (may_be_classes or kind.labels.places) or not self._read(task, AS_GIVEN):
            return []
        others = list(LABELLINGS)[1:] if kind.has_classes else []
        return [AS_GIVEN, *(way for way in others if self._read(task, way))]

    def _has_read(self, task: str) -> bool:
        return any(name.startswith(f"{task}/") for name in self._labels)

    def _read(self, task: str, way: str) -> bool:
        form = installed_kinds()[task].labels
        part = self._part(way)
        node = part.data.add_labels(task, form, part)
        try:
            files = dict(self._make(node).files) if node else {}
        except BuildError as error:
            self._problems.setdefault(task, str(error))
            return False
        if form.images and (masks := part.data.label_files):
            files = {EvalFiles.MASKS + name: self._make(masks)[name] for name in Labels.load(files).labels} | files
        self._labels |= {f"{task}/{way}/{name}": path for name, path in files.items()}
        return True

    def _part(self, way: str) -> Part:
        """Gives the samples that will calibrate, with their labels numbered in one way."""
        if way == AS_GIVEN:
            return self._parts["calibration"]
        if way not in self._renumbered:
            name, table = next(iter(self._sets.changed(**LABELLINGS[way]).items()))
            data = self._data(f"{name}, {way}", table)
            self._renumbered[way] = replace(self._parts["calibration"], data=data, name=data.name)
        return self._renumbered[way]

    def _sample_files(self) -> Files:
        part = self._part(AS_GIVEN)
        files = self._make(part.data.files)
        return {each.file: files[each.file] for each in part.read(self._make(part.node)).samples}

    def _run(self, name: str, step: Step) -> Files:
        return self._make(Node(TaskId("try", name), lambda: step)).files

    def _data(self, name: str, table: Dataset) -> Data:
        return Data(self._graph, name, table, self._root, Lockfile(self._root), has_pairs=self._sets.has_pairs)
