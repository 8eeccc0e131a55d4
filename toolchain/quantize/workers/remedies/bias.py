"""Cancels the steady shift that rounding a layer's weights adds to its outputs."""

from collections.abc import Iterator
from dataclasses import replace

from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.moves import Move
from toolchain.quantize.workers.refitting import with_corrected_biases
from toolchain.quantize.workers.search import Search


def correct_biases(search: Search) -> Iterator[Move]:
    def apply(candidate: Candidate) -> Candidate:
        corrected = with_corrected_biases(candidate, search.observer, candidate.encodings.weights)
        return replace(corrected, corrected=True)

    if not search.best.corrected:
        yield Move("correcting biases", apply)
