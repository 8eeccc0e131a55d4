"""What holds for every output, whatever the task: it is finite, it varies, and it keeps the float model's values."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.errors import BuildError, abbreviate
from toolchain.kinds.workers.checks import USUAL_SPREAD, Check, alike
from toolchain.kinds.workers.values import FLOAT_NOISE, Deviation, tallied

GAIN = 0.85  # the least share of an output's variation that must come through. Sound int8 models reach 0.90
SILENT = 0.01  # as a probability
LAST_BITS = 1e-4  # of an output's peak: what summing in another order may change. int8 and float16 round more
FEW_NUMBERS = 16


def float_doubt(references: Iterable[Tensors]) -> str | None:
    """Returns why nothing can be judged against these outputs of the float model, or None if something can."""
    first: Tensors = {}
    broken = Counter[str]()
    count = 0
    varies = False
    fires = False
    for outputs in references:
        first = first or outputs
        count += 1
        broken.update(name for name, value in outputs.items() if not np.isfinite(value).all())
        fires = fires or any(((value < 0) | (value > SILENT)).any() for value in outputs.values())
        varies = varies or not all(_are_the_same(value, first[name]) for name, value in outputs.items())
    if broken:
        name, times = broken.most_common(1)[0]
        return f"The float model's output {name!r} holds NaN or infinity for {times} of {count} samples."
    if count > 1 and not varies:
        return "The float model gives the same outputs for every sample."
    if not fires:
        return f"The float model finds nothing: all its outputs lie between 0 and {SILENT}."
    return None


def form_checks(pairs: Iterable[tuple[Tensors, Tensors]], samples: int) -> Iterator[Check]:
    """Checks that a variant's outputs are finite, and shaped as the float model's. Yields only checks that fail."""
    broken = Counter[str]()
    misshapen = Counter[str]()
    for ours, theirs in pairs:
        if missing := theirs.keys() - ours.keys():
            raise BuildError(f"The variant lacks the output {abbreviate(sorted(missing))}.", "See its compiler's log.")
        for name, expected in theirs.items():
            is_acceptable = np.isfinite(ours[name])
            if ours[name].shape == expected.shape:
                is_acceptable |= ~np.isfinite(expected)
            else:
                misshapen[name] += 1
            if not is_acceptable.all():
                broken[name] += 1
    for name, times in broken.items():
        share = 1 - times / samples
        yield Check(name=f"output {name}, samples without NaN or infinity", value=share, least=1, count=samples)
    for name, times in misshapen.items():
        if times == samples:  # a list of detections may rightly differ now and then
            yield Check(name=f"output {name}, samples with the float model's shape", value=0, least=1, count=samples)


def value_checks(pairs: Iterable[tuple[Tensors, Tensors]], *, least: float, samples: int) -> Iterator[Check]:
    """Checks each output's values and scale: in all, and for each region and each channel that varies enough.

    Errors count against how much the float model's values vary between samples, so an offset hides none.
    """
    for tally in tallied(pairs):
        for each in tally.deviations():
            yield _values(each, least=least, samples=samples)
            yield _scale(each, samples=samples)
        regions = list(tally.regions())
        # A region rests on fewer values than the whole, and its samples are less alike.
        spread = USUAL_SPREAD**2
        yield from alike(replace(_values(each, least=least, samples=samples), variance=spread) for each in regions)
        yield from alike(_scale(each, samples=samples, more_variance=spread) for each in regions)
        for each in tally.lost_channels():
            yield _values(each, least=least, samples=samples)


def are_equal(pairs: Iterable[tuple[Tensors, Tensors]], *, trust_whole_numbers: bool) -> bool:
    """Tells whether a variant's outputs are the float model's, but for their last bits.

    A few class numbers may be equal by luck, so they count only with `trust_whole_numbers`.
    """
    is_telling = trust_whole_numbers
    for ours, theirs in pairs:
        for name, expected in theirs.items():
            slack = LAST_BITS * float(np.abs(expected).max(initial=0))
            if ours[name].shape != expected.shape or not np.allclose(ours[name], expected, rtol=0, atol=slack):
                return False
            if not is_telling:
                has_fractions = bool((expected % 1).any())
                is_telling = has_fractions or len(np.unique(expected)) > FEW_NUMBERS
    return is_telling


def _are_the_same(one: Array, other: Array) -> bool:
    return one.shape == other.shape and np.allclose(one, other, rtol=FLOAT_NOISE, atol=0)


def _values(deviation: Deviation, *, least: float, samples: int) -> Check:
    return Check(
        name=f"output {deviation.title}, values",
        value=max(0.0, 1 - deviation.error),
        least=least,
        count=samples,
    )


def _scale(deviation: Deviation, *, samples: int, more_variance: float = 0.0) -> Check:
    gain = deviation.gain
    noise = max(0.0, deviation.error**2 - (1 - gain) ** 2)
    return Check(
        name=f"output {deviation.title}, scale",
        value=max(0.0, gain) if gain <= 1 else 1 / gain,
        least=GAIN,
        count=samples,
        variance=noise + more_variance,
    )
