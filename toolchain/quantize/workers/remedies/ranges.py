"""Ranges that clip a tensor's rare values, so that the others get finer steps."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.moves import Move
from toolchain.quantize.workers.range_choice import ChosenRange
from toolchain.quantize.workers.search import Remedy, Search


def choose_ranges(chosen: Mapping[str, ChosenRange]) -> Remedy:
    """Makes the remedy that takes each range from the calibrator that suits its tensor best."""

    def remedy(search: Search) -> Iterator[Move]:
        yield _with_ranges("the best calibrator for each tensor", chosen)

    return remedy


def try_kl(search: Search) -> Iterator[Move]:
    """Tries Neural Compressor's KL calibrator on the tensors that distort most. It is too slow for all."""
    best = search.best
    tensors = [source.name for source in search.noise if not source.is_weights and source.name not in best.edits]
    better = {}
    for name, chooser in search.observer.choosers(best, tensors[: search.effort.kl_tensors]).items():
        chosen = chooser.best_of({"present": best.encodings.grids[name].range, "kl": chooser.calibrated("kl")})
        if chosen.calibrator == "kl":
            better[name] = chosen
    if better:
        yield _with_ranges(f"the KL calibrator for {len(better)} tensors", better)


def _with_ranges(description: str, chosen: Mapping[str, ChosenRange]) -> Move:
    def apply(candidate: Candidate) -> Candidate:
        unedited = {name: each for name, each in chosen.items() if name not in candidate.edits}
        ranged = candidate.with_ranges({name: each.range for name, each in unedited.items()})
        calibrators = {name: each.calibrator for name, each in unedited.items()}
        return replace(ranged, calibrators={**candidate.calibrators, **calibrators})

    return Move(description, apply)
