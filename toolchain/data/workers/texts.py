"""Checks a dataset of texts, and stores them as Unicode for the steps that tokenize them. Needs no toolchain."""

import hashlib
from pathlib import Path

from toolchain.config.text import read_text
from toolchain.data.listing import folded, subset
from toolchain.data.requests import CheckTexts, LabelsOfTexts
from toolchain.data.workers.images import title_of
from toolchain.data.workers.text_tables import TextTable, read_table
from toolchain.engine.worker import tracked
from toolchain.errors import BuildError
from toolchain.records.codec import Files
from toolchain.records.dataset import DatasetIndex, Sample, Texts


def check_texts(out: Path, request: CheckTexts) -> str:
    """Writes the index, which holds no text, and the Texts beside it."""
    if request.stacked:
        (file,) = request.text
        rows = _table(request.text, request.columns).texts(request.columns)
        texts = {f"row {number}": text for number, text in enumerate(rows)}
        file_of = dict.fromkeys(texts, file)
    else:
        files = tracked(request.text.items(), "checking texts", len(request.text))
        texts = {name: [whole_text(name, path)] for name, path in files}
        file_of = {name: name for name in texts}

    chosen = subset(texts, request.limit, request.seed)
    samples = [Sample(name=name, file=file_of[name], sha256=sha256_of_text(texts[name], name)) for name in chosen]
    DatasetIndex(kind="texts", samples=samples, rows=len(texts) if request.stacked else None).save(out)
    (out / Texts.FILE).parent.mkdir()
    Texts(by_sample={name: texts[name] for name in chosen}).save(out)
    return f"{len(samples):,} texts"


def labels_of_texts(out: Path, request: LabelsOfTexts) -> None:
    """Writes a table's column of labels alone, under the table's name, with a label in each line."""
    (name,) = request.text
    table = _table(request.text, request.columns)
    heading = ["label"] if table.headings else []  # so that a message names the line that the label has in the table
    labels = [" ".join(label.split()) for label in table.labels(request.columns)]
    (out / name).parent.mkdir(parents=True, exist_ok=True)
    (out / name).write_text("\n".join(heading + labels), encoding="utf-8")


def _table(files: Files, columns: tuple[str, ...]) -> TextTable:
    ((name, path),) = files.items()
    title = title_of(name, path)
    table = read_table(read_text(path, title), name=name, title=title, columns=columns)
    if not table.rows or not table.rows[0].cells:
        raise BuildError(f"{title} holds no text.", "Put one in each line.")
    return table


def whole_text(name: str, path: Path) -> str:
    title = title_of(name, path)
    text = read_text(path, title).strip()
    if not text:
        raise BuildError(f"{title} is empty.", "Take it out of the dataset.")
    return text


def sha256_of_text(text: list[str], name: str) -> str:
    """Gives texts that differ only in letter case or in spacing one hash, so that they count as copies."""
    try:
        "".join(text).encode()
    except UnicodeError:  # JSON can spell half of a character.
        raise BuildError(f"The text of {name} has a broken character.", "Correct or remove it.") from None
    plain = "\n".join(" ".join(folded(part).split()) for part in text)
    return hashlib.sha256(plain.encode()).hexdigest()
