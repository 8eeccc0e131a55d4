"""Quantizes a float model to a QDQ graph. Never sees the validation set or the gate."""

from dataclasses import replace
from pathlib import Path

from toolchain.data.workers.feed import Feed
from toolchain.quantize.effort import EFFORTS
from toolchain.quantize.requests import Learn, Quantize
from toolchain.quantize.workers.baseline import calibrated, float_budget
from toolchain.quantize.workers.learning.budget import Budget
from toolchain.quantize.workers.learning.settings import Settings, UnlearnableError
from toolchain.quantize.workers.proxy_loss import ProxyLoss, parted
from toolchain.quantize.workers.remedies import bias, equalisation, float_layers, outputs, ranges, smoothing
from toolchain.quantize.workers.saving import save
from toolchain.quantize.workers.search import Remedy, Search
from toolchain.quantize.workers.storing import write_candidate
from toolchain.records.files import ENCODINGS

# From the cheapest to the dearest. Learning comes after these, in a step of its own.
REMEDIES: tuple[Remedy, ...] = (
    *(outputs.separate_outputs, outputs.spare_decoding),
    *(float_layers.spare_residuals, smoothing.smooth_inputs, smoothing.smooth_outputs),
    *(equalisation.where_free, equalisation.through_gates, bias.correct_biases),
    *(outputs.separate_outputs, outputs.spare_decoding),  # again, now that larger faults no longer hide their gain
    float_layers.leave_in_float,
)


def quantize(out: Path, request: Quantize) -> str:
    if not request.recover or not (parts := parted(request)):
        feed = Feed(request.samples, request.model.contract)
        return f"{request.method or 'minmax'}, {save(out, calibrated(request, feed)[0], feed.contract)}"

    (fitting, checking), effort = parts, EFFORTS[request.effort]
    plain, calibration = calibrated(request, fitting)
    proxy, budget = ProxyLoss(checking, request), float_budget(request, plain.floats)
    search = Search(plain, calibration.statistics, fitting, proxy, budget, request.method, effort, request.host_first)
    if request.host_first:  # a good result too is faster without it
        search.apply_once(outputs.spare_decoding)
    search.apply_until_good(outputs.separate_outputs)  # also first, since that fault hides every other
    # Ranges and biases cost nothing on the device, so a good result gets them too, unless the user chose a method.
    if not (request.method and search.is_good):
        search.apply_once(ranges.choose_ranges)
    search.apply_until_good(*REMEDIES)
    if search.is_good and not request.method:
        search.apply_once(bias.correct_biases)
    recovery = search.recovery()
    if effort.learning and not recovery.is_good:
        try:
            Budget.of(search.best, Settings(request.seed, effort.learning))  # or PyTorch would be installed in vain
            (out / Learn.SO_FAR).mkdir()
            write_candidate(out / Learn.SO_FAR / ENCODINGS, search.best, exact=True)
        except UnlearnableError as reason:
            recovery = replace(recovery, not_learned=str(reason))
    recovery.save(out)
    kept = f"{sum(each.kept for each in recovery.remedies)} of {len(recovery.remedies)} remedies"
    return f"loss {recovery.plain_loss:.3f} to {recovery.loss:.3f} with {kept}, {save(out, search.best, checking.contract)}"
