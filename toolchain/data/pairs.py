"""Tells from their names which file is the target of which input, as in `LR/0001x2.png` and `HR/0001.png`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from toolchain.data.file_kinds import IMAGE_ENDINGS
from toolchain.data.listing import folded

INPUT_WORD = re.compile(
    "inputs?|source|src|images?|imgs?|rgb|colou?rs?|lr|lq|lrbi|bicubic|unknown|low|lowres|nois[ey]|real|"
    "blur|blurry|blurred|haz[ey]|rainy?|dark|degraded|small"
)
TARGET_WORD = re.compile(
    "targets?|labels?|gt|groundtruth|ground|truth|reference|ref|hr|hq|high|highres|normal|clean|clear|mean|"
    "sharp|norain|alphas?|mattes?|masks?|depths?|disparity|large"
)
FACTOR = re.compile(r"x[2-8][mdw]?$")  # DIV2K's ending, with the letter of its mild, difficult or wild set
WORD = re.compile(r"\d+|[^\W\d_]+")

Words = tuple[str, ...]


class Name(NamedTuple):
    """A file's name, without the words that only say which of a pair it is."""

    file: str
    folders: Words
    stem: Words
    stem_without_factor: Words
    targetness: int  # how many more of its words suit a target than an input

    @classmethod
    def parsed(cls, file: str) -> "Name":
        path = PurePosixPath(folded(file))
        folders = [FACTOR.sub("", each) for each in path.parent.parts]
        words = WORD.findall(" ".join([*folders, path.stem]))
        stem_without_factor = " ".join(FACTOR.sub("", each) for each in re.split(r"[\W_]", path.stem))
        return cls(
            file=file,
            folders=_neutral_words(" ".join(folders)),
            stem=_neutral_words(path.stem),
            stem_without_factor=_neutral_words(stem_without_factor),
            targetness=sum(map(_targetness, words)),
        )


class Targets:
    """Files among which an input's target is looked for."""

    def __init__(self, files: Iterable[str]) -> None:
        self._by_stem: defaultdict[Words, list[Name]] = defaultdict(list)
        for name in map(Name.parsed, files):
            self._by_stem[name.stem].append(name)

    def of(self, file: str) -> list[str]:
        """Returns the likeliest targets of an input. More than one means that the names do not tell."""
        name = Name.parsed(file)
        # The last is for several inputs of one target, such as 1400_1.png and 1400_2.png of 1400.png.
        stems = (name.stem, name.stem_without_factor, name.stem[:-1])
        fitting = next((self._by_stem[stem] for stem in stems if stem in self._by_stem), [])
        return _likeliest(fitting, name)

    def beside(self, file: str) -> list[str]:
        """Returns the likeliest targets of a file, where the inputs are among these files too. A target has none."""
        name = Name.parsed(file)
        fitting = [each for each in self._by_stem.get(name.stem, ()) if each.targetness > name.targetness]
        if name.stem_without_factor != name.stem:
            fitting += self._by_stem.get(name.stem_without_factor, ())
        best = max((each.targetness for each in fitting), default=0)
        return _likeliest([each for each in fitting if each.targetness == best], name)


def is_picture(file: str) -> bool:
    """Tells whether a file could be an input or a target. A map of depths may be an array."""
    return file.lower().endswith((*IMAGE_ENDINGS, ".npy", ".pfm"))


def inputs_among(files: Iterable[str]) -> list[str]:
    """Returns the files that are no other's target. If no names are paired, that is all of them."""
    every = list(files)
    targets = Targets(every)
    found = {target for file in every for target in targets.beside(file)}
    return [file for file in every if file not in found]


def are_pairs(files: Iterable[str]) -> bool:
    """Tells whether each of these files is a target, or an input with one target."""
    every = list(files)
    targets = Targets(every)
    return bool(every) and all(len(targets.beside(file)) == 1 for file in inputs_among(every))


def _targetness(word: str) -> int:
    """Returns 1 for a word that suits a target, -1 for one that suits an input, and otherwise 0."""
    if TARGET_WORD.fullmatch(word):
        return 1
    return -1 if INPUT_WORD.fullmatch(word) else 0


def _neutral_words(text: str) -> Words:
    return tuple(word for word in WORD.findall(text) if not _targetness(word))


def _likeliest(fitting: list[Name], name: Name) -> list[str]:
    """Prefers files whose folders are named like the input's, and then those with its very stem."""

    def likeness(other: Name) -> tuple[bool, int, bool]:
        has_same_stem = PurePosixPath(other.file).stem == PurePosixPath(name.file).stem
        return other.folders == name.folders, len(set(other.folders) & set(name.folders)), has_same_stem

    best = max(map(likeness, fitting), default=None)
    return [each.file for each in fitting if likeness(each) == best]
