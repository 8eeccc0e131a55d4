"""The order in which the search makes its moves, and when a model should learn."""

from collections.abc import Mapping, Sequence

from toolchain.quantize.workers.buying import Buyer, Shop
from toolchain.quantize.workers.contest import Winner
from toolchain.quantize.workers.remedies import bias, equalisation, float_layers, outputs, ranges, smoothing, speedups
from toolchain.quantize.workers.search import Search, State

SPARING_OUTPUTS = (outputs.separate_outputs, outputs.spare_decoding)
EVENING_OUT = (float_layers.spare_residuals, smoothing.smooth_inputs, smoothing.smooth_outputs, equalisation.where_free)
SHOPS = (equalisation.gate_offers, float_layers.float_offers)

# Learning costs the chip nothing, so it comes before all but the moves that return this much for their price.
STEEP_RETURN = 4.0
# A loss that is more times the good one than this is beyond learning alone, so lesser returns are taken too.
LEARNING_MENDS = 2.0
FAIR_RETURN = 0.5
WORTH_LEARNING = 0.05  # of the cost, which is the least that learning must be able to save
SPARE_POINTS = 2  # beyond the first that is good, for `fallback`


def mend(search: Search, winners: Mapping[str, Winner], *, keeps_method: bool, rewrites: bool) -> None:
    """Makes the moves that need no measuring: all that cost nothing, and the cures for well-known faults."""
    choose_ranges = ranges.choose_ranges(winners)
    if search.limits.host_first:
        search.apply(outputs.spare_decoding)
        search.apply(outputs.separate_outputs)
    search.apply_until_good([outputs.separate_outputs])  # early, since that fault hides every other
    if not (keeps_method and search.is_good):
        search.apply(choose_ranges)
    if rewrites:
        search.apply(speedups.speed_up)
    seemed_good = search.looks_good
    search.apply_until_good(EVENING_OUT)
    if not (keeps_method and search.is_good):
        search.apply(bias.correct_biases)
    search.apply_until_good(SPARING_OUTPUTS)  # again, now that larger faults are gone
    if seemed_good and not search.is_good:
        for remedy in (*EVENING_OUT, *SPARING_OUTPUTS):
            search.apply(remedy)
    search.drop_earlier_states()


def pupil(search: Search) -> State | None:
    """Buys what learning cannot do without, and gives the state to learn from. That is None if it need not learn."""
    if search.is_good:
        return None
    search.apply(ranges.try_kl)
    within_reach = LEARNING_MENDS * search.choosing.good
    buyer = Buyer(search, SHOPS)
    buyer.buy(until=lambda: search.state.estimate.loss <= within_reach, least_return=FAIR_RETURN)
    search.apply_until_good([outputs.separate_outputs])  # whose gain shows only now
    buyer.buy(until=lambda: search.is_safely_good, least_return=STEEP_RETURN)
    if search.state.estimate.loss > within_reach and not search.limits.float_budget:
        _open_every_gate(search)
    if not search.is_safely_good:
        search.drop_earlier_states()  # learning makes this one better than they are
        return search.state

    # It needs no more, but learning might do what the last moves were bought for.
    buyer.trim()
    most_cost = search.state.cost.total / (1 + WORTH_LEARNING)
    cheaper = (state for state in search.path if search.may_release(state) and state.cost.total < most_cost)
    return min(cheaper, key=lambda state: state.estimate.error, default=None)


def buy_the_rest(search: Search) -> None:
    """Buys until the loss is good. A model that needed that gets a few dearer points too."""
    buyer = _buy_until_good(search, SHOPS)
    if search.has_measured_noise:
        _buy_spare_points(search, buyer)


def buy_after_learning(search: Search, *, has_learned: bool) -> None:
    # Learning has evened out the channels in its own way, which equalising would undo.
    buyer = _buy_until_good(search, [float_layers.float_offers] if has_learned else SHOPS)
    _buy_spare_points(search, buyer)


def _open_every_gate(search: Search) -> None:
    """Gives learning all the freedom there is, where no float layer can help it afterwards.

    With so large a loss the faults hide each other, and trials would pick the gates by chance.
    """
    if move := equalisation.every_gate(search):
        search.settle(move.description, search.after(move), keep=True)


def _buy_until_good(search: Search, shops: Sequence[Shop]) -> Buyer:
    buyer = Buyer(search, shops)
    buyer.buy(until=lambda: search.is_good)
    buyer.trim()
    return buyer


def _buy_spare_points(search: Search, buyer: Buyer) -> None:
    enough = len(search.path) + SPARE_POINTS
    buyer.buy(until=lambda: len(search.path) >= enough or search.state.estimate.loss <= search.choosing.good / 2)
