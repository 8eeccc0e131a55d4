"""Phrases and Markdown that the model card and the reports share."""

import re
from collections.abc import Iterable, Sequence

from toolchain.records.artifact import Estimates
from toolchain.records.manifest import SourceLineage

EVIDENCE = {
    "device": "the compiled file ran on the device",
    "simulator": "the vendor's simulator ran the network, and no board did",
    "emulator": "an emulator ran the compiled file, and no board did",
    "host": "the build machine's CPU ran the model, and no accelerator did",
}


def escaped(text: object) -> str:
    """Escapes a text so that it stays text in Markdown, also in a table."""
    marks = r"[\\`*\[\]<>|&~#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)|(?<=www)\.|^[-+=]"
    line = re.sub(marks, r"\\\g<0>", " ".join(str(text).split()))
    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", line)


def table(headings: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """Returns a table in Markdown, whose cells are escaped."""
    lines = [headings, ["---"] * len(headings)]
    lines += [[escaped(cell) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def listed(words: Sequence[str]) -> str:
    """Joins words as in "a, b and c"."""
    if len(words) == 1:
        return words[0]
    return f"{', '.join(words[:-1])} and {words[-1]}"


def size(count: int) -> str:
    return f"{count / 1e6:.1f} MB" if count >= 1e5 else f"{count / 1e3:.1f} kB"


def shape(sides: Iterable[int | None]) -> str:
    return " x ".join(str(side or "?") for side in sides) or "scalar"


def source_of(source: SourceLineage) -> str:
    name = source.address or f"not published ({source.format})"
    if source.revision:
        return f"{name} at {source.revision[:12]}"
    return name


def estimates(figures: Estimates) -> str:
    memory = {"of weights": figures.weight_bytes, "of working memory": figures.internal_bytes}
    sizes = (f"{size / 1e6:,.2f} MB {use}" for use, size in memory.items() if size is not None)
    return ", ".join([f"{figures.cycles:,} cycles", *sizes])
