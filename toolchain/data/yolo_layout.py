"""The images and labels of one split of a dataset that a data.yaml describes, as Ultralytics finds them."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from toolchain.config.schema import DATA_YAML
from toolchain.config.text import read_text
from toolchain.data import listing
from toolchain.engine.files import display_path
from toolchain.errors import BuildError, abbreviate
from toolchain.sources.locations import local_path

SPELLINGS = {"train": ("train",), "val": ("val", "valid", "validation"), "test": ("test",)}


@dataclass(frozen=True)
class Split:
    file: Path
    name: str | None

    @classmethod
    def named_by(cls, source: str, root: Path) -> "Split | None":
        match = DATA_YAML.fullmatch(source)
        return cls(local_path(match["file"], root), match["split"]) if match else None

    @property
    def has_names(self) -> bool:
        return bool(self._document().get("names"))

    @property
    def is_listed(self) -> bool:
        return bool(self._entries(self._document()))

    def images(self) -> dict[str, Path]:
        document, title = self._document(), display_path(self.file)
        if not (entries := self._entries(document)):
            present = [name for name, each in SPELLINGS.items() if any(map(document.get, each))]
            problem = f"{title} has no split {self.name!r}" if self.name else f"No split of {title} is named"
            cure = (
                f"Write it after '#', as in {self.file.name}#{present[0]}. It has: {abbreviate(present)}."
                if present
                else ""
            )
            raise BuildError(f"{problem}.", cure or "Give it `train` and `val`, each with a folder of images.")
        places = [self._find(str(each), document) for each in (entries if isinstance(entries, list) else [entries])]
        files = dict.fromkeys(file for place in places for file in self._files_at(place))
        return listing.named_from_common_folder([path for path in files if listing.is_image(path.name, path)])

    def _entries(self, document: Mapping[str, object]) -> object:
        spellings = next((each for each in SPELLINGS.values() if (self.name or "").lower() in each), (self.name or "",))
        return next(filter(None, map(document.get, spellings)), None)

    def _document(self) -> Mapping[str, object]:
        import yaml  # not at the top, where every build would wait for it

        if not self.file.is_file():
            raise listing.missing(self.file)
        title = display_path(self.file)
        try:
            document = yaml.load(read_text(self.file, title), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            mark = getattr(error, "problem_mark", None)
            where = f": see line {mark.line + 1}" if mark else ""
            raise BuildError(f"{title} is not valid YAML{where}.", "Correct it, or export it again.") from None
        return document if isinstance(document, dict) else {}

    def _find(self, entry: str, document: Mapping[str, object]) -> Path:
        """`path` may be that of the machine that trained, and Roboflow writes a ../ too many."""
        here, base, parts = (
            self.file.parent,
            str(document.get("path") or ""),
            PurePosixPath(entry.replace("\\", "/")).parts,
        )
        bases = [local_path(base, each) for each in (here, here.parent, here / "datasets", here.parent / "datasets")]
        tails = (here.joinpath(*parts[start:]) for start in range(1, len(parts) - 1))
        for path in (*(local_path(entry, each) for each in (*bases[: 4 if base else 1], here)), *tails):
            if os.path.exists(path):  # noqa: PTH110 - Path.exists raises for a name that is too long
                return path
        raise BuildError(
            f"{display_path(self.file)} names {entry}, which is not there.",
            "Correct its `path`, or put it beside the dataset. edgekiln never runs its `download`.",
        )

    def _files_at(self, place: Path) -> Iterator[Path]:
        if place.is_dir():
            yield from listing.walk(place).values()
            return
        for each in listing.read_list(place, display_path(place), [place.parent, self.file.parent]):
            if isinstance(each, str):
                raise BuildError(f"{display_path(place)} lists addresses.", "List files.")
            yield each


def labels_beside(images: Mapping[str, Path]) -> dict[str, Path]:
    """An image's is in the folder `labels` in place of the last `images`, and ends in .txt."""
    found = {}
    for name, image in images.items():
        before, images_folder, after = str(image.with_suffix(".txt")).rpartition("/images/")
        if (path := Path(f"{before}/labels/{after}" if images_folder else after)).is_file():
            found[str(PurePosixPath(name).with_suffix(".txt"))] = path
    return found
