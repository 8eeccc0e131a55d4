"""Takes paths, addresses and the names of the user's files out of text that goes to strangers."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from toolchain.data.file_kinds import SAMPLE_ENDINGS

REST_OF_PATH = r"""(?:[/\\][^\s,;'"`()]*[^\s,;:.'"`()])?"""
# Names of layers look like absolute paths too, so a path is known by its first folder.
ABSOLUTE_PATH = rf"(?:~|/(?:home|media|mnt|opt|private|root|srv|tmp|usr|var|Users|Volumes))(?=/){REST_OF_PATH}"
ADDRESS = r"""\w+://\S*[^\s.,;:'"`)]"""
SAMPLE_FILE = rf"""[^\s('"`]+(?i:{"|".join(map(re.escape, SAMPLE_ENDINGS))})"""


def redact(text: str, names: Collection[str] = ()) -> str:
    """Replaces each of these names, and all that looks like a path, an address or a sample's file.

    A list of several becomes a count.
    """
    present = sorted((name for name in names if name in text), key=len, reverse=True)
    known = [re.escape(name) + REST_OF_PATH for name in present]
    one = rf"(?<![\w/.-])(?:{'|'.join([ADDRESS, *known, ABSOLUTE_PATH, SAMPLE_FILE])})(?![\w-]|\.\w)"

    def replacement(found: re.Match[str]) -> str:
        total = len(re.findall(one, found["names"]))
        if found["more"]:
            total += int(found["more"].replace(",", ""))
        if total > 1:
            return f"{total:,} files"
        return "one file" if re.fullmatch(SAMPLE_FILE, found["names"]) else "[private]"

    return re.sub(rf"(?P<names>{one}(?:, {one})*)(?: and (?P<more>\d[\d,]*) more)?", replacement, text)


def redact_sentences(value: Any, names: Collection[str] = ()) -> Any:
    """Redacts every sentence in a record's JSON. Single words are identifiers, such as the name of a variant."""
    if isinstance(value, dict):
        return {key: redact_sentences(each, names) for key, each in value.items()}
    if isinstance(value, list):
        return [redact_sentences(each, names) for each in value]
    return redact(value, names) if isinstance(value, str) and " " in value else value


def sentences_in(value: Any) -> Iterator[str]:
    """Yields the sentences that `redact_sentences` would look at."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from sentences_in(each)
    elif isinstance(value, str) and " " in value:
        yield value
