"""Whether the labels number their classes otherwise than the model does, told from the float model's answers."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from toolchain.errors import abbreviate

FEWEST_OBJECTS = 5
LEAST_FIT = 0.5  # the share that another numbering must fit
JUMP = 2  # and it must fit so many times as much as the present one
BEYOND_SHIFT = 0.1  # the share that a free numbering must fit beyond what `label_offset` would
DISTINCT = 0.8  # of its answers, or it would only be merging classes that the model cannot tell apart

Answers = Mapping[int, Counter[int]]  # for each label, how often the float model gave each class


def renumberings(confusions: Sequence[tuple[int, int]], offset: int) -> Iterator[str]:
    """Yields a sentence for each other numbering that would fit much better. `confusions` are labels with answers.

    Each label weighs the same, or one common class that happens to fit would hide the rest.
    """
    answers: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for label, answer in confusions:
        answers[label][answer] += 1
    usual = {label: _commonest(counts) for label, counts in sorted(answers.items())}
    if len(confusions) < FEWEST_OBJECTS or len(set(usual.values())) < DISTINCT * len(usual):
        return

    shift = _commonest(Counter(answer - label for label, answer in usual.items()))
    present_fit = _fit(answers, shift=0)
    shifted_fit = _fit(answers, shift=shift)
    if shifted_fit >= max(LEAST_FIT, JUMP * present_fit):
        yield f"`label_offset = {offset + shift}` would fit {shifted_fit:.0%} of the classes, not {present_fit:.0%}."

    # One object would fit whatever it was taken for, so a label's first proves nothing.
    repeated = {label: counts for label, counts in answers.items() if counts.total() > 1}
    if len(repeated) < 2:
        return
    free_fit = fmean((counts[usual[label]] - 1) / (counts.total() - 1) for label, counts in repeated.items())
    if free_fit >= max(LEAST_FIT, JUMP * _fit(repeated, shift=0), _fit(repeated, shift=shift) + BEYOND_SHIFT):
        moves = [f"{label} is its {usual[label]}" for label in sorted(repeated) if usual[label] != label]
        yield (
            f"The model numbers its classes otherwise than the labels do, which would fit {free_fit:.0%}: "
            f"{abbreviate(moves, 4)}. "
            "Set the dataset's `classes` to a file of names in the model's order, or renumber the labels."
        )


def _commonest(counts: Counter[int]) -> int:
    ((number, _),) = counts.most_common(1)
    return number


def _fit(answers: Answers, *, shift: int) -> float:
    """Returns the mean share of a label's answers that are that label, moved by `shift`."""
    return fmean(counts[label + shift] / counts.total() for label, counts in answers.items())
