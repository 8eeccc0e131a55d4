"""The last remedy, in a step of its own because it alone needs PyTorch."""

import shutil
from dataclasses import replace
from pathlib import Path

from toolchain.quantize.effort import EFFORTS
from toolchain.quantize.requests import Learn
from toolchain.quantize.workers.learning.distillation import distilled
from toolchain.quantize.workers.learning.settings import Settings, UnlearnableError
from toolchain.quantize.workers.proxy_loss import ProxyLoss, parted
from toolchain.quantize.workers.saving import save
from toolchain.quantize.workers.search import COSTLY, Proposal, judged
from toolchain.quantize.workers.storing import read_candidate
from toolchain.records.files import ModelFiles
from toolchain.records.score import Recovery


def learn(out: Path, request: Learn) -> str:
    parts, before = parted(request), Recovery.load(request.quantized)
    assert parts
    (fitting, checking), settings = parts, Settings(request.seed, EFFORTS[request.effort].learning)
    pictures = {each.name for each in request.model.contract.inputs if each.picture}
    try:
        learned = distilled(read_candidate(ModelFiles(request.quantized | request.so_far)), fitting, pictures, settings)
    except UnlearnableError as reason:
        _keep(out, request, replace(before, not_learned=str(reason)))
        return f"nothing learned: {reason}"

    proxy = ProxyLoss(checking, request)
    estimate = proxy.estimate(learned)
    trial = judged(Proposal("learning from the float model", learned, COSTLY), estimate, before.loss)
    tried = replace(before, remedies=[*before.remedies, trial])
    if not trial.kept:
        _keep(out, request, tried)
        return f"loss {trial.loss:.3f} against {before.loss:.3f} without, so not kept"
    collapsed = proxy.collapsed_channels(estimate)
    replace(tried, loss=trial.loss, loss_bound=estimate.bound, collapsed_channels=collapsed, rescaled=True).save(out)
    return f"loss {before.loss:.3f} to {trial.loss:.3f}, {save(out, learned, checking.contract)}"


def _keep(out: Path, request: Learn, recovery: Recovery) -> None:
    for name, path in request.quantized.items():
        shutil.copyfile(path, out / name)
    recovery.save(out)
