"""Labels for spans of a recording's time: Audacity's label files, tables with a start and an end, and RTTM."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from toolchain.data.tables import DIALECTS, Line, lines_of
from toolchain.data.workers.labels.labelling import Labelling
from toolchain.data.workers.labels.matching import Matcher
from toolchain.data.workers.labels.table import LABEL_HEADINGS, simplified
from toolchain.errors import BuildError, abbreviate

UNNAMED = "event"
SPEECH = "speech"  # what every speaker of an RTTM file is, unless the dataset's `classes` name them
LATE = 0.5  # seconds by which a span may start after its recording has ended
TITLE_LINES = 5  # that may stand above a table's headings

TIME = r"\d[\d:]*(?:[.,]\d+)?(?:e[+-]?\d+)?"
PLAIN_SPAN = re.compile(rf"\s*({TIME})\s+({TIME})(?:\s+(.*?))?\s*", re.IGNORECASE)
UNIT = r"(?:time)?(?:in)?(?:s|secs?|seconds|ms)?"
START = re.compile(rf"(?:start|begin|onset|from|tmin){UNIT}")
END = re.compile(rf"(?:end|stop|offset|to|tmax){UNIT}")
DURATION = re.compile(rf"(?:duration|length){UNIT}")
SPAN_LABEL_HEADINGS = ("eventlabel", "event", *LABEL_HEADINGS, "annotation")


class Span(NamedTuple):
    start: float  # seconds
    end: float
    label: str
    place: str  # the file and line


class SpanTable(NamedTuple):
    """The lines of a table, split into cells, under headings that include a start."""

    headings: list[str]  # simplified
    rows: list[tuple[int, list[str]]]  # each with its line's number


Spans = dict[str, list[Span]]  # by recording


def read_spans(given: Labelling) -> Spans | None:
    """Returns each recording's spans, or None if the samples are no sounds, or are labelled as whole files."""
    if not given.durations or given.request.pattern:
        return None
    spans = _from_rttm(given) or _from_files_beside(given) or _from_one_table(given)
    if spans is None:
        return None
    for name, seconds in given.durations.items():
        for span in spans.get(name, []):
            _check_times(span, name, seconds)
    return spans


def _from_rttm(given: Labelling) -> Spans | None:
    match = Matcher(given.names)
    spans: Spans = {name: [] for name in given.names}
    files = [name for name in given.files if name.lower().endswith(".rttm")]
    for file in files:
        text, title = given.text(file)
        for number, line in lines_of(text):
            kind, *fields = line.split()
            if kind.upper() != "SPEAKER":
                continue
            place = f"{title}, line {number}"
            if len(fields) < 7:
                raise BuildError(f"{place} has too few fields for RTTM.", "Correct the line.")
            recording, _, start, duration, _, _, speaker, *_ = fields
            label = speaker if given.classes and given.classes.has(speaker) else SPEECH
            if name := match(recording):
                begins = _seconds(start, place)
                spans[name].append(Span(start=begins, end=begins + _seconds(duration, place), label=label, place=place))
    if not files:
        return None
    return _if_any(spans, given)


def _from_files_beside(given: Labelling) -> Spans | None:
    """Reads a file of spans for each recording, which has the recording's name."""
    files = given.beside_images(".txt", ".lab", ".csv", ".tsv")
    if not files or (given.is_one_file and len(given.names) > 1):
        return None
    texts = {name: given.text(file) for name, file in files.items()}
    if not any(_looks_like_spans(lines_of(text)) for text, _ in texts.values()):
        return None
    if missing := [name for name in given.durations if name not in files]:
        raise BuildError(
            f"{given.title} has no label file for {abbreviate(missing)}.",
            "Restore those files. Give a recording in which nothing happens an empty one.",
        )
    spans = {}
    for name, (text, title) in texts.items():
        lines = lines_of(text)
        table = _table_in(lines)
        spans[name] = list(_spans_of_table(table, title) if table else _plain_spans(lines, title))
    return spans


def _from_one_table(given: Labelling) -> Spans | None:
    """Reads a table with a row for each span of any recording. One that has no row has no span."""
    tables = {}
    for file in given.ending_in(".csv", ".tsv", ".txt"):
        if table := _table_in(lines_of(given.text(file)[0])):
            tables[file] = table
    if not tables:
        return None
    file = given.the_one(list(tables))
    table = tables[file]
    match = Matcher(given.names)
    columns = [at for at, heading in enumerate(table.headings) if not _is_time(heading)]
    named = {at: sum(match(_cell(cells, at)) is not None for _, cells in table.rows) for at in columns}
    file_column = max(columns, key=lambda at: (table.headings[at] not in SPAN_LABEL_HEADINGS, named[at]), default=0)

    spans: Spans = {name: [] for name in given.names}
    for row in table.rows:
        if name := match(_cell(row[1], file_column)):
            spans[name] += _spans_of_table(table._replace(rows=[row]), given.title_of(file), file_column=file_column)
    return _if_any(spans, given)


