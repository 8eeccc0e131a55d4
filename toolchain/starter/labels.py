"""Tells from their names whether the files that come with some samples are meant as labels."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from itertools import combinations
from pathlib import PurePosixPath

from toolchain.data.file_kinds import ARRAY_ENDINGS, IMAGE_ENDINGS

LABEL_ENDINGS = (".txt", ".csv", ".tsv", ".json", ".xml")
NO_LABELS = re.compile(r"readme|licen[cs]e|copying|class")  # how notes and lists of class names begin
# A lone labels.txt is as often a list of class names, so that word counts only as a folder's name.
LABEL_PLACE = re.compile(r"(^|/)labels?/|annotation")


@dataclass(frozen=True, kw_only=True)
class LabelUse:
    """What becomes of the labels, or of the files that might have been some."""

    are_kept: bool
    are_read: bool = False
    problem: str | None = None  # why those that are kept cannot be read
    note: str | None = None  # what the user should hear of those that are not kept


def possible_labels(files: Collection[str]) -> list[str]:
    """Lists the files that could hold labels. A file that is alone is a list of samples."""
    texts = [each for each in files if each.lower().endswith(LABEL_ENDINGS)] if len(files) > 1 else []
    return [each for each in texts if not NO_LABELS.match(PurePosixPath(each).name.lower())]


def are_plainly_labels(files: Collection[str]) -> bool:
    """Tells whether some files lie where labels do, or most samples have a .txt or .xml file of their name."""
    texts = possible_labels(files)
    if any(LABEL_PLACE.search(each.lower()) for each in texts):
        return True
    described = {PurePosixPath(each).stem for each in texts if each.lower().endswith((".txt", ".xml"))}
    samples = {PurePosixPath(each).stem for each in files if each.lower().endswith(IMAGE_ENDINGS + ARRAY_ENDINGS)}
    return len(samples & described) > len(samples) / 2


def twin_folders(files: Collection[str]) -> tuple[str, str] | None:
    """Finds two folders whose pictures have the same names, as inputs and their targets do."""
    stems: defaultdict[str, set[str]] = defaultdict(set)
    for file in files:
        if "/" in file and file.lower().endswith(IMAGE_ENDINGS):
            stems[file.partition("/")[0]].add(PurePosixPath(file).stem)
    return next(((one, other) for one, other in combinations(stems, 2) if stems[one] == stems[other]), None)
