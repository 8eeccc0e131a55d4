"""Recognises the form of a dataset's labels, and writes them in one form: labels.json."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from toolchain.config.text import read_text
from toolchain.data.images import opened, title_of
from toolchain.data.labels import boxes, per_image
from toolchain.data.labels.classes import Classes, Written, numbered
from toolchain.data.labels.matching import Matcher
from toolchain.data.listing import is_array
from toolchain.engine.files import read_json, write_json
from toolchain.engine.worker import warn
from toolchain.errors import BuildError, some

NOTES = r"readme|(licen[cs]e|copying|classes|class_?names)\.txt"

Found = tuple[Mapping[str, Any], list[str] | None]  # labels by sample, and the class names if their order was assumed


@dataclass(frozen=True)
class Labelling:
    files: Mapping[str, Path]
    title: str
    names: list[str]  # of the whole dataset, also where only a subset is used
    samples: list[dict[str, Any]]
    classes: Classes | None
    offset: int
    with_samples: bool  # `labels` names a folder or an archive that also holds the samples

    def text(self, name: str) -> tuple[str, str]:
        title = title_of(name, self.files[name])
        return read_text(self.files[name], title), title

    def ending_in(self, *endings: str) -> list[str]:
        alone = len(self.files) == 1 and not self.with_samples  # then the user meant it, whatever its ending
        return [name for name in self.files if alone or name.lower().endswith(endings)]

    def beside_images(self, *endings: str) -> dict[str, str]:
        """For each image, the label file of the same name."""
        match = Matcher(self.names)
        fitting: defaultdict[str, list[str]] = defaultdict(list)
        for name in self.ending_in(*endings):
            stem = str(PurePosixPath(name).with_suffix(""))
            if image := match(stem) or match(stem.replace("labels/", "images/")) or match(stem.removesuffix("_mask")):
                fitting[image].append(name)
        found = {}
        for image, names in fitting.items():
            own = [name for name in names if PurePosixPath(name).parent == PurePosixPath(image).parent]
            if len(own or names) > 1:
                raise BuildError(
                    f"{self.title} holds several label files for {image}: {some(names)}.",
                    "Set `labels` to the folder with this dataset's labels alone.",
                )
            found[image] = (own or names)[0]
        return found

    def the_one(self, candidates: list[str]) -> str:
        if len(candidates) > 1:
            raise BuildError(f"{self.title} holds several label files: {some(candidates)}.", "Name one as `labels`.")
        return candidates[0]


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
    given = Labelling(label, title, names, listing["samples"], known, offset, with_samples)

    if task in ("detection", "segmentation") and any("crop" in each or "width" not in each for each in given.samples):
        raise BuildError(f"{title}: boxes and masks need whole images.", "Use a dataset without `crops` or arrays.")
    if task == "detection":
        labels, assumed = _boxes(given)
    elif task == "segmentation":
        labels, assumed = _masks(given)
    else:
        labels, assumed = _classes(given, pattern, ordered, as_written=task == "generic")

    if bare := list(dict.fromkeys(sample["name"] for sample in given.samples if sample["name"] not in labels)):
        raise BuildError(
            f"{title} gives no label for {some(bare)}.",
            "Label every image, or take those out of the dataset.",
        )
    values = [labels[sample["name"]] for sample in given.samples]
    about = {"assumed_classes": len(assumed) if assumed else None, "names": assumed, "offset": offset}
    write_json(out / "labels.json", {"labels": values, **about}, indent=None)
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
        return {name: label for name, (label, _) in written.items()}, None
    numbers, assumed = numbered(written, given.classes)
    for name, number in numbers.items():
        if number + given.offset < 0:
            raise BuildError(
                f"{written[name][1]}: the class would be {number + given.offset}.",
                "Check it, and `label_offset`.",
            )
    return {name: number + given.offset for name, number in numbers.items()}, assumed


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
    per_file = given.beside_images(".txt")
    texts = {name: given.text(name)[0] for name in given.ending_in(".json")}
    documents = [name for name, text in texts.items() if '"annotations"' in text]
    if not documents and not per_file:  # beside real labels, other JSON is an exporter's notes
        documents = [name for name, text in texts.items() if text.lstrip().startswith(("{", "["))]
    assumed = None
    if documents:
        found, assumed = boxes.from_coco(
            *given.text(given.the_one(documents)), given.names, given.samples, given.classes
        )
    elif per_file:
        found = {
            each["name"]: boxes.from_yolo(*given.text(per_file[each["name"]]), each) if each["name"] in per_file else []
            for each in given.samples
        }
        if empty := [name for name in found if name not in per_file]:
            warn(f"{given.title} has no file for {some(empty)}. As in YOLO, such images count as holding no object.")
    else:
        raise BuildError(
            f"{given.title} holds no boxes.", "Name a COCO JSON file, or a folder with a YOLO .txt per image."
        )
    return {name: [[*box[:4], box[4] + given.offset, box[5]] for box in each] for name, each in found.items()}, assumed


def _masks(given: Labelling) -> Found:
    masks = given.beside_images(".png", ".tif", ".tiff", ".bmp")
    for sample in given.samples:
        if name := masks.get(sample["name"]):
            title = title_of(name, given.files[name])
            with opened(given.files[name], title) as mask:
                mask.load()
                if len(mask.getbands()) > 1 or mask.size != (sample["width"], sample["height"]):
                    raise BuildError(
                        f"{title} is not a mask for {sample['name']}.",
                        "A mask has its image's size, and one class number in each pixel (gray or palette).",
                    )
    return masks, None
