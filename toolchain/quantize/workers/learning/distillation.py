"""Teaches the int8 graph to answer as the float one does: evens out channels, and then fits each layer."""

from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from itertools import chain, islice

import torch

from toolchain.board.arrays import Tensors
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.learning.augmentation import varied
from toolchain.quantize.workers.learning.budget import Budget
from toolchain.quantize.workers.learning.program import Program, Values, batch_of
from toolchain.quantize.workers.learning.regression import regress
from toolchain.quantize.workers.learning.settings import Settings, UnlearnableError
from toolchain.quantize.workers.learning.start import start_from
from toolchain.quantize.workers.learning.student import Student
from toolchain.quantize.workers.learning.survey import survey
from toolchain.quantize.workers.learning.teacher import Teacher

SAMPLE_BYTES = 256 * 2**20
HISTOGRAM_SAMPLES = 32
ENOUGH_SAMPLES = 48  # fewer are filled up with altered pictures. Beyond that, those gain nothing


def distilled(candidate: Candidate, feed: Iterable[Tensors], pictures: Set[str], settings: Settings) -> Candidate:
    """Gives a candidate with the same layers, and so the same cost, that answers more like the float model.

    `pictures` names the inputs that are NCHW images. Raises `UnlearnableError` for a graph out of reach. Judge the
    result on samples that were not in `feed`. Its float graph is only close to the imported one.
    """
    budget = Budget.for_candidate(candidate, settings)
    with _reproducibly():
        samples = _held(feed)
        floats = Program(candidate.floats)
        teacher = Teacher(candidate.floats, samples)
        floats.verify(samples[0], teacher(samples[:1]))
        at_once = budget.at_once if _takes_batches(floats, teacher, samples[: budget.at_once]) else 1

        channels = survey(floats, teacher, samples[: budget.samples])
        student = Student(start_from(candidate, channels, islice(feed, HISTOGRAM_SAMPLES)))
        missing = max(0, ENOUGH_SAMPLES - len(samples)) if pictures else 0
        more = islice(varied(samples, pictures, settings.seed), missing)
        batches = _batches(islice(chain(samples, more), budget.samples), at_once)
        regress(student, floats, batches, at_once=at_once, memory=settings.memory)
        return student.candidate()


def _batches(samples: Iterator[Values], size: int) -> Iterator[Values]:
    while some := list(islice(samples, size)):
        yield batch_of(some)


def _takes_batches(program: Program, teacher: Teacher, samples: Sequence[Values]) -> bool:
    """Tells whether a graph that was made for one sample takes several all the same, which is faster. Most do."""
    try:
        program.verify(batch_of(samples), teacher(samples))
    except UnlearnableError:
        return False
    return len(samples) > 1


def _held(feed: Iterable[Tensors]) -> list[Values]:
    """Reads as many samples as fit into `SAMPLE_BYTES`."""
    samples = []
    size = 0
    for sample in feed:
        samples.append({name: torch.tensor(value) for name, value in sample.items()})
        size += sum(value.nbytes for value in sample.values())
        if size > SAMPLE_BYTES:
            break
    if len(samples) < 2:
        raise UnlearnableError("there are too few samples to learn from")
    return samples


@contextmanager
def _reproducibly() -> Iterator[None]:
    """Keeps PyTorch to one thread, or sums would be rounded by the number of cores. Denormals are only slow."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
