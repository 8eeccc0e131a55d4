"""Recognises the form of a dataset's labels, and writes them in one form: labels.json."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from toolchain.data.images import title_of
from toolchain.data.labels import per_image
from toolchain.data.labels.classes import Classes, Written, numbered, warn_of_guess
from toolchain.data.labels.coco import read_coco
from toolchain.data.labels.labelling import Found, Labelling
from toolchain.data.labels.masks import read_masks
from toolchain.data.labels.matching import Matcher
from toolchain.data.labels.voc import read_cvat, read_voc
from toolchain.data.labels.yolo import read_yolo
from toolchain.data.listing import is_array
from toolchain.engine.files import read_json, write_json
from toolchain.errors import BuildError, some

NOTES = r"readme|(licen[cs]e|copying|classes|class_?names)\.txt"


def read_labels(
    out: Path,
    label: Mapping[str, Path],
    classes: Mapping[str, Path],
    index: Path,
    names: list[str],
    ordered: bool,
    task: str,
    title: str,
    pattern: str | None,
    offset: int,
    with_samples: bool,
) -> str:
    listing = read_json(index)
    if listing.get("rows"):
        names, ordered = [f"row {number}" for number in range(listing["rows"])], True
    known = next((Classes(path, title_of(name, path)) for name, path in classes.items()), None)
    samples = listing["samples"]
    sizes = {each["name"]: (each["width"], each["height"]) for each in samples if "width" in each}
    given = Labelling(label, title, names, sizes, known, offset, with_samples)

    if task in ("detection", "segmentation") and any("crop" in each or "width" not in each for each in samples):
        raise BuildError(f"{title}: boxes and masks need whole images.", "Use a dataset without `crops` or arrays.")
    if task == "detection":
        found = _shifted_boxes(_boxes(given), given)
    elif task == "segmentation":
        found = read_masks(given, out)
    else:
        found = _classes(given, pattern, ordered, as_written=task == "generic")
    for encoding in sorted(given.guessed_encodings):
        warn_of_guess(found.names or (), encoding)

    if bare := list(dict.fromkeys(sample["name"] for sample in samples if sample["name"] not in found.labels)):
        raise BuildError(
            f"{title} gives no label for {some(bare)}.",
            "Label every image, or take those out of the dataset.",
        )
    values = [found.labels[sample["name"]] for sample in samples]
    about = {"assumed_classes": len(found.names) if found.names else None, "names": found.names, "offset": offset}
    write_json(out / "labels.json", {"labels": values, **about, "by_name": found.by_name}, indent=None)
    return f"{sum(map(len, values)):,} boxes" if task == "detection" else f"{len(values):,} labels"


def _classes(given: Labelling, pattern: str | None, ordered: bool, as_written: bool) -> Found:
    tables = _tables(given)
    written: Mapping[str, Written]
    if pattern:
        written = per_image.from_pattern(given.names, pattern)
    elif not tables and given.with_samples:
        written = per_image.from_folders(given.names, given.title)
    elif not tables:
        raise BuildError(
            f"{given.title} holds no labels that edgekiln recognises.",
            "Name a text or .npy file, and save a spreadsheet as CSV. For class folders, set `labels` as `source`.",
        )
    else:
        name = given.the_one(tables)
        written = per_image.from_text(*given.text(name), given.names, ordered=ordered)
    if as_written:
        return Found({name: label for name, (label, _) in written.items()})
    found = Found(*numbered(written, given.classes))
    shifted = {name: _shifted(number, found, given, written[name][1]) for name, number in found.labels.items()}
    return replace(found, labels=shifted)


def _tables(given: Labelling) -> list[str]:
    """The files that may hold labels, without the notes that come with a dataset."""
    tables = given.ending_in(".csv", ".tsv", ".txt", ".npy", ".npz")
    if len(tables) > 1 or given.with_samples:
        tables = [name for name in tables if not re.match(NOTES, PurePosixPath(name).name.lower())]
    if given.with_samples and len({PurePosixPath(name).parent for name in given.names}) > 1:
        match = Matcher(given.names)
        return [name for name in tables if is_array(name) or per_image.may_label(given.text(name)[0], match)]
    return tables


def _boxes(given: Labelling) -> Found:
    documents, xml = given.holding("{[", ".json"), given.holding("<", ".xml")
    if coco := [name for name in documents if '"annotations"' in given.text(name)[0]]:
        return read_coco(given, given.the_one(coco))
    may_be_text = not (given.is_one_file and (documents or xml))
    if may_be_text and (per_image_text := given.beside_images(".txt")):
        return read_yolo(given, per_image_text)
    if xml:
        per_image_xml = given.beside_images(".xml")
        return read_voc(given, per_image_xml) if per_image_xml else read_cvat(given, xml[0])
    if documents:  # beside real labels, other JSON is an exporter's notes
        return read_coco(given, documents[0])
    raise BuildError(
        f"{given.title} holds no boxes.", "Name a COCO JSON file, or a folder with a YOLO .txt or a VOC .xml per image."
    )


def _shifted_boxes(found: Found, given: Labelling) -> Found:
    shifted = {
        name: [box._replace(label=_shifted(box.label, found, given, f"{given.title}, at {name}")) for box in boxes]
        for name, boxes in found.labels.items()
    }
    return replace(found, labels=shifted)


def _shifted(number: int, found: Found, given: Labelling, where: str) -> int:
    if number + given.offset < 0:
        cure = (
            "Remove `label_offset`: `classes` gives the numbers." if found.by_name else "Check it, and `label_offset`."
        )
        raise BuildError(f"{where}: the class would be {number + given.offset}.", cure)
    return number + given.offset
