"""The search, on small graphs that are made to need it."""

import numpy as np
import pytest

from kit import models
from kit.searching import SAMPLES, search_on
from toolchain.quantize.workers import strategy
from toolchain.quantize.workers.greedy import Greedy
from toolchain.quantize.workers.moves import in_float
from toolchain.quantize.workers.noise import NoiseSource
from toolchain.quantize.workers.points import undominated, write_points
from toolchain.quantize.workers.proxy_loss import Estimate
from toolchain.quantize.workers.remedies import outputs
from toolchain.quantize.workers.samples import split_samples
from toolchain.quantize.workers.swishes import split_swishes
from toolchain.quantize.workers.work import Work
from toolchain.records.contract import Contract
from toolchain.records.cost import LayerCost
from toolchain.records.front import Front, Point, is_good

SHAPE = [1, 4, 8, 8]


def chain(*unevenness, activation="Tanh"):
    """Each pair of layers spreads the channels so far apart, and brings them back. A Tanh follows each pair."""
    nodes = []
    constants = {}
    last = "x"
    for number, times in enumerate(unevenness):
        sizes = np.geomspace(1, times, 4)
        constants[f"up{number}"] = np.diag(sizes)[..., None, None]
        constants[f"down{number}"] = np.diag(1.3 / sizes)[..., None, None]
        nodes += [
            ("Conv", f"{last} up{number}", f"wide{number}"),
            ("Conv", f"wide{number} down{number}", f"even{number}"),
            (activation, f"even{number}", last := f"active{number}"),
        ]
    return models.graph(nodes, {"x": SHAPE}, {last: SHAPE}, constants)


def silu(times):
    sizes = np.geomspace(1, times, 4)
    nodes = [("Conv", "x up", "wide"), ("Sigmoid", "wide", "gate"), ("Mul", "wide gate", "active")]
    constants = {"up": np.diag(sizes)[..., None, None], "down": (1 / sizes).reshape(4, 1, 1, 1)}
    return models.graph([*nodes, ("Conv", "active down", "y", {"group": 4})], {"x": SHAPE}, {"y": SHAPE}, constants)


class Tariff:
    """A node costs 1, and in float or as part of a split swish what it is told."""

    def __init__(self, *, in_float, split=1):
        self._in_float = in_float
        self._split = split

    def layers(self, graph, integer_nodes):
        return [
            LayerCost(name=node.name, operator=node.op_type, cost=self._cost(node.name, integer_nodes), reason="")
            for node in graph.node
        ]

    def on_host(self, tail):
        return len(tail.node)

    def _cost(self, name, integer_nodes):
        if name not in integer_nodes:
            return self._in_float
        return self._split if name.endswith("/restore") else 1


def kept(search):
    return [each.remedy for each in search.trials if each.kept]


def test_the_noise_is_traced_to_the_uneven_tensor(tmp_path):
    search = search_on(tmp_path, chain(1, 200, 1))
    worst, second, *_ = search.noise
    assert worst == NoiseSource("wide1")
    assert search.noise[worst] > 20 * search.noise[second]
    assert search.noise[worst] == pytest.approx(search.current.estimate.distortion**2, rel=0.3)


def test_only_the_layers_around_that_tensor_go_to_float(tmp_path):
    search = search_on(tmp_path, chain(1, 200, 1))
    Greedy(search, strategy.OFFER_SOURCES).take_moves(until=lambda: search.is_good)
    assert search.is_good
    assert search.best.encodings.float_nodes == {"wide1_node", "even1_node"}


@pytest.mark.parametrize(
    ("tariff", "move"),
    [
        (Tariff(in_float=50, split=1), "equalising through the activation after wide"),
        (Tariff(in_float=1.1, split=50), "wide_node, y_node in float"),
    ],
)
def test_the_price_decides_between_a_split_swish_and_float_layers(tmp_path, tariff, move):
    search = search_on(tmp_path, silu(100), cost_model=tariff)
    Greedy(search, strategy.OFFER_SOURCES).take_moves(until=lambda: search.is_good)
    assert kept(search)[0] == move


def test_an_early_move_is_undone_once_it_is_needless_and_a_needed_one_stays(tmp_path):
    search = search_on(tmp_path, chain(1, 200, 200))
    needless, needed, last = (in_float(str(n), [f"wide{n}_node", f"even{n}_node"]) for n in range(3))
    for move in (needless, needed, last):
        search.settle(move.description, search.after(move), keep=True)
    dearest = search.current.cost.total
    Greedy(search, strategy.OFFER_SOURCES).trim()
    assert search.current.moves == (needed, last)
    assert search.current.cost.total < dearest


def test_the_budget_for_float_holds(tmp_path):
    search = search_on(tmp_path, chain(1, 200, 1), float_budget=0.1)
    strategy.finish_without_learning(search)
    assert not search.is_good
    assert not search.best.encodings.float_nodes & {"wide1_node", "even1_node"}


def test_a_good_model_is_not_measured_buys_nothing_and_does_not_learn(tmp_path):
    search = search_on(tmp_path, chain(1))
    assert strategy.start_of_learning(search) is None
    strategy.finish_without_learning(search)
    assert (search.trials, search.has_measured_noise) == ([], False)


