"""Reads back what the gate fed a variant and what that gave, sample by sample. This needs only numpy."""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

from toolchain.board.arrays import Tensors
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.records.codec import Files
from toolchain.records.files import OUTPUTS, SAMPLES
from toolchain.release.requests import ANSWERED
from toolchain.release.workers.packed_script import Step

MOST_STEPS = 200  # of one recording
MOST_STEP_BYTES = 20_000_000  # of their inputs. At least two steps are kept, so that state is carried once


class Judged(NamedTuple):
    """One validation sample."""

    steps: list[Step]
    is_whole: bool  # none of its steps is left out
    follows: bool  # it is a later frame of a clip, and takes over the state of the sample before
    size: tuple[int, int] | None  # of a picture that was cut into pieces


def judged_samples(facts: Files, *, states: Collection[str]) -> Iterator[Judged]:
    """Yields each sample without its inputs that are `states`. Only the first few have outputs, if any were stored."""
    stored = TensorFile(facts[SAMPLES])
    rows = ({name: values for name, values in row.items() if name not in states} for row in stored)
    outputs: Iterator[Tensors] = iter(TensorFile(facts[OUTPUTS]) if OUTPUTS in facts else ())
    lengths = [each.runs for each in stored.cuts] if stored.cuts else map(len, stored.recording_rows)
    starts = stored.starts
    for number, length in enumerate(lengths):
        first = next(rows)
        kept = length if stored.cuts else min(length, _most_steps(first))
        fed = [first, *_first_of(rows, length - 1, kept=kept - 1)]
        given = _first_of(outputs, length, kept=kept) if number < ANSWERED else []
        if stored.cuts:
            cut = stored.cuts[number]
            step = Step(fed=fed, outputs=given if len(given) == length else None)
            yield Judged(steps=[step], is_whole=True, follows=False, size=(cut.width, cut.height))
        else:
            steps = [Step(fed=[row], outputs=given[at : at + 1] or None) for at, row in enumerate(fed)]
            follows = bool(stored.clips) and number not in starts
            yield Judged(steps=steps, is_whole=kept == length, follows=follows, size=None)


def _most_steps(row: Tensors) -> int:
    row_bytes = sum(each.nbytes for each in row.values())
    return max(2, min(MOST_STEPS, MOST_STEP_BYTES // max(row_bytes, 1)))


def _first_of(rows: Iterator[Tensors], count: int, *, kept: int) -> list[Tensors]:
    """Reads so many rows, and returns the first of them."""
    return [row for at, row in enumerate(islice(rows, count)) if at < kept]
