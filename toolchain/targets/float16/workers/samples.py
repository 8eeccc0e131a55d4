"""The samples by which values are scaled down, or kept out of float16."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from toolchain.board.arrays import Tensors
from toolchain.data.workers.feed import Feed, normalised
from toolchain.engine.worker import tracked
from toolchain.records.contract import Contract, nhwc
from toolchain.sources.workers.probe import probe_inputs


def samples_to_choose_by(calibration: Path | None, contract: Contract) -> Iterable[Tensors]:
    """Returns the calibration samples, or else made-up ones. Validation samples choose nothing."""
    if calibration is None:
        return _made_up_samples(contract)
    feed = Feed(calibration, contract)
    return tracked(feed, "measuring", len(feed))


def _made_up_samples(contract: Contract) -> Iterator[Tensors]:
    """Yields seeded noise, and for an image also black and white."""
    descriptions = []
    for each in contract.inputs:
        if each.picture:
            descriptions.append((each.name, nhwc(each.shape), "uint8"))
        else:
            descriptions.append((each.name, each.shape, each.dtype))
    noise = probe_inputs(descriptions)
    yield {each.name: normalised(noise[each.name], each) for each in contract.inputs}
    if not contract.picture:
        return
    for shade in (0, 255):
        plain_pictures = {each.name: np.full_like(noise[each.name], shade) for each in contract.inputs if each.picture}
        sample = noise | plain_pictures
        yield {each.name: normalised(sample[each.name], each) for each in contract.inputs}
