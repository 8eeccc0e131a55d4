"""The graph from a dataset's files to its checked index, its labels and its samples."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Protocol

from toolchain.config.schema import Dataset
from toolchain.data.checking import plan_check
from toolchain.data.dataset_files import DatasetFiles, Usage
from toolchain.data.file_kinds import is_array, is_image, is_sound
from toolchain.data.pairs import is_picture
from toolchain.data.requests import LabelsAsText, LabelsOfTexts, MakeSamples, ReadLabels, ReadRowTexts
from toolchain.data.rows import SampleFiles
from toolchain.data.tiling import largest_for
from toolchain.data.usercode import code_files
from toolchain.engine.environments import HOST
from toolchain.engine.graph import Graph, Node, Plan, Result, Step, TaskId, remembered
from toolchain.errors import BuildError
from toolchain.records.codec import Files, Symbol
from toolchain.records.contract import Contract
from toolchain.records.dataset import DatasetIndex, Texts
from toolchain.records.files import SPECTROGRAM
from toolchain.records.frozen import Frozen
from toolchain.records.tokens import TOKENIZER
from toolchain.sources.environments import BASE
from toolchain.sources.locations import parse_location
from toolchain.sources.lockfile import Lockfile


class LabelForm(Frozen):
    """What a task's labels are, and the function that reads them."""

    reader: str = "toolchain.data.workers.labels.reading:read_class_numbers"  # from a Labelling to what is Found
    places: bool = False  # they are places in whole images
    images: bool = False  # they are image files
    pairs: bool = False  # those may lie among the samples, and are then told from them by their names


class SampleSource(Protocol):
    """Where a model's samples come from: a dataset, or the crops that an earlier stage of a pipeline finds."""

    name: str
    settings: Dataset
    whole: "Part"

    @property
    def files(self) -> Node:
        """The node that hands on the files of its samples."""

    @property
    def label_files(self) -> Node | None: ...

    @property
    def class_files(self) -> Node | None: ...

    def add_labels(self, model: str, form: LabelForm, part: "Part") -> Node | None: ...

    def add_samples(self, model: str, contract: Node, part: "Part") -> Node: ...


class Part(Frozen, kw_only=True):
    """A dataset, or the share of one that calibrates or validates."""

    data: SampleSource
    name: str
    node: Node
    index: str = DatasetIndex.FILE
    use: str | None = None  # such as calibration

    @cached_property
    def read(self) -> Callable[[Result], DatasetIndex]:
        """A function that reads the part's index from its node's result, once for all models."""
        return remembered(lambda indexed: DatasetIndex.read(indexed[self.index]))


