"""Writes labels.json with the task's reader. The readers here are for one label to a sample."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from toolchain.data.class_names import MOST_CLASSES, as_list
from toolchain.data.file_kinds import is_array
from toolchain.data.requests import ReadLabels
from toolchain.data.workers.images import title_of
from toolchain.data.workers.labels import per_image
from toolchain.data.workers.labels.classes import Classes, Written, numbered, spelling
from toolchain.data.workers.labels.labelling import Found, Labelling
from toolchain.data.workers.labels.matching import Matcher
from toolchain.data.workers.labels.spans import Spans, read_spans
from toolchain.errors import BuildError, abbreviate
from toolchain.records.classes import Backgrounds, LabelClasses, Labelled, Numbering, UsedClass
from toolchain.records.dataset import DatasetIndex, Labels, Sample

NOTES = r"readme|(licen[cs]e|copying|classes|class_?names)\.txt"


def read_labels(out: Path, request: ReadLabels) -> str:
    index = DatasetIndex.read(request.index)
    title = request.title
    if index.rows:
        request = replace(request, names=[f"row {number}" for number in range(index.rows)], ordered=True)
    if request.whole_images and any(each.crop or not each.size for each in index.samples):
        raise BuildError(f"{title}: boxes and masks need whole images.", "Use a dataset without `crops` or arrays.")
    classes = next((Classes(path, title_of(name, path)) for name, path in request.classes.items()), None)
    sizes = {_leading_name(each): each.size for each in index.samples if each.size}
    given = Labelling(
        request=request,
        files=request.label,
        names=request.names,
        used={name for each in index.samples for name in (each.name, _leading_name(each))},
        sizes=sizes,
        classes=classes,
        out=out,
        durations={_leading_name(each): each.duration for each in index.samples if each.duration},
    )
    found: Found = request.reader.load()(given)
    given.check_encoding(found.names or ())
    # A label of a whole row comes before one of its leading file, which other rows may share.
    keys = [each.name if each.name in found.labels else _leading_name(each) for each in index.samples]
    unlabelled = [key for key in dict.fromkeys(keys) if key not in found.labels]
    if unlabelled:
        cure = "Label every sample, or take those out of the dataset."
        raise BuildError(f"{title} gives no label for {abbreviate(unlabelled)}.", cure)
    values = [found.labels[key] for key in keys]
    Labels(
        labels=values,
        offset=request.offset,
        names=found.names,
        by_name=found.by_name,
        spans=found.spans or None,
    ).save(out)
    Labelled([each.name for each in index.samples]).save(out)
    if classes_used := _classes_used(found, given):
        classes_used.save(out)
    if found.backgrounds:
        Backgrounds(list(found.backgrounds)).save(out)
    return f"{sum(map(len, values)):,} {found.objects}" if found.objects else f"{len(values):,} labels"


def _leading_name(sample: Sample) -> str:
    return sample.file if sample.row else sample.name


def read_class_numbers(given: Labelling) -> Found:
    """Reads a class for each sample, or for each span of a recording."""
    if spans := read_spans(given):
        return numbered_spans(spans, given)
    written = one_label_each(given)
    found = numbered(written, given.classes)
    labels = {name: given.shifted(number, found, written[name].place) for name, number in found.labels.items()}
    places = {number: written[name].place for name, number in reversed(labels.items()) if name in given.used}
    numerals = None
    if _are_folders(given) and not (found.names or found.by_name) and max(labels.values()) < MOST_CLASSES:
        numerals = as_list({number: written[name].label for name, number in found.labels.items()})
    return replace(found, labels=labels, shape="class", places=places, numerals=numerals)


def numbered_spans(spans: Spans, given: Labelling) -> Found:
    """Gives the label of each span its class."""
    written = {span.place: Written(span.label, span.place) for each in spans.values() for span in each}
    if not written:
        raise BuildError(f"{given.title} labels no span of time.", "Label some, or remove `labels`.")
    found = numbered(written, given.classes)
    labels: dict[str, list[list[float]]] = {name: [] for name in spans}
    places: dict[int, str] = {}
    for name, own in spans.items():
        for span in own:
            number = given.shifted(found.labels[span.place], found, span.place)
            labels[name].append([span.start, span.end, number])
            if name in given.used:
                places.setdefault(number, span.place)
    return replace(found, labels=labels, objects="spans", spans=True, shape="spans", places=places)


def read_identities(given: Labelling) -> Found:
    """Reads only which samples belong together. The names are often people's, so none is kept."""
    if read_spans(given):
        raise BuildError(
            f"{given.title} labels spans of time, but an embedding is judged by one label for each file.",
            "Cut the recordings at those times, and label the files. Or remove `labels`.",
        )
    spelt = {name: spelling(label) for name, (label, _) in one_label_each(given).items()}
    numbers = {label: number for number, label in enumerate(sorted(set(spelt.values())))}
    return Found({name: numbers[label] for name, label in spelt.items()})


def read_texts(given: Labelling) -> Found:
    """Reads a text for each sample, or for each span of a recording."""
    if spans := read_spans(given):
        given.check_encoding(span.label for each in spans.values() for span in each)
        labels = {name: [[span.start, span.end, span.label] for span in own] for name, own in spans.items()}
        return Found(labels, objects="spans", spans=True)
    texts = {name: label for name, (label, _) in one_label_each(given).items()}
    given.check_encoding(texts.values())
    return Found(texts)


def _classes_used(found: Found, given: Labelling) -> LabelClasses | None:
    """Returns what is needed to hold the labels to a model's classes, if they have any."""
    if found.shape is None:
        return None
    numbering: Numbering = "written"
    names = found.numerals or []
    if found.names:
        numbering = "sorted" if found.is_sorted else "listed"
        names = found.names
    elif given.classes:
        numbering = "listed"
        names = as_list(given.classes.names)
    return LabelClasses(
        shape=found.shape,
        numbering=numbering,
        used=[UsedClass(number, given.portable(where)) for number, where in sorted(found.places.items())],
        names=names,
        offset=given.request.offset,
    )


def _are_folders(given: Labelling) -> bool:
    return given.request.with_samples and not given.request.pattern and not label_tables(given)


def one_label_each(given: Labelling) -> Mapping[str, Written]:
    """Reads each sample's label from its name, from a table, or from its folder."""
    request = given.request
    tables = label_tables(given)
    if request.pattern:
        return per_image.from_pattern(given.names, request.pattern)
    if tables:
        text, title = given.text(given.the_one(tables))
        return per_image.from_text(text, title, given.names, ordered=request.ordered, rows=request.rows)
    if request.with_samples:
        return per_image.from_folders(given.names, given.title)
    raise BuildError(
        f"{given.title} holds no labels that edgekiln recognises.",
        "Name a text or .npy file, and save a spreadsheet as CSV. For class folders, set `labels` as `source`.",
    )


def label_tables(given: Labelling) -> list[str]:
    """Returns the files that may hold labels, without the notes that come with a dataset."""
    tables = given.ending_in(".csv", ".tsv", ".txt", ".jsonl", ".npy", ".npz")
    if len(tables) > 1 or given.request.with_samples:
        tables = [name for name in tables if not re.match(NOTES, PurePosixPath(name).name.lower())]
    if given.request.with_samples and len({PurePosixPath(name).parent for name in given.names}) > 1:
        match = Matcher(given.names)
        return [name for name in tables if is_array(name) or per_image.may_label(given.text(name)[0], match)]
    return tables
