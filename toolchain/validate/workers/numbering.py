"""Whether the labels number their classes otherwise than the model does, told from the float model's answers."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from toolchain.errors import abbreviate

FEWEST_OBJECTS = 5
FITS, JUMP = 0.5, 2  # another numbering must fit this share, and so many times as much as the present one
DISTINCT = 0.8  # of its answers, or it would only be merging classes that the model cannot tell apart

Answers = Mapping[int, Counter[int]]  # by label


def renumberings(confusions: Sequence[tuple[int, int]], offset: int) -> Iterator[str]:
    """Each label weighs the same, or one common class that happens to fit would hide the rest."""
    answers: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for label, answer in confusions:
        answers[label][answer] += 1
    usual = {label: each.most_common(1)[0][0] for label, each in sorted(answers.items())}
    if len(confusions) < FEWEST_OBJECTS or len(set(usual.values())) < DISTINCT * len(usual):
        return
    shift = Counter(answer - label for label, answer in usual.items()).most_common(1)[0][0]
    now = _fit(answers, 0)
    shifted = _fit(answers, shift)
    if shifted >= max(FITS, JUMP * now):
        yield f"`label_offset = {offset + shift}` would fit {shifted:.0%} of the classes, not {now:.0%}."

    # One object would fit whatever it was taken for, so a label's first proves nothing.
    repeated = {label: each for label, each in answers.items() if each.total() > 1}
    if len(repeated) > 1:
        best = sum((each[usual[label]] - 1) / (each.total() - 1) for label, each in repeated.items()) / len(repeated)
        if best >= max(FITS, JUMP * _fit(repeated, 0), _fit(repeated, shift) + 0.1):
            moves = abbreviate(
                (f"{label} is its {usual[label]}" for label in sorted(repeated) if usual[label] != label), 4
            )
            yield (
                f"The model numbers its classes otherwise than the labels do, which would fit {best:.0%}: {moves}. "
                "Set the dataset's `classes` to a file of names in the model's order, or renumber the labels."
            )


def _fit(answers: Answers, shift: int) -> float:
    return sum(each[label + shift] / each.total() for label, each in answers.items()) / len(answers)
