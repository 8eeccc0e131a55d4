"""Stores, as Unicode, the texts of a dataset whose rows have one beside their files. Needs no toolchain."""

from functools import cache
from pathlib import Path

from toolchain.config.text import read_decoded
from toolchain.data.requests import ReadRowTexts
from toolchain.data.tables import DIALECTS, lines_of
from toolchain.data.workers.labels.class_files import refuse_guessed
from toolchain.data.workers.texts import whole_text
from toolchain.records.dataset import Texts


def read_row_texts(out: Path, request: ReadRowTexts) -> str:
    """Writes each text under the name of its file or its cell."""

    @cache
    def lines_in(path: Path) -> dict[int, str]:
        decoded = read_decoded(path, path.name)
        lines = dict(lines_of(decoded.text))
        if decoded.is_guess:
            refuse_guessed(lines.values(), path.name)
        return lines

    texts = {}
    for name, path in request.text.items():
        cell = request.cells.get(name)
        if cell:
            texts[name] = [DIALECTS[cell.dialect].cells(lines_in(path)[cell.line])[cell.column]]
        else:
            texts[name] = [whole_text(name, path)]
    (out / Texts.FILE).parent.mkdir()
    Texts(by_sample=texts).save(out)
    return f"{len(texts):,} texts"
