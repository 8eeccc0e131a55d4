"""The steps that search for a float model's quantizations. They never see the validation set or the gate."""

from dataclasses import replace
from pathlib import Path

from toolchain.data.workers.feed import Feed
from toolchain.engine.files import copy_files
from toolchain.onnx_graph.peaks import FLOAT16_SAFE
from toolchain.quantize.effort import EFFORTS
from toolchain.quantize.requests import SO_FAR, FinishFront, Quantize, Searching
from toolchain.quantize.workers import strategy
from toolchain.quantize.workers.baseline import calibrated, float_budget, plain_candidate
from toolchain.quantize.workers.calibrate import Ranges, read_channels
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.cost_model import cost_model_of
from toolchain.quantize.workers.grids import snapped
from toolchain.quantize.workers.learning.budget import Budget
from toolchain.quantize.workers.learning.settings import Settings, UnlearnableError
from toolchain.quantize.workers.observer import Observer
from toolchain.quantize.workers.points import (
    History,
    in_float,
    only_point,
    recovery_of,
    undominated,
    write_points,
)
from toolchain.quantize.workers.proxy_loss import ProxyLoss
from toolchain.quantize.workers.samples import Samples, split_samples
from toolchain.quantize.workers.saving import save
from toolchain.quantize.workers.search import Evaluated, Limits, Search
from toolchain.quantize.workers.storing import read_candidate, write_candidate
from toolchain.records.contract import takes_recordings
from toolchain.records.files import ENCODINGS, NOT_LEARNED, TAIL, ModelFiles
from toolchain.records.front import LEAST_SAVING, Front, Point
from toolchain.records.score import RemedyTrial


def quantize(out: Path, request: Quantize) -> str:
    """Writes the front. If learning could move it, also writes the candidate to learn from."""
    contract = request.model.contract
    samples = split_samples(request.samples, contract, request.search.seed, model=request.model.onnx)
    if samples is None or not request.calibrated:
        return _without_search(out, request)

    ranges = Ranges.load(request.calibrated)
    plain = plain_candidate(request, ranges.plain)
    observer = Observer(samples.observed, read_channels(request.calibrated))
    search = _search(plain, request, samples, observer, budget=float_budget(request, plain.floats))
    unquantized = in_float(plain, search.cost_model, request.search.pricing)
    is_idle = request.yields_to_float and _float_will_win(search, unquantized, ranges)
    not_learned = None if is_idle else _recover(out, search, ranges, request)

    points = write_points(out, search, contract, not_learned=not_learned)
    front = Front(unit=request.search.pricing.unit, good_loss=search.apart.good, points=points, unquantized=unquantized)
    front.save(out)
    if is_idle:
        return f"no search, since int8 is no faster than {request.search.pricing.float_precision}"
    in_search = f"{search.path[0].estimate.loss:.3f} to {search.path[-1].estimate.loss:.3f}"
    return f"loss {in_search}; held apart, {_summary(front)}"


def finish_front(out: Path, request: FinishFront) -> str:
    """Searches on from what was learned, and joins its points to those that were found before."""
    contract = request.model.contract
    samples = split_samples(request.samples, contract, request.search.seed, model=request.model.onnx)
    assert samples is not None
    history = History.load(request.so_far)

    def search_from(files: ModelFiles) -> Search:
        observer = Observer(samples.observed, {})
        start = _with_every_range(read_candidate(files), observer)
        return _search(start, request, samples, observer, budget=history.recovery.float_budget)

    search = None
    if NOT_LEARNED in request.learned:
        reason = request.learned[NOT_LEARNED].read_text(encoding="utf-8")
        history = replace(history, recovery=replace(history.recovery, not_learned=reason))
    else:
        search = search_from(ModelFiles({**request.so_far, **request.learned}))
        history = _after_learning(history, loss=search.checked(search.current).loss)
    if search is None or not history.learned:
        search = search_from(request.so_far)
    strategy.finish_after_learning(search, has_learned=history.learned)

    earlier = Front.load(request.earlier)
    later = write_points(out, search, contract, history=history)
    front = replace(earlier, points=undominated([*later, *earlier.points]))
    kept = tuple(point.prefix or "" for point in front.points)
    copy_files({name: path for name, path in request.earlier.items() if name.startswith(kept)}, out)
    for file in [file for file in out.iterdir() if not file.name.startswith(kept)]:
        file.unlink()
    front.save(out)
    return f"loss {_summary(front)}"


