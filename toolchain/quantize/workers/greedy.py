"""Spends time on accuracy: always on the move with the most gain for its price, and takes back what proves needless."""

import math
from collections.abc import Callable, Iterable, Sequence

from toolchain.quantize.workers.moves import Move, Offer
from toolchain.quantize.workers.search import FREE, GAIN_IF_DEARER, Evaluated, Search

OfferSource = Callable[[Search], Iterable[Offer]]  # gives all that a remedy could do to `search.best`

MOST_PROMISED = 0.95  # of the noise, since parts that were measured alone add up only roughly
LEAST_LEFT = 0.02  # of the measured noise
SECOND_CHANCE = 0.25  # of its promise, for a move that failed while larger faults may have hidden its gain


class Greedy:
    """The part of the search that chooses among moves that cost time. It has a limited number of trials."""

    def __init__(self, search: Search, sources: Sequence[OfferSource]) -> None:
        self._search = search
        self._sources = sources
        self._trials_left = search.effort.trials
        self._shown: dict[str, float] = {}  # the noise that each move has been seen to remove
        self._removed = 0.0  # of the measured noise, by the moves that were taken

    def take_moves(self, *, until: Callable[[], bool], least_return: float = 0.0) -> None:
        """Takes the best move again and again. `least_return` is the gain that would be worth doubling the cost."""
        while self._trials_left > 0 and not until():
            offers = [offer for source in self._sources for offer in source(self._search)]
            taken = self._take_best(offers, least_return)
            if taken is None:
                return
            overlapping = [move for move in self._priced_moves() if move is not taken and move.nodes & taken.nodes]
            self._undo_if_needless(overlapping)

    def trim(self) -> None:
        """Undoes each earlier move that the later ones have made needless."""
        self._undo_if_needless(self._priced_moves()[:-1])

    def _take_best(self, offers: Sequence[Offer], least_return: float) -> Move | None:
        """Tries the best promise, and puts what it shows in its place, until the best is one that has been tried."""
        search = self._search
        promised = {offer: self._promised_gain(offer) for offer in offers}
        gains = {offer: gain for offer, gain in promised.items() if gain >= GAIN_IF_DEARER}
        prices = {offer: max(search.price_of(offer.outline()), FREE) for offer in gains}
        tried: dict[Offer, Evaluated] = {}

        def best() -> Offer | None:
            eligible = prices if self._trials_left > 0 else tried
            worthy = [each for each in eligible if gains[each] >= max(GAIN_IF_DEARER, least_return * prices[each])]
            return max(worthy, key=lambda each: gains[each] / prices[each], default=None)

        while (chosen := best()) and chosen not in tried:
            self._trials_left -= 1
            tried[chosen] = search.after(chosen.move)
            gains[chosen] = tried[chosen].gain_over(search.current)
            removed = self._noise_left * (1 - math.exp(-2 * gains[chosen]))
            self._shown[chosen.move.description] = max(removed, SECOND_CHANCE * chosen.noise_removed)
        for offer, result in tried.items():
            if offer is not chosen:
                search.settle(offer.move.description, result, keep=False)
        if chosen is None:
            return None
        search.settle(chosen.move.description, tried[chosen], keep=True)
        self._removed += chosen.noise_removed
        return chosen.move

    def _promised_gain(self, offer: Offer) -> float:
        removed = self._shown.get(offer.move.description, offer.noise_removed)
        return -math.log(1 - min(removed / self._noise_left, MOST_PROMISED)) / 2

    def _undo_if_needless(self, moves: Sequence[Move]) -> None:
        search = self._search
        for move in moves:
            tried = search.without(move)
            is_worse = search.current.gain_over(tried) >= GAIN_IF_DEARER
            is_missed = is_worse and tried.estimate.bound > search.choosing.good
            is_dearer = tried.cost.total > search.current.cost.total
            search.settle(f"undoing {move.description}", tried, keep=not (is_missed or is_dearer))

    def _priced_moves(self) -> list[Move]:
        return [move for move in self._search.current.moves if move in self._search.priced]

    @property
    def _noise_left(self) -> float:
        """The noise that is left, in the measure of the offers. Errors that add up in step make the whole larger."""
        measured = sum(self._search.noise.values())
        left = max(measured - self._removed, LEAST_LEFT * measured)
        return min(left, self._search.current.estimate.distortion**2) + 1e-12
