"""Tries what each remedy proposes, keeps what helps, and stops once the result is shown to be good."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from toolchain.data.workers.feed import Feed
from toolchain.engine.worker import announce
from toolchain.quantize.effort import Effort
from toolchain.quantize.workers import sensitivity
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.proxy_loss import Estimate, ProxyLoss
from toolchain.quantize.workers.statistics import Statistics
from toolchain.records.score import Recovery, RemedyTrial

# The share of the loss that a proposal must remove. One that costs speed, or changes the outputs, must earn it.
FREE, COSTLY, SWEEPING = 0.01, 0.04, 0.25
WORST_LAYERS = 12


@dataclass(frozen=True)
class Proposal:
    description: str
    candidate: Candidate
    least_gain: float = FREE
    statistics: Mapping[str, Statistics] = field(default_factory=dict)  # of the tensors that it changes
    winners: Mapping[str, str] = field(default_factory=dict)


class Remedy(Protocol):
    def __call__(self, search: "Search", /) -> Iterable[Proposal]:
        """Each proposal is judged before the next is asked for, so `search.best` is always the one to build on."""


@dataclass
class Search:
    plain: Candidate
    statistics: dict[str, Statistics]
    feed: Feed  # the samples to fit on
    proxy: ProxyLoss
    budget: float  # the share of multiply-adds that may be in float
    method: str | None  # the user's choice of calibrator
    effort: Effort
    host_first: bool = False

    def __post_init__(self) -> None:
        self.best = self.plain
        self.winners: dict[str, str] = {}
        self.estimate: Estimate = self.proxy.estimate(self.plain)
        self._plain_loss, self._trials = self.estimate.loss, list[RemedyTrial]()
        self._worst: dict[str, float] = {}
        self._asked: set[Remedy] = set()

    def apply_once(self, remedy: Remedy) -> None:
        """Even to a good result."""
        for proposal in () if remedy in self._asked else self._ask(remedy):
            self._try(proposal)

    def apply_until_good(self, *remedies: Remedy) -> None:
        proposals = (proposal for remedy in remedies for proposal in self._ask(remedy))
        while not self.is_good and (proposal := next(proposals, None)):
            self._try(proposal)

    def recovery(self) -> Recovery:
        winners = self.winners or dict.fromkeys(self.plain.encodings.grids, self.method or "minmax")
        return Recovery(
            plain_loss=self._plain_loss,
            loss=self.estimate.loss,
            good_loss=self.proxy.good,
            float_budget=self.budget,
            remedies=self._trials,
            worst_layers=[layer for layer in self._worst if layer not in self.best.encodings.float_nodes][:5],
            collapsed_channels=[] if self.is_good else self.proxy.collapsed_channels(self.estimate),
            rescaled=self.best.rescaled,
            loss_bound=self.estimate.bound,
            held_apart=len(self.estimate.outputs),
            calibrators=dict(Counter(winners.values()).most_common()),
        )

    @property
    def is_good(self) -> bool:
        return self.estimate.loss <= self.proxy.good and self.estimate.bound <= self.proxy.good

    def worst_layers(self) -> dict[str, float]:
        """With the loss that each causes alone."""
        layers = sensitivity.suspects(self.best, self.statistics, self.effort.measuring)
        self._worst = sensitivity.measure(self.best, layers, self.proxy)
        return dict(list(self._worst.items())[: round(WORST_LAYERS * self.effort.measuring)])

    def _ask(self, remedy: Remedy) -> Iterable[Proposal]:
        self._asked.add(remedy)
        return remedy(self)

    def _try(self, proposal: Proposal) -> None:
        if proposal.candidate == self.best:
            return
        announce(f"trying {proposal.description}")
        estimate = self.proxy.estimate(proposal.candidate)
        self._trials.append(trial := judged(proposal, estimate, self.estimate.loss))
        print(trial)
        if trial.kept:
            self.best, self.estimate = proposal.candidate, estimate
            self.winners.update(proposal.winners)
            self.statistics.update(proposal.statistics)


def judged(proposal: Proposal, estimate: Estimate, before: float) -> RemedyTrial:
    kept = is_better(estimate.loss, before, proposal.least_gain)
    return RemedyTrial(proposal.description, estimate.loss, round(before - estimate.loss, 4), kept)


def is_better(loss: float, than: float, by_share: float) -> bool:
    """On a scale without end. Near 1, where several faults hide each other, a small step is a large gain."""
    after, before = (-math.log(max(1 - each, 1e-4)) for each in (loss, than))
    return after <= before * (1 - by_share)