class Data:
    """One dataset's nodes, each added when a model first needs it."""

    def __init__(
        self, graph: Graph, name: str, settings: Dataset, root: Path, lockfile: Lockfile, *, usage: Usage | None = None
    ) -> None:
        self.name = name
        self.settings = settings
        self._graph = graph
        self._root = root
        self._source = DatasetFiles(
            graph=graph,
            name=name,
            settings=settings,
            root=root,
            lockfile=lockfile,
            usage=usage or Usage(),
        )
        # Models that use the dataset alike share these plans, and so the work of planning.
        self._labels_plan = cache(self._make_labels_plan)
        self._files_plan = cache(self._make_files_plan)
        indexed = graph.node(
            TaskId("data", name),
            preflight=True,
            texts=self._add_row_texts(),
            unpacked=self._source.unpacked,
            members=self._source.members,
            identified=self._source.identified,
        )(self._plan_index)
        self.whole = Part(data=self, name=name, node=indexed)

    @cached_property
    def files(self) -> Node:
        """The node that hands on the files of its samples."""

        def plan(unpacked: Result, members: Result, identified: Result) -> Result:
            return Result(self._source.samples(unpacked, members, identified).files)

        return self._graph.node(
            TaskId("fetch", f"data/{self.name}/samples"),
            after=(self.whole.node,),  # or both would refuse a bad set
            preflight=True,
            private=True,
            unpacked=self._source.unpacked,
            members=self._source.members,
            identified=self._source.identified,
        )(plan)

    @property
    def label_files(self) -> Node | None:
        return self._source.labels

    @property
    def class_files(self) -> Node | None:
        return self._source.classes

    def add_labels(self, model: str, form: LabelForm, part: Part) -> Node | None:
        if not self.settings.labelled:
            return None
        return self._graph.node(
            TaskId("labels", model, part.name),
            preflight=True,
            indexed=part.node,
            classes=self.class_files,
            label=self.label_files,
            arrays=None if form.places else self._label_arrays,
            unpacked=self._source.unpacked,
            members=self._source.members,
            identified=self._source.identified,
        )(self._labels_plan(form, part))

    def add_samples(self, model: str, contract: Node, part: Part) -> Node:
        def samples(
            settled: Result, indexed: Result, checked: Result, unpacked: Result, members: Result, identified: Result
        ) -> Step:
            contract = Contract.load(settled.files)
            inputs = contract.fed_inputs or contract.inputs
            network_inputs = tuple(each.name for each in contract.inputs if not each.state)
            if part.read(indexed).kind == "images":  # pixels do not depend on how they are normalised later
                inputs = [replace(each, scale=1.0, mean=(), std=()) for each in inputs]
            return MakeSamples(
                image=self._files_plan(part)(indexed, unpacked, members, identified),
                index=indexed[part.index],
                inputs=inputs,
                largest=largest_for(part.use, contract),
                texts=checked.files.get(Texts.FILE),
                tokenizer=settled.files.get(TOKENIZER),
                spectrogram=settled.files.get(SPECTROGRAM),
                network_inputs=network_inputs if contract.fed_inputs else (),
                loader=self.settings.loader,
                code=code_files(self._root, self.settings.loader),
            ).step(BASE)

        return self._graph.node(
            TaskId("samples", model, part.name),
            settled=contract,
            indexed=part.node,
            checked=self.whole.node,
            unpacked=self._source.unpacked,
            members=self._source.members,
            identified=self._source.identified,
        )(samples)

    def _add_row_texts(self) -> Node | None:
        """Adds the step that decodes the texts in the dataset's rows, which no toolchain could do."""
        if not self._source.may_have_row_texts:
            return None

        def plan(unpacked: Result, members: Result, identified: Result) -> Step | Result:
            samples = self._source.samples(unpacked, members, identified)
            if not (samples.has_rows and samples.text_files):
                return Result({})
            return ReadRowTexts(text=samples.text_files, cells=dict(samples.cells)).step(HOST)

        return self._graph.node(
            TaskId("unpack", f"data/{self.name}/texts"),
            preflight=True,
            private=True,
            unpacked=self._source.unpacked,
            members=self._source.members,
            identified=self._source.identified,
        )(plan)

    def _plan_index(self, unpacked: Result, members: Result, identified: Result, texts: Result | None) -> Step:
        samples = self._source.samples(unpacked, members, identified)
        return plan_check(
            self.name, self.settings, samples, self._root, texts=texts.files.get(Texts.FILE) if texts else None
        )

    def _make_files_plan(self, part: Part) -> Callable[[Result, Result, Result, Result], Files]:
        def plan(indexed: Result, unpacked: Result, members: Result, identified: Result) -> Files:
            return part.read(indexed).used_files(self._source.samples(unpacked, members, identified).files)

        return remembered(plan)

    def _make_labels_plan(self, form: LabelForm, part: Part) -> Plan:
        def plan(
            *,
            indexed: Result,
            unpacked: Result,
            members: Result,
            identified: Result,
            label: Result | None,
            arrays: Result | None,
            classes: Result | None,
        ) -> Step:
            samples = self._source.samples(unpacked, members, identified)
            class_files = classes.files if classes else {}
            given = label.files if label else {}
            no_labels = {*class_files.values(), *_only_samples(samples)}
            files = {
                name: path
                for name, path in given.items()
                if path not in no_labels and not is_sound(name) and (form.images or not is_image(name, path))
            }
            are_told_apart = self._source.holds_targets and form.pairs and any(map(is_picture, files))
            if form.images and not are_told_apart:
                self._refuse_labels_among_samples(form, given, members.files)
            passed_over = [given[name] for name in given.keys() - files]
            return ReadLabels(
                reader=Symbol(form.reader),
                label={**files, **arrays.files} if arrays else files,
                classes=class_files,
                index=indexed[part.index],
                title=self._labels_title,
                names=samples.leading_files,
                rows=dict(samples.rows) if samples.has_rows else None,
                ordered=self._source.is_list(unpacked),
                pattern=self.settings.label_pattern,
                offset=self.settings.label_offset,
                with_samples=any(path not in class_files.values() for path in passed_over),
                whole_images=form.places,
                own_names=self._source.own_names if self.settings.classes else {},
            ).step(HOST)

        return remembered(plan)

    def _refuse_labels_among_samples(self, form: LabelForm, labels: Files, members: Files) -> None:
        if labels and set(labels.values()) <= set(members.values()):
            noun = "targets" if form.pairs else "masks"
            raise BuildError(
                f"The {noun} of the dataset {self.name!r} are inside its `source`, so they count as images.",
                f"Set `source` to the images alone, as a folder or a list, and `labels` to the {noun}.",
            )

    @property
    def _labels_title(self) -> str:
        if self.settings.label_pattern:
            return f"`label_pattern` of the dataset {self.name!r}"
        return parse_location(self.settings.labels or self.settings.source, self._root).title

    @cached_property
    def _label_arrays(self) -> Node | None:
        """The node that writes, as text, the labels that are in arrays or in a column beside the texts."""
        if self.label_files is None:
            return None

        def plan(unpacked: Result, members: Result, identified: Result, label: Result) -> Step | Result:
            if self.settings.labels == self.settings.source and self._source.is_table_of_texts(unpacked):
                return LabelsOfTexts(text=label.files, columns=self.settings.columns).step(HOST)
            samples = _only_samples(self._source.samples(unpacked, members, identified))
            arrays = {name: path for name, path in label.files.items() if is_array(name) and path not in samples}
            return LabelsAsText(array=arrays).step(BASE) if arrays else Result({})

        return self._graph.node(
            TaskId("unpack", f"data/{self.name}/arrays"),
            preflight=True,
            private=True,
            label=self.label_files,
            unpacked=self._source.unpacked,
            members=self._source.members,
            identified=self._source.identified,
        )(plan)


def _only_samples(samples: SampleFiles) -> set[Path]:
    """Returns the samples' files that hold no labels. A single .npz file may hold both, and so may a list of texts."""
    paths = {path for name, path in samples.files.items() if name not in samples.cells}
    return paths if len(samples.files) > 1 else set()