@pytest.mark.parametrize(("in_float", "learns"), [(1.01, False), (2, True)])
def test_a_model_learns_only_if_that_could_save_time(tmp_path, in_float, learns):
    search = search_on(tmp_path, chain(1, 200, 1), cost_model=Tariff(in_float=in_float))
    pupil = strategy.start_of_learning(search)
    assert search.is_good
    assert pupil is (search.path[0] if learns else None)


@pytest.mark.parametrize(("float_budget", "opened"), [(0.0, ["wide"]), (1.0, [])])
def test_every_swish_is_split_for_learning_if_trials_leave_too_much_and_no_float_can_follow(
    tmp_path, float_budget, opened
):
    search = search_on(tmp_path, silu(3000), float_budget=float_budget, trials=0)
    assert split_swishes(strategy.start_of_learning(search).candidate.floats.graph) == opened


def test_the_stored_front_grows_dearer_and_more_accurate(tmp_path):
    search = search_on(tmp_path, chain(60, 200, 1, 100), cost_model=Tariff(in_float=2))
    strategy.finish_without_learning(search)
    (out := tmp_path / "out").mkdir()
    points = write_points(out, search, Contract.read(tmp_path / "contract.json"))
    assert len(points) > 2 and len({point.name for point in points}) == len(points)
    assert [point.cost for point in points] == sorted({point.cost for point in points})
    assert [point.loss for point in points] == sorted({point.loss for point in points}, reverse=True)
    for point in points:
        assert {f"{point.prefix}{name}" for name in ("model.onnx", "encodings.onnx", "recovery.json")} <= {
            file.name for file in out.iterdir()
        }


@pytest.mark.parametrize("seed", range(3))
def test_the_samples_that_choose_never_give_the_bound(tmp_path, seed):
    search_on(tmp_path, chain(1))
    samples = split_samples(tmp_path / "samples.bin", Contract.read(tmp_path / "contract.json"), seed)
    assert samples.choosing(12).rows <= samples.fitting.rows
    assert samples.fitting.rows.isdisjoint(samples.apart.rows)
    assert (len(samples.fitting), len(samples.apart)) == (SAMPLES * 3 // 4, SAMPLES // 4)


@pytest.mark.parametrize(
    ("cost_model", "host_first", "float_budget", "move"),
    [
        (Tariff(in_float=5), True, 1, "splitting outputs"),
        (Tariff(in_float=0.5), True, 1, "joining outputs in float"),
        (Tariff(in_float=5), False, 1, "joining outputs in float"),
        (Work(), False, 0, "splitting outputs"),
    ],
)
def test_the_head_runs_in_the_cheapest_place_that_is_open(tmp_path, cost_model, host_first, float_budget, move):
    model = models.boxes_and_scores()
    search = search_on(tmp_path, model, cost_model=cost_model, host_first=host_first, float_budget=float_budget)
    search.apply(outputs.separate_outputs)
    assert kept(search) == [move]
    assert (search.best.tail is not None) == (move == "splitting outputs")
    assert search.noise  # and the search can go on from there


def estimate(loss, *, samples=8, standard_error=0.0):
    return Estimate(loss=loss, distortion=1.0, outputs=[], samples=samples, _standard_error=lambda _: standard_error)


def test_few_samples_or_uneven_ones_are_no_evidence():
    def holds(**evidence):
        return is_good(loss=0.07, bound=estimate(0.07, **evidence).bound, good_loss=0.08)

    assert holds(samples=16)
    assert not holds(samples=3)
    assert not holds(samples=32, standard_error=0.04)


def test_a_small_step_counts_where_the_loss_is_near_its_end():
    """MobileNetV3 has several faults, each of which ruins it alone."""
    assert estimate(0.98).error / estimate(0.97).error > 1.05
    assert estimate(0.5).error / estimate(0.49).error < 1.02


def point(name, cost, loss):
    return Point(name=name, precision="int8", cost=cost, loss=loss, loss_bound=1.3 * loss)


@pytest.mark.parametrize(
    ("cost", "loss", "chosen"),
    [(0.95, 0.02, "int8"), (0.95, 0.05, "float16"), (0.6, 0.13, "int8"), (0.3, 0.15, "float16"), (1, 0, "float16")],
)
def test_the_more_time_int8_saves_the_more_it_may_lose(cost, loss, chosen):
    unquantized = Point(name="float16", precision="float16", cost=1)
    front = Front(unit="ms", good_loss=0.1, points=[point("int8", cost, loss)], unquantized=unquantized)
    assert front.best(may_be_float=True).name == chosen


def test_a_point_that_is_both_dearer_and_worse_is_dropped():
    points = [point("int8", 3, 0.05), point("int8", 1, 0.2), point("worse", 2, 0.3), point("same", 4, 0.05)]
    assert [(each.name, each.cost) for each in undominated(points)] == [("int8", 1), ("int8, number 2", 3)]


@pytest.mark.parametrize(
    ("float_cost", "most_cost", "chosen"), [(10, None, "good"), (2.2, None, "float16"), (10, 1.5, "poor")]
)
def test_the_cheapest_point_that_holds_is_chosen(float_cost, most_cost, chosen):
    front = Front(
        unit="ms",
        good_loss=0.1,
        points=[point("poor", 1, 0.3), point("good", 2, 0.09), point("better", 3, 0.02)],
        unquantized=Point(name="float16", precision="float16", cost=float_cost),
    )
    assert front.best(may_be_float=True, most_cost=most_cost).name == chosen