def _if_any(spans: Spans, given: Labelling) -> Spans:
    if not any(spans.values()):
        raise BuildError(
            f"{given.title} gives a span for none of the dataset's files, such as {given.names[0]}.",
            "Each line needs a file's name, and a start and an end in seconds.",
        )
    return spans


def _looks_like_spans(lines: Sequence[Line]) -> bool:
    return bool(lines) and bool(PLAIN_SPAN.fullmatch(lines[0].text) or _table_in(lines))


def _plain_spans(lines: Sequence[Line], title: str) -> Iterator[Span]:
    """Reads lines of a start, an end and any text, as Audacity exports them."""
    for number, line in lines:
        place = f"{title}, line {number}"
        if line.startswith("\\"):  # Audacity gives the frequencies of the label above
            continue
        found = PLAIN_SPAN.fullmatch(line)
        if found is None:
            raise BuildError(f"{place} is no span of time.", "Write a start and an end in seconds, and then a label.")
        start, end, label = found.groups()
        yield Span(start=_seconds(start, place), end=_seconds(end, place), label=label or UNNAMED, place=place)


def _table_in(lines: Sequence[Line]) -> SpanTable | None:
    """Finds the headings of a table of spans. Spaces do not separate them, or a sentence might pass for them."""
    dialects = [each for each in DIALECTS if not each.splits_at_spaces]
    for at, line in enumerate(lines[:TITLE_LINES]):
        for dialect in dialects:
            headings = [simplified(cell) for cell in dialect.cells(line.text)]
            has_end = any(END.fullmatch(each) or DURATION.fullmatch(each) for each in headings)
            if has_end and any(map(START.fullmatch, headings)):
                return SpanTable(headings, [(number, dialect.cells(text)) for number, text in lines[at + 1 :]])
    return None


def _spans_of_table(table: SpanTable, title: str, *, file_column: int | None = None) -> Iterator[Span]:
    headings = table.headings
    label_column = _label_column(headings, file_column, title)

    def time_in(cells: list[str], heading: re.Pattern[str], place: str) -> float | None:
        at = next((at for at, each in enumerate(headings) if heading.fullmatch(each)), None)
        if at is None or not _cell(cells, at):
            return None
        per_second = 1000 if headings[at].endswith("ms") else 1
        return _seconds(cells[at], place) / per_second

    for number, cells in table.rows:
        place = f"{title}, line {number}"
        start = time_in(cells, START, place)
        end = time_in(cells, END, place)
        duration = time_in(cells, DURATION, place)
        if start is None and end is None:  # the row says that its recording has no span
            continue
        if start is not None and end is None and duration is not None:
            end = start + duration
        if start is None or end is None:
            raise BuildError(f"{place} lacks a start or an end.", "Fill it in.")
        label = "" if label_column is None else _cell(cells, label_column)
        yield Span(start=start, end=end, label=label or UNNAMED, place=place)


def _label_column(headings: list[str], file_column: int | None, title: str) -> int | None:
    for wanted in SPAN_LABEL_HEADINGS:
        if wanted in headings:
            return headings.index(wanted)
    others = [at for at, each in enumerate(headings) if each and at != file_column and not _is_time(each)]
    if len(others) > 1:
        raise BuildError(f"{title} has {len(others)} columns that could hold the label.", "Head the right one `label`.")
    return others[0] if others else None


def _is_time(heading: str) -> bool:
    return any(pattern.fullmatch(heading) for pattern in (START, END, DURATION))


def _cell(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _seconds(text: str, place: str) -> float:
    """Reads 75.5, 75,5 or 1:15.5."""
    seconds = 0.0
    try:
        for part in text.replace(",", ".").split(":"):
            seconds = 60 * seconds + float(part)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise BuildError(f"{place}: {text!r} is not a time.", "Write it in seconds, such as 1.25.")
    return seconds


def _check_times(span: Span, name: str, seconds: float) -> None:
    if span.end < span.start:
        raise BuildError(f"{span.place}: the span ends before it starts.", "Give a start and an end, not a length.")
    if span.start > seconds + LATE:
        raise BuildError(
            f"{span.place}: the span starts at {span.start:g} s, but {name} lasts only {seconds:.3g} s.",
            "Give times in seconds from the file's start. If each label is of a whole file, remove the times.",
        )
