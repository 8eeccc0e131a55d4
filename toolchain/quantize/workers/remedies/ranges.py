"""Ranges that clip a tensor's rare values, so that the others get finer steps."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.contest import Winner
from toolchain.quantize.workers.moves import Move
from toolchain.quantize.workers.search import Remedy, Search


def choose_ranges(winners: Mapping[str, Winner]) -> Remedy:
    """Takes each range from the calibrator that won its tensor."""

    def remedy(search: Search) -> Iterator[Move]:
        yield _with_winners("the best calibrator for each tensor", winners)

    return remedy


def try_kl(search: Search) -> Iterator[Move]:
    """Lets Neural Compressor's KL calibrator compete for the tensors that distort most. It is too slow for all."""
    best = search.best
    tensors = [source.name for source in search.noise if not source.is_weights and source.name not in best.edits]
    contests = search.observer.contests(best, tensors[: search.effort.kl_tensors])
    winners = {
        name: contest.winner({"": best.encodings.grids[name].range, "kl": contest.calibrated("kl")})
        for name, contest in contests.items()
    }
    if won := {name: winner for name, winner in winners.items() if winner.calibrator == "kl"}:
        yield _with_winners(f"the KL calibrator for {len(won)} tensors", won)


def _with_winners(description: str, winners: Mapping[str, Winner]) -> Move:
    def apply(candidate: Candidate) -> Candidate:
        unedited = {name: winner for name, winner in winners.items() if name not in candidate.edits}
        ranged = candidate.with_ranges({name: winner.range for name, winner in unedited.items()})
        calibrators = {name: winner.calibrator for name, winner in unedited.items()}
        return replace(ranged, winners={**candidate.winners, **calibrators})

    return Move(description, apply)
