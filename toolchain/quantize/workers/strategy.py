"""The order in which the search makes its moves, and when a model should learn."""

from collections.abc import Mapping, Sequence

from toolchain.quantize.workers.greedy import Greedy, OfferSource
from toolchain.quantize.workers.range_choice import ChosenRange
from toolchain.quantize.workers.remedies import (
    bias,
    equalisation,
    float_layers,
    levels,
    outputs,
    ranges,
    smoothing,
    speedups,
)
from toolchain.quantize.workers.search import Evaluated, Search

SPARING_OUTPUTS = (outputs.separate_outputs, outputs.spare_decoding)
EVENING_OUT = (float_layers.spare_residuals, smoothing.smooth_inputs, smoothing.smooth_outputs, equalisation.where_free)
OFFER_SOURCES = (equalisation.swish_offers, levels.level_offers, float_layers.float_offers)

# Learning costs the chip nothing, so it comes before all but the moves that return this much for their price.
STEEP_RETURN = 4.0
# A loss that is more times the good one than this is beyond learning alone, so lesser returns are taken too.
LEARNING_MENDS = 2.0
FAIR_RETURN = 0.5
WORTH_LEARNING = 0.05  # of the cost, which is the least that learning must be able to save
SPARE_POINTS = 2  # beyond the first that is good, for `fallback`


def mend(search: Search, chosen: Mapping[str, ChosenRange], *, keeps_method: bool, rewrites: bool) -> None:
    """Makes the moves that need no measuring: all that cost nothing, and the cures for well-known faults."""
    if search.limits.host_first:
        search.apply(outputs.spare_decoding)
        search.apply(outputs.separate_outputs)
    search.apply_until_good([outputs.separate_outputs])  # early, since that fault hides every other
    if not (keeps_method and search.is_good):
        search.apply(ranges.choose_ranges(chosen))
    if rewrites:
        search.apply(speedups.speed_up)
    seemed_good = search.looks_good
    search.apply_until_good(EVENING_OUT)
    if not (keeps_method and search.is_good):
        search.apply(bias.correct_biases)
    search.apply_until_good(SPARING_OUTPUTS)  # again, now that larger faults are gone
    if seemed_good and not search.is_good:
        for remedy in EVENING_OUT + SPARING_OUTPUTS:
            search.apply(remedy)
    search.drop_earlier_candidates()


def start_of_learning(search: Search) -> Evaluated | None:
    """Makes the moves that learning cannot do without, and gives the candidate to learn from, if it should learn."""
    if search.is_good:
        return None
    search.apply(ranges.try_kl)
    within_reach = LEARNING_MENDS * search.choosing.good
    greedy = Greedy(search, OFFER_SOURCES)
    greedy.take_moves(until=lambda: search.current.estimate.loss <= within_reach, least_return=FAIR_RETURN)
    search.apply_until_good([outputs.separate_outputs])  # its gain may show only now
    greedy.take_moves(until=lambda: search.is_safely_good, least_return=STEEP_RETURN)
    if search.current.estimate.loss > within_reach and not search.limits.float_budget:
        _split_every_swish(search)
    if not search.is_safely_good:
        search.drop_earlier_candidates()  # learning makes this one better than they are
        return search.current

    # It needs no more, but learning might do what the last moves were taken for.
    greedy.trim()
    most_cost = search.current.cost.total / (1 + WORTH_LEARNING)
    cheaper = (each for each in search.path if search.may_release(each) and each.cost.total < most_cost)
    return min(cheaper, key=lambda each: each.estimate.error, default=None)


def finish_without_learning(search: Search) -> None:
    """Takes moves until the loss is good. A model that needed any gets a few dearer points too."""
    greedy = _take_until_good(search, OFFER_SOURCES)
    if search.has_measured_noise:
        _add_spare_points(search, greedy)


def finish_after_learning(search: Search, *, has_learned: bool) -> None:
    """Takes moves until the loss is good, and then a few more for dearer points."""
    # Learning has evened out the channels in its own way, which equalising would undo.
    sources = [float_layers.float_offers] if has_learned else OFFER_SOURCES
    greedy = _take_until_good(search, sources)
    _add_spare_points(search, greedy)


def _split_every_swish(search: Search) -> None:
    """Gives learning all the freedom there is, where no float layer can help it afterwards.

    With so large a loss the faults hide each other, and trials would pick the swishes by chance.
    """
    if move := equalisation.split_every_swish(search):
        search.settle(move.description, search.after(move), keep=True)


def _take_until_good(search: Search, sources: Sequence[OfferSource]) -> Greedy:
    greedy = Greedy(search, sources)
    greedy.take_moves(until=lambda: search.is_good)
    greedy.trim()
    return greedy


def _add_spare_points(search: Search, greedy: Greedy) -> None:
    enough = len(search.path) + SPARE_POINTS
    very_good = search.choosing.good / 2
    greedy.take_moves(until=lambda: len(search.path) >= enough or search.current.estimate.loss <= very_good)
