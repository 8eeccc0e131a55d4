"""PSNR against the targets. Without them, how much of what the float model changes a variant reproduces."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from toolchain.board.arrays import Array
from toolchain.kinds.image_to_image.board.pictures import DEPTH, MATTE
from toolchain.kinds.image_to_image.workers.doubts import Doubts
from toolchain.kinds.image_to_image.workers.fidelity import ROUNDING, psnr, squared_error, ssim
from toolchain.kinds.image_to_image.workers.pictures import Pictures, pictures_of
from toolchain.kinds.workers.checks import Check
from toolchain.kinds.workers.metric import Measure, MetricInput
from toolchain.kinds.workers.scale import DECIBELS, Scale

# A large change excuses no error that anyone would see, so it counts only up to so many levels, as a root mean square.
MOST_CHANGE = 8
MOST_CHANGE_OF_MAPS = 20
AGREEMENT = Scale(usual_drop=0.2)
KEPT = 0.5  # the least share of the float model's change, and of its gain over resizing


def score(data: MetricInput) -> Measure:
    """Measures PSNR against the targets, or else the agreement with the float model."""
    doubts = Doubts(data)
    columns: defaultdict[str, list[float]] = defaultdict(list)
    for case in data.cases:
        pictures = pictures_of(case, data)
        if case.outputs is case.reference:
            doubts.add(case, pictures)
        for name, value in _figures(pictures).items():
            columns[name].append(value)
    figures = {name: np.array(values) for name, values in columns.items()}
    once = np.ones(len(figures["error"]))
    most_change = most_change_of(data.settings.meaning)

    def agreement(times: Array) -> float:
        error = np.average(figures["error"], weights=times)
        change = np.average(figures["change"], weights=times)
        return max(0.0, 1 - float(error / np.clip(change, ROUNDING, most_change**2)))

    checks = [Check(name="what the float model changes", value=agreement(once), least=KEPT, count=len(once))]
    if not data.labelled:
        scores = {"agreement": agreement(once), "ssim": float(figures["ssim"].mean())}
        return Measure(scores=scores, weighted=agreement, checks=checks, doubt=doubts.first(), scale=AGREEMENT)

    means = {"psnr": figures["psnr"], "ssim": figures["ssim"]}
    if data.settings.meaning not in (MATTE, DEPTH):
        means["psnr_of_resizing"] = figures["plain"]
        gain = float(np.mean(figures["float"] - figures["plain"]))
        if gain > 0:
            kept = float(np.mean(figures["psnr"] - figures["plain"])) / gain
            kept = min(max(0.0, kept), 1.0)
            checks.append(Check(name="the gain over plain resizing", value=kept, least=KEPT, count=len(once)))
    return replace(Measure.of_means(**means), checks=checks, doubt=doubts.first(), scale=DECIBELS)


def most_change_of(meaning: str | None) -> float:
    """Gives the largest change by the float model that counts, in levels."""
    return MOST_CHANGE_OF_MAPS if meaning in (MATTE, DEPTH) else MOST_CHANGE


def _figures(pictures: Pictures) -> dict[str, float]:
    """Measures one sample."""
    figures = {
        "error": squared_error(pictures.ours, pictures.floats),
        "change": squared_error(pictures.floats, pictures.plain),
    }
    target = pictures.target
    if target is None:
        return figures | {"ssim": ssim(pictures.ours, pictures.floats) if figures["error"] else 1.0}
    ours = np.rint(pictures.ours)  # as a bundle gives it
    return figures | {
        "psnr": psnr(ours, target, pictures.known),
        "ssim": ssim(ours, target, pictures.known),
        "float": psnr(np.rint(pictures.floats), target, pictures.known),
        "plain": psnr(np.rint(pictures.plain), target, pictures.known),
    }
