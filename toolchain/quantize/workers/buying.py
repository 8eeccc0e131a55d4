"""Spends time on accuracy: always on the move with the most gain for its price, and takes back what proves needless."""

import math
from collections.abc import Callable, Iterable, Sequence

from toolchain.quantize.workers.moves import Move, Offer
from toolchain.quantize.workers.search import FREE, GAIN_IF_DEARER, Search, State

Shop = Callable[[Search], Iterable[Offer]]  # all that a remedy could do to `search.best`

MOST_PROMISED = 0.95  # of the noise, since parts that were measured alone add up only roughly
LEAST_LEFT = 0.02
SECOND_CHANCE = 0.25  # of its promise, for a move that failed while larger faults may have hidden its gain


class Buyer:
    def __init__(self, search: Search, shops: Sequence[Shop]) -> None:
        self._search = search
        self._shops = shops
        self._trials_left = search.effort.trials
        self._shown: dict[str, float] = {}  # the noise that each move has been seen to remove
        self._removed = 0.0  # of the measured noise, by what has been bought

    def buy(self, *, until: Callable[[], bool], least_return: float = 0.0) -> None:
        """`least_return` is the gain that would be worth doubling the cost."""
        while self._trials_left > 0 and not until():
            offers = [offer for shop in self._shops for offer in shop(self._search)]
            bought = self._buy_best(offers, least_return)
            if bought is None:
                return
            self._sell([move for move in self._held() if move is not bought and move.nodes & bought.nodes])

    def trim(self) -> None:
        """Undoes each earlier move that the later ones have made needless."""
        self._sell(self._held()[:-1])

    def _buy_best(self, offers: Sequence[Offer], least_return: float) -> Move | None:
        """Tries the best promise, and puts what it shows in its place, until the best is one that has been tried."""
        search = self._search
        gains = {offer: gain for offer in offers if (gain := self._promised(offer)) >= GAIN_IF_DEARER}
        prices = {offer: max(search.price_of(offer.outline()), FREE) for offer in gains}
        tried: dict[Offer, State] = {}

        def best() -> Offer | None:
            open_to_us = prices if self._trials_left > 0 else tried
            worthy = [each for each in open_to_us if gains[each] >= max(GAIN_IF_DEARER, least_return * prices[each])]
            return max(worthy, key=lambda each: gains[each] / prices[each], default=None)

        while (chosen := best()) and chosen not in tried:
            self._trials_left -= 1
            tried[chosen] = search.after(chosen.move)
            gains[chosen] = tried[chosen].gain_over(search.state)
            removed = self._noise * (1 - math.exp(-2 * gains[chosen]))
            self._shown[chosen.move.description] = max(removed, SECOND_CHANCE * chosen.noise_removed)
        for offer in sorted(tried, key=lambda each: each is chosen):
            search.settle(offer.move.description, tried[offer], keep=offer is chosen)
        if chosen is None:
            return None
        self._removed += chosen.noise_removed
        return chosen.move

    def _promised(self, offer: Offer) -> float:
        removed = self._shown.get(offer.move.description, offer.noise_removed)
        return -math.log(1 - min(removed / self._noise, MOST_PROMISED)) / 2

    def _sell(self, moves: Sequence[Move]) -> None:
        search = self._search
        for move in moves:
            tried = search.without(move)
            is_missed = search.state.gain_over(tried) >= GAIN_IF_DEARER and tried.estimate.bound > search.choosing.good
            is_dearer = tried.cost.total > search.state.cost.total
            search.settle(f"undoing {move.description}", tried, keep=not (is_missed or is_dearer))

    def _held(self) -> list[Move]:
        return [move for move in self._search.state.moves if move in self._search.priced]

    @property
    def _noise(self) -> float:
        """The noise that is left, in the measure of the offers. Errors that add up in step make the whole larger."""
        measured = sum(self._search.noise.values())
        left = max(measured - self._removed, LEAST_LEFT * measured)
        return min(left, self._search.state.estimate.distortion**2) + 1e-12
