"""How many classes a model has, and the node that holds a dataset's labels to them."""

import math
from dataclasses import replace

from toolchain.config.schema import Model
from toolchain.data.class_names import as_list
from toolchain.data.nodes import Part, SampleSource
from toolchain.data.numbering import Renumbering, renumbering
from toolchain.data.yes_or_no import YesOrNo, as_yes_or_no
from toolchain.engine.environments import HOST
from toolchain.engine.graph import Node, Result, TaskId, Work
from toolchain.errors import BuildError
from toolchain.kinds.base import Kind, installed_kinds
from toolchain.kinds.choice import fitting_decoder
from toolchain.kinds.requests import FitLabels
from toolchain.records.classes import LabelClasses, Labelled, ModelClasses
from toolchain.records.dataset import Sample
from toolchain.records.source import Metadata, Signature
from toolchain.sources.nodes import Source

INDEX_TYPES = ("int32", "int64")  # of an output that holds the numbers of classes, and not a score for each


def model_classes(signature: Signature, kind: Kind, decoder: str | None, count: int | None = None) -> ModelClasses:
    """Returns the classes that a model's outputs and metadata tell of. `count` is the user's `decode.classes`."""
    if not kind.has_classes:
        return ModelClasses(count=0, names=[])
    noted_names = signature.noted.names or {}
    names = as_list({int(number): name for number, name in noted_names.items()})
    count = count or signature.classes or _count_from_shapes(signature, kind, decoder)
    if count is None and decoder in kind.decoders:
        count = len(names) or None
    if count is not None and count != len(names):  # the names are those of a head that was cut off or replaced
        names = []
    return ModelClasses(count=count, names=names)


def classes_of(name: str, model: Model, signature: Signature) -> ModelClasses:
    """Returns the classes of a model in models.toml, whose `decode` table may change how they are counted."""
    decoder = model.decoder or fitting_decoder(name, model, signature)
    kind = installed_kinds()[model.task]
    if kind.classes_with and (model.decode.head or model.decode.anchors):
        decode = model.decode.model_dump(mode="json", exclude_none=True)
        count = kind.classes_with(signature, decoder, decode)
        kind = replace(kind, classes_in=lambda *_: count)
    return model_classes(signature, kind, decoder, model.decode.classes)


def metadata_for(signature: Signature, kind: Kind) -> Metadata | None:
    """Returns the model's metadata, with class names as the task numbers them.

    A model with a single score has one name, for what that detects. A classifier reads it as class 1 against class 0.
    """
    names = signature.noted.names or {}
    if kind.yes_class == 1 and _gives_one_score(signature) and list(names) == ["0"]:
        return replace(signature.noted, names={"0": f"not {names['0']}", "1": names["0"]})
    return signature.metadata


def add_class_check(source: Source, imported: Node, part: Part, labels: Node | None) -> Node | None:
    """Adds the node that hands on the labels of a part's samples with the model's class numbers, or refuses them."""
    if labels is None:
        return None

    def plan(imported: Result, labels: Result, indexed: Result) -> Work:
        found = LabelClasses.find(labels.files)
        index = part.read(indexed)
        numbers = None
        names = None
        if found:
            signature = Signature.load(imported.files)
            if index.sound_files and (decided := _yes_or_no(found, source, signature, part.data)):
                numbers, names = decided
            else:
                numbers = _renumbering(found, source, signature, part.data)
        # These two files say where each label was written, so the gate would run again whenever a line moved.
        files = {name: path for name, path in labels.files.items() if name not in (LabelClasses.FILE, Labelled.FILE)}
        rows = _rows_of(index.samples, Labelled.load(labels.files).names)
        if rows is None and numbers is None:
            return Result(files)
        return FitLabels(
            labels=files,
            rows=rows,
            shape=found.shape if found else None,
            numbers=None if numbers is None else sorted(numbers.items()),
            names=names,
        ).step(HOST)

    task = TaskId("classes", source.name, part.name)
    return source.graph.node(task, imported=imported, labels=labels, indexed=part.node)(plan)


def _renumbering(found: LabelClasses, source: Source, signature: Signature, data: SampleSource) -> Renumbering | None:
    classes = classes_of(source.name, source.model, signature)
    if source.model.metric:  # it may give the labels another meaning
        classes = replace(classes, count=None)
    try:
        return renumbering(found, classes, has_class_file=bool(data.settings.classes))
    except BuildError as error:
        raise BuildError(f"The dataset {data.name!r} does not fit {source.name}. {error}") from None


def _yes_or_no(found: LabelClasses, source: Source, signature: Signature, data: SampleSource) -> YesOrNo | None:
    model = source.model
    yes_class = installed_kinds()[model.task].yes_class
    gives_one_score = _gives_one_score(signature)
    if yes_class is None or not gives_one_score or model.decoder or model.metric or _gives_class_numbers(signature):
        return None
    try:
        return as_yes_or_no(found, yes_class=yes_class, has_class_file=bool(data.settings.classes))
    except BuildError as error:
        raise BuildError(f"The dataset {data.name!r} does not fit {source.name}. {error}") from None


def _gives_one_score(signature: Signature) -> bool:
    return math.prod(next(iter(signature.final_shapes.values()))) == 1


def _gives_class_numbers(signature: Signature) -> bool:
    answers = [each for each in signature.outputs if each.name in signature.final_shapes]
    return not signature.host_outputs and answers[0].dtype in INDEX_TYPES


def _rows_of(samples: list[Sample], labelled: list[str]) -> list[int] | None:
    """Returns where each sample's label stands, or None if those are all the labels, in order."""
    names = [each.name for each in samples]
    if names == labelled:
        return None
    rows = {name: row for row, name in enumerate(labelled)}
    return [rows[name] for name in names]


def _count_from_shapes(signature: Signature, kind: Kind, decoder: str | None) -> int | None:
    is_read_by_own_code = decoder not in kind.decoders if decoder else bool(kind.decoders)
    if is_read_by_own_code:
        return None
    if not decoder and _gives_class_numbers(signature):
        return None
    if kind.classes_in:
        return kind.classes_in(signature, decoder)
    first_shape = next(iter(signature.final_shapes.values()))
    if 0 in first_shape:
        return None
    long_sides = [side for side in first_shape if side != 1]
    return kind.class_count(long_sides, kind.decoders.get(decoder or ""))
