"""The step that trains a quantized model. It alone needs PyTorch, and no cost model enters its key."""

import random
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from toolchain.board.arrays import Tensors
from toolchain.quantize.requests import Learn
from toolchain.quantize.workers.learning.distillation import distilled
from toolchain.quantize.workers.learning.settings import Settings, UnlearnableError
from toolchain.quantize.workers.samples import split_samples
from toolchain.quantize.workers.storing import read_candidate, write_candidate
from toolchain.records.contract import takes_recordings
from toolchain.records.files import ENCODINGS, NOT_LEARNED


def learn(out: Path, request: Learn) -> str:
    """Writes the learned encodings, or the reason why there are none."""
    contract = request.model.contract
    samples = split_samples(request.samples, contract, request.seed, model=request.model[ENCODINGS])
    assert samples is not None
    pictures = {each.name for each in contract.inputs if each.picture}
    settings = Settings(seed=request.seed)
    feed: Iterable[Tensors] = samples.fitting
    if takes_recordings(contract.inputs):  # learning takes the first rows, which would be of a few recordings
        feed = random.Random(request.seed).sample(list(samples.fitting), len(samples.fitting))
    try:
        learned = distilled(read_candidate(request.model), feed, pictures, settings)
    except UnlearnableError as reason:
        (out / NOT_LEARNED).write_text(str(reason), encoding="utf-8")
        return f"nothing learned: {reason}"
    write_candidate(out / ENCODINGS, replace(learned, rescaled=True), exact=True)
    return f"on {len(samples.fitting)} samples"
