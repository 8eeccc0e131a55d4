"""Tells a dataset of texts from a list of files. Runs in the doit process."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from toolchain.config.text import read_text
from toolchain.data.file_kinds import SAMPLE_ENDINGS
from toolchain.data.finding import Finder
from toolchain.data.tables import lines_of

TABLE_ENDINGS = (".txt", ".csv", ".tsv", ".jsonl")
TEXT_HEADINGS = ("text", "sentence", "utterance", "review", "content", "comment", "message", "query", "caption")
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
