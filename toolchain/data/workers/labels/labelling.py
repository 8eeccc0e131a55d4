"""What a reader of labels is given."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Self

from toolchain.config.text import read_decoded
from toolchain.data.requests import ReadLabels
from toolchain.data.workers.images import title_of
from toolchain.data.workers.labels.class_files import read_classes, refuse_guessed
from toolchain.data.workers.labels.classes import Classes
from toolchain.data.workers.labels.found import Found as Found
from toolchain.data.workers.labels.matching import Matcher
from toolchain.errors import BuildError, abbreviate
from toolchain.records.codec import Files

CHECK_OFFSET = "Check it, and `label_offset`."
Size = tuple[int, int]  # width and height


@dataclass(frozen=True, kw_only=True)
class Labelling:
    """A dataset's label files, and the samples that they should label. A row goes by its leading file."""

    request: ReadLabels
    files: Files
    names: list[str]  # of the whole dataset, also where only a subset is used
    used: Collection[str]  # those of that subset
    sizes: Mapping[str, Size]  # of the images that are used
    classes: Classes | None
    out: Path  # for labels that must be written again
    durations: Mapping[str, float] = field(default_factory=dict)  # of the sounds that are used, in seconds
    guessed: set[str] = field(default_factory=set)  # the titles of files whose encoding had to be guessed

    @property
    def title(self) -> str:
        return self.request.title

    @property
    def is_one_file(self) -> bool:
        """Whether `labels` names a single file, which is then read whatever its ending."""
        return len(self.files) == 1 and not self.request.with_samples

    @cached_property
    def own_names(self) -> dict[int, str]:
        """What the dataset calls its class numbers, where `classes` gives the model's."""
        return next((read_classes(path, title_of(name, path)) for name, path in self.request.own_names.items()), {})

    def by_its_name(self, number: int, where: str) -> int:
        """Returns the model's class that has the name which the dataset gives this number."""
        assert self.classes
        return self.classes.number(self.own_names.get(number, str(number)), where)

    def title_of(self, name: str) -> str:
        return title_of(name, self.files[name])

    def text(self, name: str) -> tuple[str, str]:
        """Returns a label file's text, and its title."""
        decoded = read_decoded(self.files[name], self.title_of(name))
        if decoded.is_guess:
            self.guessed.add(self.title_of(name))
        return decoded.text, self.title_of(name)

    def check_encoding(self, texts: Iterable[str]) -> None:
        """Refuses names or texts that are to be kept, if nothing bears out how their file was decoded."""
        if self.guessed:
            refuse_guessed(texts, min(self.guessed))

    def portable(self, where: str) -> str:
        """Returns the place of a label without this machine's folders, so that it can be stored."""
        for name in self.files:
            if where.startswith(title := self.title_of(name)):
                return name + where.removeprefix(title)
        return where

    def without(self, folder: str) -> Self:
        """Returns the same, but without the label files in any folder of this name."""
        return replace(self, files={name: path for name, path in self.files.items() if folder not in name.split("/")})

    def ending_in(self, *endings: str) -> list[str]:
        return [name for name in self.files if self.is_one_file or name.lower().endswith(endings)]

    def holding(self, first_characters: str, ending: str) -> list[str]:
        """Returns the files with this ending. One that is alone must instead start with one of these characters."""
        names = self.ending_in(ending)
        if not self.is_one_file:
            return names
        text, _ = self.text(names[0])
        return names if text.lstrip().startswith(tuple(first_characters)) else []

    def beside_images(self, *endings: str) -> dict[str, str]:
        """Maps each image to the label file of the same name."""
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
                    f"{self.title} holds several label files for {image}: {abbreviate(names)}.",
                    "Set `labels` to the folder with this dataset's labels alone.",
                )
            found[image] = (own or names)[0]
        return found

    def the_one(self, candidates: list[str]) -> str:
        """Returns the only candidate, or refuses several."""
        if len(candidates) > 1:
            raise BuildError(
                f"{self.title} holds several label files: {abbreviate(candidates)}.", "Name one as `labels`."
            )
        return candidates[0]

    def shifted(self, number: int, found: Found, where: str) -> int:
        """Adds the dataset's `label_offset` to a class."""
        shifted = number + self.request.offset
        if shifted < 0:
            cure = "Remove `label_offset`: `classes` gives the numbers."
            raise BuildError(f"{where}: the class would be {shifted}.", cure if found.by_name else CHECK_OFFSET)
        return shifted
