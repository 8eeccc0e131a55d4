"""What holds for every output, whatever the task: it is finite, it varies, and it keeps the float model's values."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from toolchain.board.arrays import Tensors
from toolchain.errors import BuildError, abbreviate
from toolchain.kinds.workers.checks import USUAL_SPREAD, Check, alike
from toolchain.kinds.workers.values import FLOAT_NOISE, Deviation, tallied

GAIN = 0.85  # 0.90
SILENT = 0.01  # as a probability
LAST_BITS = 1e-4  # of an output's peak: what summing in another order may change. int8 and float16 round more
FEW_NUMBERS = 16


def float_doubt(references: Iterable[Tensors]) -> str | None:
    """Why nothing can be judged against these outputs."""
    first: Tensors = {}
    broken = Counter[str]()
    count = 0
    varies = False
    fires = False
    for outputs in references:
        first = first or outputs
        count = count + 1
        broken.update(name for name, value in outputs.items() if not np.isfinite(value).all())
        fires = fires or any(((value < 0) | (value > SILENT)).any() for value in outputs.values())
        varies = varies or not all(
            value.shape == first[name].shape and np.allclose(value, first[name], rtol=FLOAT_NOISE, atol=0)
            for name, value in outputs.items()
        )
    if broken:
        name, times = broken.most_common(1)[0]
        return f"The float model's output {name!r} holds NaN or infinity for {times} of {count} samples."
    if count > 1 and not varies:
        return "The float model gives the same outputs for every sample."
    return None if fires else f"The float model finds nothing: all its outputs lie between 0 and {SILENT}."


def form_checks(pairs: Iterable[tuple[Tensors, Tensors]], samples: int) -> Iterator[Check]:
    """From a variant's outputs and the float model's."""
    broken = Counter[str]()
    misshapen = Counter[str]()
    for ours, theirs in pairs:
        if missing := theirs.keys() - ours.keys():
            raise BuildError(f"The variant lacks the output {abbreviate(sorted(missing))}.", "See its compiler's log.")
        for name, value in theirs.items():
            excused = ~np.isfinite(value) if ours[name].shape == value.shape else False
            misshapen[name] += ours[name].shape != value.shape
            broken[name] += not (np.isfinite(ours[name]) | excused).all()
    for name, times in (+broken).items():
        yield Check(f"output {name}, samples without NaN or infinity", 1 - times / samples, 1, samples)
    for name, times in misshapen.items():
        if times == samples:  # a list of detections may rightly differ now and then
            yield Check(f"output {name}, samples with the float model's shape", 0, 1, samples)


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
    """Whether a variant's outputs are the float model's, but for their last bits.

    A few class numbers may be equal by luck, so they count only with `trust_whole_numbers`.
    """
    is_telling = trust_whole_numbers
    for ours, theirs in pairs:
        for name, expected in theirs.items():
            slack = LAST_BITS * float(np.abs(expected).max(initial=0))
            if ours[name].shape != expected.shape or not np.allclose(ours[name], expected, rtol=0, atol=slack):
                return False
            is_telling = is_telling or bool((expected % 1).any()) or len(np.unique(expected)) > FEW_NUMBERS
    return is_telling


def _values(deviation: Deviation, *, least: float, samples: int) -> Check:
    return Check(
        name=f"output {deviation.title}, values", value=max(0.0, 1 - deviation.error), least=least, count=samples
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
