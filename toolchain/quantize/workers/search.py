"""The search for the cheapest graph whose loss is good. Every change is a move, with a gain and a price.

Moves are tried on some of the fitting samples. The samples held apart say only when to stop.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from toolchain.engine.worker import announce
from toolchain.onnx_graph.cost import macs_of
from toolchain.onnx_graph.index import Index
from toolchain.quantize.effort import Effort
from toolchain.quantize.workers import noise
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.cost_model import Cost, CostModel, cost_of
from toolchain.quantize.workers.moves import Move
from toolchain.quantize.workers.observer import Observer
from toolchain.quantize.workers.proxy_loss import Estimate, ProxyLoss
from toolchain.records.front import is_good
from toolchain.records.score import RemedyTrial

# The gain that a move must show. One that saves time may lose a little, which is mostly chance.
GAIN_IF_CHEAPER = -0.1
GAIN_IF_FREE = 0.005
GAIN_IF_DEARER = 0.04  # or as much as its price, if that is less and the move needs no measuring
FREE = 0.001  # a smaller share of the cost is no price
WORTH_CHECKING = 1.5  # times the good loss. Above that, the samples held apart would hardly disagree

NOISE_SAMPLES = 4
AFFORDABLE_MACS = 1.2e11  # for all measurements of noise: work, not time, so that every machine does the same
FEWEST_SOURCES = 12
MOST_SOURCES = 32


@dataclass(frozen=True, eq=False, kw_only=True)
class Evaluated:
    """A candidate that has been tried, with its loss and its cost."""

    candidate: Candidate
    moves: tuple[Move, ...]  # that led to it
    estimate: Estimate  # on the samples that choose
    cost: Cost

    def gain_over(self, other: "Evaluated") -> float:
        """Gives the logarithm of how many times smaller its error is. A small gain is the share that was removed."""
        return round(math.log(other.estimate.error / self.estimate.error), 3)


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Where the search may put what it does not round."""

    float_budget: float  # the share of multiply-adds that may be in float
    host_first: bool  # a detector's decoding may go to the host, even where the chip has float
    takes_recordings: bool = False  # whose level varies so widely that a layer's input may be normalised in each run


Remedy = Callable[["Search"], Iterable[Move]]  # each move is judged before the next is asked for


