"""Tells a dataset of texts from a list of files. Runs in the doit process."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath

from toolchain.config.text import read_text
from toolchain.data.file_kinds import SAMPLE_ENDINGS
from toolchain.data.finding import Finder
from toolchain.data.tables import lines_of

TABLE_ENDINGS = (".txt", ".csv", ".tsv", ".jsonl")
TEXT_HEADINGS = ("text", "sentence", "utterance", "review", "content", "comment", "message", "query", "caption")
PAIR_HEADINGS = (
    ("query", "passage"),
    ("query", "document"),
    ("question", "context"),
    ("question", "passage"),
    ("question", "sentence"),
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("question1", "question2"),
    ("text1", "text2"),
    ("text_a", "text_b"),
    ("text", "text_pair"),
)
LINES_LOOKED_AT = 100
FILE_NAME = re.compile(rf"\w({'|'.join(map(re.escape, SAMPLE_ENDINGS))})\b", re.IGNORECASE)
# Two words in a row, or a letter of a script that may have no spaces.
PROSE = re.compile(r"[^\W\d_][,;:.!?]? +[^\W\d_]|(?![\x00-\u052f])[^\W\d_]")
NOTES = re.compile(r"(readme|licen[cs]e|copying|classes|class_?names|labels)\.txt")


def holds_texts(name: str, path: Path, find: Finder) -> bool:
    """Says whether a file has a text in each line or row, and is no list of other files."""
    if not name.lower().endswith(TABLE_ENDINGS):
        return False
    lines = [line.text for line in lines_of(read_text(path, name))[:LINES_LOOKED_AT]]
    naming_files = [line for line in lines if _names_a_file(line, find)]
    if 2 * len(naming_files) >= len(lines):
        return False
    headings = re.findall(r"\w+", lines[0].lower())
    return any(heading in TEXT_HEADINGS for heading in headings) or any(map(PROSE.search, lines))


def has_headings(name: str) -> bool:
    """Tells whether a file is of a kind in which texts stand in named columns."""
    return name.lower().endswith((".csv", ".tsv", ".jsonl"))


def pair_among(headings: Collection[str]) -> tuple[str, ...]:
    """Returns the two headings that usually stand for a pair of texts, if a table has them."""
    present = {each.strip().lower() for each in headings}
    return next((pair for pair in PAIR_HEADINGS if present.issuperset(pair)), ())


def pair_in(path: Path, find: Finder) -> tuple[str, ...]:
    """Returns the headings of a pair of texts, if a file is a table of texts that has them."""
    if not (has_headings(path.name) and holds_texts(path.name, path, find)):
        return ()
    first = lines_of(read_text(path, path.name))[0].text
    heading = r'"(\w+)"\s*:' if path.suffix.lower() == ".jsonl" else r"[\w ]+"
    return pair_among(re.findall(heading, first))


def text_files(files: Mapping[str, Path]) -> dict[str, Path]:
    """Returns the .txt files of a folder, without the notes that come with a dataset."""
    chosen = {}
    for name, path in files.items():
        own_name = PurePosixPath(name).name.lower()
        if own_name.endswith(".txt") and not NOTES.fullmatch(own_name):
            chosen[name] = path
    return chosen


def _names_a_file(line: str, find: Finder) -> bool:
    first_cell = re.split(r"[\s,;|]", line, maxsplit=1)[0]
    return bool(FILE_NAME.search(line) or find(first_cell))
