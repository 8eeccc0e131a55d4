"""The steps of a trial: the samples that will calibrate, their labels read in each likely way, and the trial itself."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from toolchain.config.schema import Dataset
from toolchain.data.nodes import Data, Part
from toolchain.data.pictures.nodes import kept_apart
from toolchain.engine.graph import Graph, Node, Result, TaskId
from toolchain.errors import BuildError
from toolchain.kinds.base import installed_kinds, reading_of
from toolchain.kinds.classes import model_classes
from toolchain.records.codec import Json, Symbol
from toolchain.records.dataset import Labels
from toolchain.records.files import MODEL, TAIL, EvalFiles, ModelFiles
from toolchain.records.source import Signature
from toolchain.sources.environments import BASE
from toolchain.sources.lockfile import Lockfile
from toolchain.starter.datasets import Sets
from toolchain.starter.guesses import guess_decoder, guess_preset
from toolchain.starter.requests import Entrant, Finding, Findings, Try

AS_GIVEN = "as given"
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
        self._problems: list[str] = []

    def has_pixels(self) -> bool:
        """Whether the samples are images or uint8 arrays, whose scaling models.toml must state."""
        part = self._part(AS_GIVEN)
        return part.read(self._make(part.node)).kind != "arrays"

    def findings(self, imported: Result, tasks: list[str]) -> Findings:
        """`tasks` are in the order of their likelihood."""
        model = Signature.load(imported.files)
        part = self._part(AS_GIVEN)
        ways = list(LABELLINGS) if part.data.settings.labelled else []
        entrants = [self._entrant(task, model, list(self._readable(task, ways))) for task in tasks]
        unseen = None if any(each.labellings for each in entrants) else self._task_of_validation_labels(tasks)
        entrants = [each for each in entrants if unseen in (None, each.reading.task)]
        indexed, files = self._make(part.node), self._make(part.data.files)
        request = Try(
            model=ModelFiles(imported.files).only(MODEL, TAIL, Signature.FILE),
            image={each.file: files[each.file] for each in part.read(indexed).samples},
            index=indexed[part.index],
            labels=self._labels,
            entrants=entrants,
        )
        found = Findings.load(self._make(Node(TaskId("try", "settings"), lambda: request.step(BASE))).files)
        if unseen:
            return replace(found, settled=found.settled | {"labels": Finding(AS_GIVEN, "makers", {})})
        if "labels" in found.settled:
            return found
        return replace(found, labels_problem=found.labels_problem or next(iter(self._problems), None))

    def _task_of_validation_labels(self, tasks: list[str]) -> str | None:
        """Where only that set has any. Their form tells the task, and nothing is scored on them."""
        if len(self._sets.tables) == 1 or not self._sets.labels_are_meant:
            return None
        part = self._parts["validation"]
        for task in tasks:
            with suppress(BuildError):
                if (node := part.data.add_labels(task, installed_kinds()[task].labels, part)) and self._make(node):
                    return task
        return None

    def _readable(self, task: str, ways: list[str]) -> Iterator[str]:
        form = installed_kinds()[task].labels
        for way in ways:
            part = self._part(way)
            node, masks = part.data.add_labels(task, form, part), part.data.label_files
            try:
                files = dict(self._make(node).files) if node else {}
            except BuildError as error:
                self._problems.append(str(error))
                continue
            if form.images and masks:
                files = {EvalFiles.MASKS + name: self._make(masks)[name] for name in Labels.load(files).labels} | files
            self._labels |= {f"{task}/{way}/{name}": path for name, path in files.items()}
            yield way

    def _part(self, way: str) -> Part:
        """The samples that will calibrate, with their labels numbered in one way."""
        if way == AS_GIVEN:
            return self._parts["calibration"]
        if way not in self._renumbered:
            name, table = next(iter(self._sets.changed(**LABELLINGS[way]).items()))
            data = self._data(f"{name}, {way}", table)
            self._renumbered[way] = replace(self._parts["calibration"], data=data, name=data.name)
        return self._renumbered[way]

    def _data(self, name: str, table: Dataset) -> Data:
        return Data(self._graph, name, table, self._root, Lockfile(self._root))

    def _entrant(self, task: str, model: Signature, ways: list[str]) -> Entrant:
        kind = installed_kinds()[task]
        first = guess_decoder(model, kind)
        fitting = [each.decoder for each in kind.readings(model) if not each.head] or list(kind.decoders)
        names = list(dict.fromkeys(name for name in (first, *fitting) if name)) or [""]
        return Entrant(
            reading=reading_of(task),
            presets={name: guess_preset(model, kind, name) for name in names},
            classes={name: model_classes(model, kind, name or None) for name in names},
            metric=Symbol(kind.metric),
            evidence=Symbol(kind.evidence) if kind.evidence else None,
            labellings=ways,
        )
