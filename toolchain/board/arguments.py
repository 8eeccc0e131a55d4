"""The arguments of a bundle's predict.py, and the samples that they name."""

from __future__ import annotations

import argparse
import json
from collections.abc import Collection, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

from toolchain.board.dealing import deal_out
from toolchain.board.front_ends import FrontEnd, kinds_taken_by
from toolchain.board.interpreter import SHOWN
from toolchain.board.text import Text
from toolchain.board.video import is_video

STANDARD_INPUT = "-"
SOURCES = {
    "image": "image files, or one video, camera (0, /dev/video0) or URL (rtsp://...)",
    "sound": "sound files, or - for live sound",
    "array": ".npy or .npz files",
    "text": "files that each hold one text",
}
DRAWINGS = {"image": "the answers on the image or video", "sound": "a sound's scores over time"}


class UsageError(ValueError):
    """Says what is wrong with the arguments, for the model that they name."""


class Sample(NamedTuple):
    """The files and texts of one sample."""

    title: str
    about: dict[str, object]  # the keys that name it in its line of JSON
    given: Any  # what the model is called with
    files: list[str]


def kinds_in(folder: Path) -> set[str]:
    """Returns the kinds of thing that a bundle's models take."""
    try:
        models = json.loads((folder / "manifest.json").read_bytes())["models"]
        return {kind for entry in models for kind in kinds_taken_by(entry)}
    except (OSError, ValueError, LookupError):  # opening the model says what is wrong
        return set(SOURCES)


def parser(kinds: Collection[str]) -> argparse.ArgumentParser:
    """Returns a parser that accepts every option, and whose help shows only those for these kinds of input."""

    def only_for(kind: str, text: str) -> str:
        return text if kind in kinds else argparse.SUPPRESS

    sources = "; or ".join(text for kind, text in SOURCES.items() if kind in kinds)
    drawings = ", or ".join(text for kind, text in DRAWINGS.items() if kind in kinds)
    found = argparse.ArgumentParser(description="Prints the answers of a model of this bundle. README.md has examples.")
    found.add_argument(
        "sources", nargs="*", metavar="SOURCE", help=f"{sources}. For several inputs: in their order, or as INPUT=FILE"
    )
    found.add_argument("--text", action="append", default=[], help=only_for("text", "a text; may be repeated"))
    found.add_argument(
        "--pair",
        action="append",
        default=[],
        metavar="TEXT",
        help=only_for("text", "the second text of a pair, such as a passage for the query in --text; may be repeated"),
    )
    found.add_argument("--rate", type=int, help=only_for("sound", "of live sound, as raw 16-bit mono samples"))
    found.add_argument("--model", help="which model or pipeline, where the bundle has several")
    found.add_argument("--unit", help="which accelerator or core, where there are several")
    found.add_argument("--min-score", type=float, help=f"of an answer; default: {SHOWN}, or a pipeline's own")
    found.add_argument("--draw", metavar="FILE", help=f"draw {drawings}" if drawings else argparse.SUPPRESS)
    found.add_argument("--json", action="store_true", help="print a line of JSON for each sample")
    found.add_argument("--frames", type=int, metavar="N", help=only_for("image", "stop a video after so many"))
    found.add_argument("--quiet", action="store_true", help=only_for("image", "print only a video's speed"))
    return found


def paired(texts: Sequence[str], seconds: Sequence[str]) -> Sequence[Text]:
    """Joins each --text with its --pair. A single --text goes with every --pair, as a query does with passages."""
    if not seconds:
        return texts
    if len(texts) not in (1, len(seconds)):
        raise UsageError("give one --text, or one for each --pair")
    return list(zip(cycle(texts), seconds))


def samples_in(sources: Sequence[str], texts: Sequence[Text], front_ends: Sequence[FrontEnd]) -> list[Sample]:
    """Divides the arguments into samples. Each takes a file for each front end in turn, unless they are named."""
    names = [each.name for each in front_ends]
    if len(names) > 1 and sources and not texts and all(each.lower().endswith(".npz") for each in sources):
        return [Sample(title=each, about={"array": each}, given=each, files=[each]) for each in sources]

    has_text = any(each.kind == "text" for each in front_ends)
    if texts and not has_text:
        raise UsageError(f"the model takes no text, but {_wanted(front_ends)}")
    takers = [each.name for each in front_ends if not (texts and each.kind == "text")]
    columns = deal_out(sources, takers)
    if columns is None or (texts and any(len(each) != len(texts) for each in columns.values())):
        raise UsageError(f"each sample is {_wanted(front_ends)}")
    count = len(texts) or len(columns[takers[0]])
    return [
        _sample(front_ends, files={name: each[at] for name, each in columns.items()}, text=texts[at] if texts else "")
        for at in range(count)
    ]


def is_moving(sample: Sample) -> bool:
    """Tells whether a sample names a video, a camera or a network stream."""
    return any(map(is_video, sample.files))


def _sample(front_ends: Sequence[FrontEnd], *, files: dict[str, str], text: Text) -> Sample:
    """Makes a sample of a file for each front end. One that has none takes the `text`."""
    written = {each.name: files.get(each.name, text) for each in front_ends}
    given: dict[str, object] = dict(written)
    for each in front_ends:
        if each.kind == "text" and each.name in files:
            given[each.name] = Path(files[each.name])
    title = " + ".join(files.get(each.name) or repr(text) for each in front_ends)
    if len(front_ends) > 1:
        return Sample(title=title, about={"inputs": written}, given=given, files=list(files.values()))
    (only,) = front_ends
    key = "file" if only.kind == "text" and files else only.kind
    return Sample(title=title, about={key: written[only.name]}, given=given[only.name], files=list(files.values()))


def _wanted(front_ends: Sequence[FrontEnd]) -> str:
    """Says what one sample consists of."""
    words = {"image": "an image", "sound": "a sound file", "array": "an .npy file", "text": "a --text or a text file"}
    if len(front_ends) == 1:
        return words[front_ends[0].kind]
    return " and ".join(f"{words[each.kind]} for {each.name}" for each in front_ends)
