"""The steps of a trial: the samples that will calibrate, their labels read in each likely way, and the trial itself."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from toolchain.config.schema import Dataset
from toolchain.data.dataset_files import Usage
from toolchain.data.nodes import Data, Part
from toolchain.data.pictures.nodes import kept_apart
from toolchain.engine.graph import Graph, Node, Result, Step, TaskId
from toolchain.errors import BuildError, abbreviate
from toolchain.kinds.base import installed_kinds
from toolchain.records.codec import Files, Json
from toolchain.records.dataset import DatasetIndex, Labels
from toolchain.records.files import MODEL, TAIL, EvalFiles, ModelFiles
from toolchain.records.source import Signature
from toolchain.sources.environments import BASE
from toolchain.sources.lockfile import Lockfile
from toolchain.starter.datasets import Sets
from toolchain.starter.guesses import GENERIC, fitting_tasks, possible_task, tasks_by_likelihood
from toolchain.starter.labels import LabelUse, are_plainly_labels, possible_labels, twin_folders
from toolchain.starter.requests import AS_GIVEN, ArrayShapes, Findings, MeasureArrays, Try

# The likely ways to number the labels, as changes to a dataset.
LABELLINGS: dict[str, Json] = {AS_GIVEN: {}, "offset 1": {"label_offset": 1}, "offset -1": {"label_offset": -1}}


class TrialSteps:
    """The steps that `init` runs on a model's datasets."""

    def __init__(self, graph: Graph, sets: Sets, root: Path, make: Callable[[Node], Result]) -> None:
        self._graph = graph
        self._sets = sets
        self._root = root
        self._make = make
        tables = zip(("calibration", "validation"), sets.tables.items(), strict=False)
        datasets = {use: self._data(name, table) for use, (name, table) in tables}
        self.parts = kept_apart(graph, TaskId("overlap", "init"), datasets)  # as the build will divide them
        self._renumbered: dict[str, Part] = {}
        self._labels: dict[str, Path] = {}
        self._problems: dict[str, str] = {}  # by task: why it cannot read the labels
        self._is_read_by: dict[str, bool] = {}  # of the tasks for which that was tried

    def samples(self) -> DatasetIndex:
        """Checks every sample, and that any labels that were named exist. Gives the samples that will calibrate."""
        part = self._part(AS_GIVEN)
        if self._sets.labels_are_meant and part.data.settings.labels and part.data.label_files:
            self._make(part.data.label_files)
        return part.read(self._make(part.node))

    def array_shapes(self) -> ArrayShapes:
        """Returns the shapes of samples that are arrays."""
        part = self._part(AS_GIVEN)
        request = MeasureArrays(array=self._sample_files(), index=self._make(part.node)[part.index])
        return ArrayShapes.load(self._run("shapes", request.step(BASE)))

    def findings(self, imported: Result, task: str | None, decode: Json) -> Findings:
        """Tries the model as this task, or else as each that it may have. `decode` has the keys that are given."""
        model = Signature.load(imported.files)
        tasks = [task] if task else tasks_by_likelihood(model)
        likely = [task] if task else fitting_tasks(model)
        labellings = self._read_labels(tasks, likely=likely)
        labelled = [each for each in tasks if self._is_read_by.get(each)]
        kinds = installed_kinds()
        tasks = sorted(labelled, key=lambda each: not kinds[each].labels_tell_task) or tasks
        possible_tasks = [
            possible_task(each, model, decode=decode, labellings=labellings[each], fits=each in likely)
            for each in tasks
        ]

        part = self._part(AS_GIVEN)
        request = Try(
            model=ModelFiles(imported.files).only(MODEL, TAIL, Signature.FILE),
            image=self._sample_files(),
            index=self._make(part.node)[part.index],
            labels=self._labels,
            possible_tasks=possible_tasks,
        )
        found = Findings.load(self._run("settings", request.step(BASE)))
        # A task that has no decoder to blame, and does not fit even so, is not the model's.
        if not (found.is_understood or labelled or task or any(kinds[each].decoders for each in likely)):
            found = replace(found, task=None)
        return found

    def label_use(self, task: str | None) -> LabelUse:
        """Says what becomes of the labels, once the task is settled. It is None where nothing suggests one."""
        kind = installed_kinds()[task or GENERIC]
        if task and not kind.is_generic and task not in self._is_read_by:
            self._read_labels([task], likely=[task])
        if any(self._is_read_by.values()):
            return LabelUse(are_kept=True, are_read=True)

        problem = self._problems.get(task) if task else next(iter(self._problems.values()), None)
        if self._sets.labels_are_meant:
            return LabelUse(are_kept=True, problem=problem)
        nodes = [part.data.label_files for part in self.parts.values()]
        listings = [self._make(node).files for node in nodes if node]
        if any(map(are_plainly_labels, listings)):
            return LabelUse(are_kept=True, problem=problem)

        note = None
        twins = next(filter(None, map(twin_folders, listings)), None)
        texts = sorted({name for files in listings for name in possible_labels(files)})
        if twins and kind.labels.images:
            note = (
                f"All of {twins[0]} and {twins[1]} were taken as inputs. "
                "If one of them holds the targets, give it as --labels, and the other as --data."
            )
        elif texts and problem:
            note = f"No labels are used, for none could be read from {abbreviate(texts)}:\n{problem}"
        return LabelUse(are_kept=False, note=note)

    def _read_labels(self, tasks: list[str], *, likely: list[str]) -> dict[str, list[str]]:
        """Reads the labels as each task's, and lists the ways to number them in which that works.

        Where only the validation set has any, they tell which tasks can read them. Nothing is scored on them.
        """
        labellings: dict[str, list[str]] = {task: [] for task in tasks}
        tried = []
        for task in tasks:
            if self._may_read(task, is_likely=task in likely):
                tried.append(task)
                labellings[task] = self._labellings(task)
                self._is_read_by[task] = bool(labellings[task])
        if len(self._sets.tables) > 1 and not any(labellings.values()):
            for task in tried:
                self._is_read_by[task] = bool(self._labels_of(task, self.parts["validation"]))
        return labellings

    def _may_read(self, task: str, *, is_likely: bool) -> bool:
        """Tells whether a task may read the labels.

        Samples may lie in folders for any reason, so those are classes only to what looks like a classifier.
        """
        kind = installed_kinds()[task]
        is_relative_of_reader = self._is_read_by.get(kind.refines or "", False)
        return self._sets.labels_are_meant or kind.labels.places or is_likely or is_relative_of_reader

    def _labellings(self, task: str) -> list[str]:
        if not self._read(task, AS_GIVEN):
            return []
        others = list(LABELLINGS)[1:] if installed_kinds()[task].has_classes else []
        return [AS_GIVEN, *(way for way in others if self._read(task, way))]

    def _read(self, task: str, way: str) -> bool:
        """Reads the labels for the trial, and tells whether that worked."""
        part = self._part(way)
        files = self._labels_of(task, part)
        if files and installed_kinds()[task].labels.images and (masks := part.data.label_files):
            files = {EvalFiles.MASKS + name: self._make(masks)[name] for name in Labels.load(files).labels} | files
        self._labels |= {f"{task}/{way}/{name}": path for name, path in files.items()}
        return bool(files)

    def _labels_of(self, task: str, part: Part) -> dict[str, Path]:
        """Gives the files of a part's labels, as a task reads them. It gives none where the task cannot."""
        form = installed_kinds()[task].labels
        node = part.data.add_labels(task, form, part)
        if node is None:
            return {}
        try:
            files = dict(self._make(node).files)
        except BuildError as error:
            self._problems.setdefault(task, str(error))
            return {}
        if self._sets.labels_are_meant or form.places:
            return files
        first, *others = Labels.load(files).labels
        return {} if all(each == first for each in others) else files  # a folder that holds all the images is no class

    def _part(self, way: str) -> Part:
        """Gives the samples that will calibrate, with their labels numbered in one way."""
        if way == AS_GIVEN:
            return self.parts["calibration"]
        if way not in self._renumbered:
            name, table = next(iter(self._sets.changed(**LABELLINGS[way]).items()))
            data = self._data(f"{name}, {way}", table)
            self._renumbered[way] = replace(self.parts["calibration"], data=data, name=data.name)
        return self._renumbered[way]

    def _sample_files(self) -> Files:
        part = self._part(AS_GIVEN)
        files = self._make(part.data.files)
        return {each.file: files[each.file] for each in part.read(self._make(part.node)).samples}

    def _run(self, name: str, step: Step) -> Files:
        return self._make(Node(TaskId("try", name), lambda: step)).files

    def _data(self, name: str, table: Dataset) -> Data:
        usage = Usage(has_pairs=self._sets.has_pairs)
        return Data(
            graph=self._graph,
            name=name,
            settings=table,
            root=self._root,
            lockfile=Lockfile(self._root),
            usage=usage,
        )
