"""The images and labels of one split of a dataset that a data.yaml describes, as Ultralytics finds them."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from toolchain.config.schema import DATA_YAML
from toolchain.config.text import read_text
from toolchain.data import listing
from toolchain.data.file_kinds import IMAGE_ENDINGS, is_image
from toolchain.data.finding import FileFinder
from toolchain.data.lists import read_list
from toolchain.data.tables import lines_of
from toolchain.engine.files import display_path
from toolchain.errors import BuildError, abbreviate
from toolchain.records.frozen import Frozen
from toolchain.sources.locations import local_path

SPELLINGS = {"train": ("train",), "val": ("val", "valid", "validation"), "test": ("test",)}

Document = Mapping[str, object]


class Split(Frozen):
    """One split of a data.yaml, such as `train`."""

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
        return bool(self._entries(self._document(), self.name))

    @property
    def is_here(self) -> bool:
        """Whether any of its folders or lists is on this machine."""
        document = self._document()
        return any(self._find(entry, document) for entry in self._entries(document, self.name))

    def images(self) -> dict[str, Path]:
        document = self._document()
        entries = self._entries(document, self.name)
        if not entries:
            raise self._no_such_split(document)
        places = [self._place(entry, document) for entry in entries]
        files = dict.fromkeys(file for place in places for file in self._files_at(place))
        return listing.named_from_common_folder([path for path in files if is_image(path.name, path)])

    def _document(self) -> Document:
        from toolchain.config.yaml_text import parse_yaml  # not at the top, where every build would wait for PyYAML

        if not self.file.is_file():
            raise listing.missing(self.file)
        title = display_path(self.file)
        document = parse_yaml(read_text(self.file, title), title)
        return document if isinstance(document, dict) else {}

    def _entries(self, document: Document, split: str | None) -> list[str]:
        """Returns the folders and lists of a split, as they are written."""
        split = split or ""
        spellings = next((each for each in SPELLINGS.values() if split.lower() in each), (split,))
        value = next(filter(None, map(document.get, spellings)), [])
        entries = value if isinstance(value, list) else [value]
        if not all(isinstance(each, str) for each in entries):
            raise BuildError(f"{display_path(self.file)}: `{split}` is not a path.", "Write one, or a list of them.")
        return list(map(str, entries))

    def _no_such_split(self, document: Document) -> BuildError:
        title = display_path(self.file)
        problem = f"{title} has no split {self.name!r}." if self.name else f"No split of {title} is named."
        present = [name for name, each in SPELLINGS.items() if any(map(document.get, each))]
        if not present:
            return BuildError(problem, "Give it `train` and `val`, each with a folder of images.")
        cure = f"Write it after '#', as in {self.file.name}#{present[0]}. It has: {abbreviate(present)}."
        return BuildError(problem, cure)

    def _place(self, entry: str, document: Document) -> Path:
        """Finds an entry. It refuses another machine's path if that leads to the same place as another entry does."""
        title = display_path(self.file)
        place = self._find(entry, document)
        if place is None:
            raise BuildError(
                f"{title} names {entry}, which is not there.",
                f"Write where it is from the folder of {self.file.name}. edgekiln never runs a `download`.",
            )
        if self._as_written(entry, document):
            return place
        for other in (each for split in SPELLINGS for each in self._entries(document, split)):
            theirs = self._find(other, document)
            if _parts(other) != _parts(entry) and theirs and theirs.samefile(place):
                raise BuildError(
                    f"{title} names {entry}, which is not there, and {display_path(place)} may as well be {other}.",
                    f"Write the path of each from the folder of {self.file.name}.",
                )
        return place

    def _find(self, entry: str, document: Document) -> Path | None:
        return self._as_written(entry, document) or self._moved(entry)

    def _as_written(self, entry: str, document: Document) -> Path | None:
        """Looks for an entry where Ultralytics would, and then beside this file, since `path` may be out of date."""
        here = self.file.parent
        bases = [here]
        if base := str(document.get("path") or ""):
            roots = (here, here.parent, here / "datasets", here.parent / "datasets")
            bases = [*(local_path(base, each) for each in roots), here]
        return _first_there(local_path(entry, each) for each in bases)

    def _moved(self, entry: str) -> Path | None:
        """Finds the longest end of another machine's path that lies beside this file. Roboflow adds a needless ../."""
        parts = _parts(entry)
        # A bare `images` would hold every split's, and a bare image could be any folder's.
        is_telling = parts and parts[-1].lower() != "images" and not parts[-1].lower().endswith(IMAGE_ENDINGS)
        starts = range(1, len(parts) if is_telling else len(parts) - 1)
        return _first_there(self.file.parent.joinpath(*parts[start:]) for start in starts)

    def _files_at(self, place: Path) -> list[Path]:
        if place.is_dir():
            return list(listing.walk(place).values())
        title = display_path(place)
        find = FileFinder([place.parent, self.file.parent], moved=self._moved)
        listed = read_list(place, title, find)
        if len(listed.headings) > 1:
            raise BuildError(f"{title} names several files in a line.", "Give each image its own line.")
        first_written: dict[Path, str] = {}
        for written, path in find.relocated.items():
            if first_written.setdefault(path, written) != written:
                number = next(line.number for line in lines_of(read_text(place, title)) if written in line.text)
                raise BuildError(
                    f"{title}, line {number}: both {first_written[path]} and {written} could be {display_path(path)}.",
                    "Write paths that are relative to the list.",
                )
        files = [each for each in listed.entries if isinstance(each, Path)]
        if len(files) < len(listed.entries):
            raise BuildError(f"{title} lists addresses.", "List files.")
        return files


def _parts(written: str) -> tuple[str, ...]:
    return PurePosixPath(written.replace("\\", "/")).parts


def _first_there(paths: Iterable[Path]) -> Path | None:
    return next(filter(os.path.exists, paths), None)  # Path.exists raises for a name that is too long


def labels_beside(images: Mapping[str, Path]) -> dict[str, Path]:
    """Finds each image's label file. Its path has `labels` in place of the last `images`, and ends in .txt."""
    found = {}
    for name, image in images.items():
        before, images_folder, after = str(image.with_suffix(".txt")).rpartition("/images/")
        path = Path(f"{before}/labels/{after}" if images_folder else after)
        if path.is_file():
            found[str(PurePosixPath(name).with_suffix(".txt"))] = path
    return found
