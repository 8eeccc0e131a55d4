"""What the search chooses among."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from toolchain.quantize.workers.candidate import Candidate


@dataclass(frozen=True, eq=False)
class Move:
    """One change to a candidate. It is made again on another candidate when an earlier move is undone."""

    description: str
    apply: Callable[[Candidate], Candidate]
    nodes: frozenset[str] = frozenset()  # that it mends. A later move on the same ones may make it needless


@dataclass(frozen=True, eq=False, kw_only=True)
class Offer:
    """A move that costs time, with what it promises, so that the search tries only the best."""

    move: Move
    noise_removed: float  # of the squared distortion
    outline: Callable[[], Candidate]  # has the graph and the placement that the move would give, and so its price


def in_float(description: str, nodes: Iterable[str]) -> Move:
    """Makes the move that leaves these nodes in float."""
    names = frozenset(nodes)
    return Move(description=description, apply=lambda candidate: candidate.leaving_in_float(*names), nodes=names)