class Search:
    """The best candidate so far, the way to it, and the means to try a move from there."""

    def __init__(
        self,
        start: Candidate,
        *,
        choosing: ProxyLoss,
        apart: ProxyLoss,
        observer: Observer,
        cost_model: CostModel,
        limits: Limits,
        effort: Effort,
    ) -> None:
        self.choosing = choosing
        self.apart = apart
        self.observer = observer
        self.cost_model = cost_model
        self.limits = limits
        self.effort = effort
        self.trials: list[RemedyTrial] = []
        self.priced: set[Move] = set()  # the moves that have cost time
        self.current = self._tried(start, moves=())
        self.path = [self.current]  # every candidate that it has kept
        self._checked: dict[Evaluated, Estimate] = {}
        self._dropped: list[Evaluated] = []

    @property
    def best(self) -> Candidate:
        return self.current.candidate

    @property
    def looks_good(self) -> bool:
        """Whether the samples that choose find nothing to mend, with room to spare."""
        return self.current.estimate.bound <= self.choosing.good

    @property
    def is_safely_good(self) -> bool:
        return self.looks_good and self.is_good

    @property
    def is_good(self) -> bool:
        """Whether the samples held apart agree that the search may stop."""
        if self.current.estimate.loss > WORTH_CHECKING * self.choosing.good:
            return False
        checked = self.checked(self.current)
        return is_good(loss=checked.loss, bound=checked.bound, good_loss=self.apart.good)

    @cached_property
    def noise(self) -> noise.Noise:
        """The sources that distort most, measured when first asked for. A move does not change the others' parts."""
        index = Index(self.best.floats.graph)
        macs = sum(macs_of(node, index) for node in self.best.floats.graph.node)
        affordable = min(max(AFFORDABLE_MACS / (NOISE_SAMPLES * macs + 1), FEWEST_SOURCES), MOST_SOURCES)
        rows_per_sample = max(1, len(self.choosing.runner.rows) // self.effort.choosing_samples)
        runner = self.choosing.runner.first(NOISE_SAMPLES * rows_per_sample)
        return noise.measured(self.best, self.observer, runner, round(affordable * self.effort.measuring))

    @property
    def has_measured_noise(self) -> bool:
        return "noise" in vars(self)

    def drop_earlier_candidates(self) -> None:
        """Keeps all candidates before the current one off the front, as those that still lack a free move."""
        self._dropped = self.path[:-1]

    def may_release(self, found: Evaluated) -> bool:
        return found not in self._dropped

    def checked(self, found: Evaluated) -> Estimate:
        """Estimates a candidate's loss on the samples held apart."""
        if found not in self._checked:
            announce("judging on the samples held apart")
            self._checked[found] = self.apart.estimate(found.candidate)
        return self._checked[found]

    def apply(self, remedy: Remedy) -> None:
        """Tries each of a remedy's moves. A good result takes only those that cost nothing."""
        for move in remedy(self):
            self._consider(move)

    def apply_until_good(self, remedies: Sequence[Remedy]) -> None:
        """Tries these remedies' moves only while the result does not look good."""
        moves = (move for remedy in remedies for move in remedy(self))
        while not self.looks_good and (move := next(moves, None)):
            self._consider(move)

    def price_of(self, candidate: Candidate) -> float:
        """Gives what a candidate would add to the cost, as a share of that."""
        return self._price(cost_of(candidate, self.cost_model))

    def after(self, move: Move) -> Evaluated:
        """Tries the current candidate with one more move."""
        announce(f"trying {move.description}")
        return self._tried(move.apply(self.best), moves=(*self.current.moves, move))

    def without(self, move: Move) -> Evaluated:
        """Tries the candidate that the other moves lead to."""
        announce(f"trying without {move.description}")
        moves = tuple(each for each in self.current.moves if each is not move)
        on_the_way = (each for each in self.path if each.moves == moves[: len(each.moves)])
        nearest = max(on_the_way, key=lambda each: len(each.moves))
        candidate = nearest.candidate
        for later in moves[len(nearest.moves) :]:
            candidate = later.apply(candidate)
        return self._tried(candidate, moves=moves)

    def settle(self, description: str, tried: Evaluated, *, keep: bool) -> None:
        """Records a trial, and moves on to its candidate if that is to be kept."""
        price = self._price(tried.cost)
        loss = tried.estimate.loss
        gain = round(self.current.estimate.loss - loss, 4)
        self.trials.append(RemedyTrial(remedy=description, loss=loss, gain=gain, kept=keep, price=round(price, 4)))
        print(self.trials[-1], f"distortion={tried.estimate.distortion} cost={tried.cost.total:.4g}")
        if keep:
            if price > FREE:
                self.priced.add(tried.moves[-1])
            self.current = tried
            self.path.append(tried)

    def _consider(self, move: Move) -> None:
        """Tries a move, and keeps it if it gains enough for its price."""
        announce(f"trying {move.description}")
        candidate = move.apply(self.best)
        if candidate is self.best:
            return
        cost = cost_of(candidate, self.cost_model)
        price = self._price(cost)
        if price > FREE and self.is_good:
            return
        estimate = self.choosing.estimate(candidate)
        tried = Evaluated(candidate=candidate, moves=(*self.current.moves, move), estimate=estimate, cost=cost)
        is_worthwhile = tried.gain_over(self.current) >= _least_gain(price)
        # Far below the good loss, a gain is all chance, and any saving is welcome.
        is_harmless = price < -FREE and tried.estimate.bound <= self.choosing.good / 2
        self.settle(move.description, tried, keep=is_worthwhile or is_harmless)

    def _tried(self, candidate: Candidate, *, moves: tuple[Move, ...]) -> Evaluated:
        estimate = self.choosing.estimate(candidate)
        return Evaluated(candidate=candidate, moves=moves, estimate=estimate, cost=cost_of(candidate, self.cost_model))

    def _price(self, cost: Cost) -> float:
        return cost.total / self.current.cost.total - 1 if self.current.cost.total else 0.0


def _least_gain(price: float) -> float:
    if price < -FREE:
        return GAIN_IF_CHEAPER
    return min(max(price, GAIN_IF_FREE), GAIN_IF_DEARER)
