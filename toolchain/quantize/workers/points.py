"""Turns what a search has found into a stored front."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from onnx import NodeProto

from toolchain.onnx_graph.cost import mac_share
from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.cost_model import Cost, CostModel, cost_of
from toolchain.quantize.workers.noise import layer_behind
from toolchain.quantize.workers.remedies.levels import levelled_layers
from toolchain.quantize.workers.saving import save
from toolchain.quantize.workers.search import Evaluated, Search
from toolchain.quantize.workers.selection import WEIGHTED
from toolchain.quantize.workers.swishes import split_swishes
from toolchain.records.codec import Record
from toolchain.records.contract import Contract
from toolchain.records.cost import Pricing
from toolchain.records.front import Point
from toolchain.records.score import Recovery

MOST_POINTS = 4  # each is judged on the samples held apart, and stored
WORST_LAYERS = 5


class History(Record, file="history.json", kw_only=True):
    """What an earlier step has done to the candidate from which a search starts."""

    recovery: Recovery
    moves: list[str]
    learned: bool


def write_points(
    out: Path, search: Search, contract: Contract, *, history: History | None = None, not_learned: str | None = None
) -> list[Point]:
    """Stores the candidates of which none is both dearer and less accurate than another, the cheapest first."""
    earlier_moves = history.moves if history else []
    has_learned = history is not None and history.learned
    stem = "later" if history else "point"
    points: list[Point] = []
    for found in _worth_storing(search):
        checked = search.checked(found)
        if points and checked.loss >= points[-1].loss:
            continue
        point = replace(
            _priced(found.candidate, found.cost, learned=has_learned),
            loss=checked.loss,
            loss_bound=checked.bound,
            moves=earlier_moves + [move.description for move in found.moves],
            prefix=f"{stem}{len(points) + 1}.",
        )
        recovery = replace(recovery_of(search, found), not_learned=not_learned)
        if history:
            recovery = _joined(history.recovery, recovery)
        _write_files(out, point=point, candidate=found.candidate, contract=contract, recovery=recovery)
        points.append(point)
    return undominated(points)


def only_point(candidate: Candidate, cost_model: CostModel) -> Point:
    """Describes a quantization that no search has seen, and whose files have their plain names."""
    return replace(_priced(candidate, cost_of(candidate, cost_model), learned=False), prefix="")


def in_float(plain: Candidate, cost_model: CostModel, pricing: Pricing) -> Point | None:
    """Prices the whole model in float, if the chip has float."""
    if not plain.encodings.scheme.has_float:
        return None
    cost = cost_of(plain.with_float_nodes(node.name for node in plain.floats.graph.node), cost_model)
    return Point(
        name=pricing.float_precision,
        precision=pricing.float_precision,
        cost=_rounded(cost.on_chip),
        host_cost=_rounded(cost.on_host),
        float_mac_share=1.0,
    )


def undominated(points: Iterable[Point]) -> list[Point]:
    """Keeps each point that is more accurate than all that cost no more, and numbers those that have one name."""
    kept: list[Point] = []
    names = Counter[str]()
    for point in sorted(points, key=lambda each: (each.total_cost, each.loss)):
        if not kept or point.loss < kept[-1].loss:
            name = point.name.partition(", number")[0]
            names[name] += 1
            kept.append(replace(point, name=f"{name}, number {names[name]}" if names[name] > 1 else name))
    return kept


def recovery_of(search: Search, found: Evaluated) -> Recovery:
    """Describes, for the report, how the search came to a candidate and what that still loses."""
    checked = search.checked(found)
    candidate = found.candidate
    recovery = Recovery(
        plain_loss=search.path[0].estimate.loss,
        loss=checked.loss,
        good_loss=search.apart.good,
        float_budget=search.limits.float_budget,
        remedies=search.trials,
        worst_layers=_worst_layers(search, candidate),
        collapsed_channels=[],
        rescaled=candidate.rescaled,
        loss_bound=checked.bound,
        held_apart=checked.samples,
        calibrators=dict(Counter(candidate.calibrators.values()).most_common()),
    )
    if recovery.is_good:
        return recovery
    return replace(recovery, collapsed_channels=search.apart.collapsed_channels(checked))


def _joined(earlier: Recovery, recovery: Recovery) -> Recovery:
    return replace(
        recovery,
        plain_loss=earlier.plain_loss,
        remedies=[*earlier.remedies, *recovery.remedies],
        worst_layers=recovery.worst_layers or earlier.worst_layers,
        calibrators=earlier.calibrators,
        not_learned=earlier.not_learned,
    )


def _worth_storing(search: Search) -> Sequence[Evaluated]:
    """Picks by the samples that choose: the cheapest candidate, for a limit on time, and the most accurate few."""
    releasable = filter(search.may_release, search.path)
    front: list[Evaluated] = []
    for found in sorted(releasable, key=lambda each: (_rounded(each.cost.total), each.estimate.error)):
        if not front or found.estimate.error < front[-1].estimate.error:
            front.append(found)
    if len(front) <= MOST_POINTS:
        return front
    return front[:1] + front[1 - MOST_POINTS :]


def _worst_layers(search: Search, candidate: Candidate) -> list[str]:
    if not search.has_measured_noise:
        return []
    index = Index(candidate.floats.graph)
    sources = (source for source in search.noise if source.is_in(candidate.encodings))
    layers = filter(None, (layer_behind(source, index) for source in sources))
    return list(dict.fromkeys(layers))[:WORST_LAYERS]


def _priced(candidate: Candidate, cost: Cost, *, learned: bool) -> Point:
    return Point(
        name=_name_of(candidate, learned=learned),
        precision=candidate.encodings.scheme.precision,
        cost=_rounded(cost.on_chip),
        host_cost=_rounded(cost.on_host),
        float_mac_share=round(mac_share(_float_layers(candidate), candidate.floats.graph), 4),
    )


def _name_of(candidate: Candidate, *, learned: bool) -> str:
    layers = len(_float_layers(candidate))
    swishes = len(split_swishes(candidate.floats.graph))
    parts = []
    if layers:
        parts.append("1 layer in float" if layers == 1 else f"{layers} layers in float")
    if swishes:
        parts.append("1 split activation" if swishes == 1 else f"{swishes} split activations")
    if levelled := len(levelled_layers(candidate.floats)):
        parts.append("1 normalised input" if levelled == 1 else f"{levelled} normalised inputs")
    precision = candidate.encodings.scheme.precision
    plain = f"learned {precision}" if learned else precision
    return f"{plain} with {' and '.join(parts)}" if parts else plain


def _float_layers(candidate: Candidate) -> list[NodeProto]:
    nodes = candidate.floats.graph.node
    return [node for node in nodes if node.op_type in WEIGHTED and node.name not in candidate.encodings.integer_nodes]


def _write_files(out: Path, *, point: Point, candidate: Candidate, contract: Contract, recovery: Recovery) -> None:
    """Writes a point's files under flat names, since only top-level notes reach a shared cache's readers at once."""
    with TemporaryDirectory(dir=out) as folder:
        save(Path(folder), candidate, contract)
        recovery.save(Path(folder))
        for file in Path(folder).iterdir():
            file.rename(out / f"{point.prefix}{file.name}")


def _rounded(cost: float) -> float:
    return float(f"{cost:.4g}")