def _float_will_win(search: Search, unquantized: Point | None, ranges: Ranges) -> bool:
    """Tells whether plain int8 saves no time to speak of, as in a transformer, and the chip's float holds the model."""
    if unquantized is None or search.current.cost.total <= (1 - LEAST_SAVING) * unquantized.total_cost:
        return False
    return all(max(-low, high) <= FLOAT16_SAFE for low, high in ranges.plain.values())


def _recover(out: Path, search: Search, ranges: Ranges, request: Quantize) -> str | None:
    """Searches as far as it can without learning. Returns the reason why the model cannot learn, if it should."""
    strategy.mend(search, ranges.chosen, keeps_method=request.method is not None, rewrites=request.rewrites)
    not_learned = _why_not_learn(search, request)
    may_learn = search.effort.learns and not not_learned
    start = strategy.start_of_learning(search) if may_learn else None
    if start:
        _write_so_far(out / SO_FAR, search, start)
    else:
        strategy.finish_without_learning(search)
    return not_learned


def _without_search(out: Path, request: Quantize) -> str:
    """Calibrates on all the samples, where recovery is off or they are too few to hold any apart."""
    contract = request.model.contract
    plain, _ = calibrated(request, Feed(request.samples, contract))
    cost_model = cost_model_of(request.search.pricing)
    Front(
        unit=request.search.pricing.unit,
        good_loss=None,
        points=[only_point(plain, cost_model)],
        unquantized=in_float(plain, cost_model, request.search.pricing),
    ).save(out)
    return f"{request.method or 'minmax'}, {save(out, plain, contract)}"


def _search(start: Candidate, request: Searching, samples: Samples, observer: Observer, *, budget: float) -> Search:
    effort = EFFORTS[request.search.effort]
    choosing = samples.choosing(effort.choosing_samples)
    apart = samples.apart
    limits = Limits(
        float_budget=budget,
        host_first=request.search.host_first,
        takes_recordings=takes_recordings(request.model.contract.inputs),
    )
    return Search(
        start,
        choosing=ProxyLoss(feed=choosing, request=request, evidence=samples.evidence_of(choosing)),
        apart=ProxyLoss(feed=apart, request=request, evidence=samples.evidence_of(apart)),
        observer=observer,
        cost_model=cost_model_of(request.search.pricing),
        limits=limits,
        effort=effort,
    )


def _why_not_learn(search: Search, request: Quantize) -> str | None:
    """Gives a reason not to learn, if one shows without PyTorch, which would otherwise be installed in vain."""
    if not search.effort.learns or search.is_good:
        return None
    try:
        Budget.for_candidate(search.best, Settings(seed=request.search.seed))
    except UnlearnableError as reason:
        return str(reason)
    return None


def _write_so_far(folder: Path, search: Search, start: Evaluated) -> None:
    """Stores the candidate that should learn, with what the search has done to it."""
    folder.mkdir()
    candidate = start.candidate
    # Learning does not care whether the chip has float. So chips that differ only in that share one result.
    encodings = replace(candidate.encodings, scheme=replace(candidate.encodings.scheme, has_float=False))
    write_candidate(folder / ENCODINGS, replace(candidate, encodings=encodings), exact=True)
    if candidate.tail:
        (folder / TAIL).write_bytes(candidate.tail.SerializeToString())
    moves = [move.description for move in start.moves]
    History(recovery=recovery_of(search, start), moves=moves, learned=False).save(folder)


def _with_every_range(candidate: Candidate, observer: Observer) -> Candidate:
    """Measures the tensors that are not rounded. Learning has left their grids behind, and a compiler may want them."""
    touched = candidate.touched_by_integers()
    channels = observer(candidate, channels=sorted(touched)).channels
    unrounded = sorted(touched - candidate.encodings.rounded.keys())
    return candidate.with_ranges({name: snapped(*channels[name].extremes) for name in unrounded})


def _after_learning(history: History, *, loss: float) -> History:
    """Adds learning to the history as one more trial, which is kept only if it has lowered the loss."""
    before = history.recovery
    description = "learning from the float model"
    kept = loss < before.loss
    trial = RemedyTrial(remedy=description, loss=loss, gain=round(before.loss - loss, 4), kept=kept, price=0.0)
    return History(
        recovery=replace(before, remedies=[*before.remedies, trial]),
        moves=[*history.moves, description] if kept else history.moves,
        learned=kept,
    )


def _summary(front: Front) -> str:
    best = front.best(may_be_float=False)
    count = f", of {len(front.points)} points" if len(front.points) > 1 else ""
    return f"{best.loss:.3f} as {best.name}{count}"
