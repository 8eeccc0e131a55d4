"""Sums up a recording's answers for people: in a few lines of text, or as scores over time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice

import numpy as np

from toolchain.board.answers import Answer, Span, in_words
from toolchain.board.arrays import Array
from toolchain.board.decoding import are_logits

LISTED_WINDOWS = 10  # of answers that cannot be summed up
MOST_CURVES = 8
THRESHOLD = 0.5  # for a model whose one value has no stated meaning


def clock(seconds: float) -> str:
    """Writes a time as 1:02.50, or from an hour on as 1:01:02.50."""
    minutes, hundredths = divmod(round(100 * seconds), 6000)
    hours, minutes = divmod(minutes, 60)
    leading = f"{hours}:{minutes:02}" if hours else str(minutes)
    return f"{leading}:{hundredths / 100:05.2f}"


def summary_of(spans: Iterable[Span], *, task: str | None, is_live: bool = False) -> Iterator[str]:
    """Yields a line for each stretch of windows that have the same answer, with its mean score.

    That is the best class, or for the task `multilabel` all that are present. For live sound, a line tells at once
    where a stretch starts. Answers such as embeddings are listed for each window instead.
    """
    remaining = iter(spans)
    first = next(remaining, None)
    if first is None:
        return
    every = chain([first], remaining)

    def scores(span: Span) -> dict[str, float]:
        return _headline(span["answers"], has_many_labels=task == "multilabel")

    if first["answers"] and not scores(first):
        yield from _listed(every, is_live=is_live)
        return
    stretches = (stretch for _, stretch in groupby(every, key=lambda span: sorted(scores(span))))
    if is_live:
        for start in map(next, stretches):
            yield f"from {clock(start['start'])}  {_in_words([scores(start)])}"
        return

    # Windows may overlap, so a stretch ends where the next one starts, and its line waits until that is known.
    waiting: tuple[float, str] | None = None
    for stretch in stretches:
        windows = list(stretch)
        if waiting:
            yield _line(*waiting, end=windows[0]["start"])
        waiting = (windows[0]["start"], _in_words([scores(each) for each in windows]))
    assert waiting is not None
    yield _line(*waiting, end=windows[-1]["end"])


def curves_of(spans: Sequence[Span]) -> dict[str, Array]:
    """Returns the score of each class or value in every window. Of many, it keeps those that get highest."""
    curves: dict[str, Array] = {}
    for at, span in enumerate(spans):
        for answer in span["answers"]:
            if "label" in answer:
                curves.setdefault(answer["label"], np.zeros(len(spans)))[at] = answer.get("score", 1)
    outputs: dict[str, list[Array]] = {}
    for answer in chain.from_iterable(span["answers"] for span in spans):
        if "values" in answer:
            outputs.setdefault(answer.get("output", ""), []).append(answer["values"])
    for name, values in outputs.items():
        curves.update(_curves_of_output(name, values))
    highest = sorted(curves, key=lambda name: -curves[name].max())[:MOST_CURVES]
    return {name: curves[name] for name in highest}


def _curves_of_output(name: str, values: Sequence[Array]) -> dict[str, Array]:
    """Returns a curve for each of a few values, or for each of many that look like probabilities."""
    if len({each.shape for each in values}) > 1:
        return {}
    table = np.nan_to_num(np.array([each.ravel() for each in values], float))
    count = table.shape[1]
    if count == 1:
        return {name: table[:, 0]}
    if count == 0 or (count > MOST_CURVES and (table.min() < 0 or are_logits(table))):
        return {}
    return {f"{name}[{at}]": table[:, at] for at in range(count)}


def _headline(answers: Sequence[Answer], *, has_many_labels: bool) -> dict[str, float]:
    """Returns what a window's answers come down to, with a score for each part. It is empty if they do not."""
    if all("label" in each for each in answers):
        chosen = answers if has_many_labels else answers[:1]
        return {each["label"]: each.get("score", 1) for each in chosen}
    if all("values" in each and each["values"].size == 1 for each in answers):
        headline = {}
        for each in answers:
            value = float(each["values"].item())
            side = "above" if value > THRESHOLD else "up to"
            headline[f"{each.get('output', '')} {side} {THRESHOLD}:"] = value
        return headline
    return {}


def _in_words(windows: Sequence[dict[str, float]]) -> str:
    means = {name: np.mean([each[name] for each in windows]) for name in windows[0]}
    text = ", ".join(f"{name} {means[name]:.2f}" for name in sorted(means, key=lambda name: -means[name]))
    return "".join(each if each.isprintable() else "?" for each in text) or "nothing"


def _line(start: float, text: str, *, end: float) -> str:
    return f"{clock(start)} to {clock(end)}  {text}"


def _listed(spans: Iterator[Span], *, is_live: bool) -> Iterator[str]:
    for span in islice(spans, None if is_live else LISTED_WINDOWS):
        yield _line(span["start"], "; ".join(map(in_words, span["answers"])) or "nothing", end=span["end"])
    more = sum(1 for _ in spans)
    if more:
        yield f"and {more:,} more windows, which --json gives"
