"""What a failed gate tells the user to do."""

from collections.abc import Iterator

from toolchain.errors import BuildError
from toolchain.kinds.base import installed_kinds
from toolchain.quantize.choice import choice_for
from toolchain.records.artifact import is_quantized
from toolchain.records.score import Score, SourceTraits
from toolchain.records.source import Signature
from toolchain.targets.base import Variant
from toolchain.targets.ways_out import WayOut, along_the_front, expected_ms, lines_to_paste, too_slow_to_help

PICKING = ("ArgMax", "ArgMin", "TopK", "ARG_MAX", "ARG_MIN", "TOPK_V2")  # in ONNX, and in TFLite
# A quantized source and its build each round in their own way. Without the build's rounding, at best half of the
# squared difference is gone.
MOST_THAT_FLOAT16_MENDS = 0.5


def traits_of(model: Signature) -> SourceTraits:
    """Returns what the gate's advice needs to know of a source."""
    picking = next((name for name in PICKING if name in model.operators), None)
    return SourceTraits(
        quantized=model.quantized,
        has_integer_layers=model.quantized and model.float_mac_share < 1,
        picking=picking,
        likely_task=_likely_task(model) if picking else None,
    )


def _likely_task(model: Signature) -> str | None:
    """Returns the most specific task that fits a model's shapes, if any does."""
    kinds = installed_kinds()
    fitting = [task for task, kind in kinds.items() if kind.fits(model)]
    return min(fitting, key=lambda task: not kinds[task].refines, default=None)


def failure(variant: Variant, score: Score, *, could_fall_back: bool) -> BuildError:
    """Returns the error for a failed gate: its reasons, and then the ways out.

    `could_fall_back` says that turning `fallback` on would try those.
    """
    lines = [*score.failures]
    if score.status == "failed" and score.wants_precision:
        lines[0] = f"The gate failed: {lines[0]}"
    if score.accuracy == "lost":
        lines += _causes(variant, score)
    if score.fallback:
        lines.append(str(score.fallback))
    if _has_ways_out(score):
        lines += _ways_out(variant, score, could_fall_back=could_fall_back)
    return BuildError("\n".join(lines))


def _causes(variant: Variant, score: Score) -> Iterator[str]:
    """Says why accuracy may have been lost, beyond what recovery has found."""
    subject = variant.subject
    source = score.source
    if source.picking and subject.kind.is_generic and not subject.model.metric:
        yield (
            f"It picks among values with {source.picking}, so the least rounding moves an output far where two are "
            "nearly equal. `generic` cannot tell whether that matters."
        )
        if source.likely_task:
            yield f'Next: set task = "{source.likely_task}".'
        else:
            yield "Next: set a `task` or a `metric`."
    if source.quantized:
        yield from _causes_in_a_quantized_source(variant, score)
    elif score.recovery is None and is_quantized(score.precision or ""):
        yield "No accuracy recovery went into this variant. The default quantizer has it, given 12 samples or more."


def _causes_in_a_quantized_source(variant: Variant, score: Score) -> Iterator[str]:
    subject = variant.subject
    yield (
        f'{subject.name} came quantized, so "float" here is the source itself. Its scales are kept, and neither '
        "`calibration` nor `quantize` can change them."
    )
    if score.is_faulty:
        return
    yield "The usual cause is that runtimes round between layers a little differently, which some models amplify."
    cure = "To quantize it for this target, name the float model as `source`, with a `calibration` set."
    if not subject.parts["validation"].data.settings.labelled and not subject.kind.is_generic:
        cure += " Or give the validation set `labels`, so that an answer may differ if it is as good."
    yield cure


def _is_out_of_reach(way: WayOut, score: Score) -> bool:
    """Says whether float16 could not make up a quantized source's drop.

    `fallback` still tries it, since only a gate decides.
    """
    if way.name != "float16" or not score.source.quantized or score.is_faulty or score.max_drop is None:
        return False
    return score.drop * (1 - MOST_THAT_FLOAT16_MENDS) > score.max_drop


def _has_ways_out(score: Score) -> bool:
    if score.accuracy == "lost" or score.misses_max_ms:
        return True
    chose_float = score.front is not None and score.built_point == score.front.unquantized
    return score.wants_precision and (score.status == "undecided" or chose_float)


def _ways_out(variant: Variant, score: Score, *, could_fall_back: bool) -> Iterator[str]:
    choice = choice_for(variant.model)
    points = along_the_front(choice, score)
    # Only the nearest and the furthest point are shown. Of those that are fast enough, the nearest is the best.
    ways = points[:1]
    if len(points) > 1 and not score.misses_max_ms:
        ways.append(points[-1])
    ways += [way for way in variant.ways_out if way.suits(score)]
    ways = [way for way in ways if not _is_out_of_reach(way, score)]
    if score.fallback:
        ways = [way for way in ways if way.advice_only]

    if score.float16_obstacle:
        yield score.float16_obstacle
    if slower := too_slow_to_help(choice, score):
        yield f"`max_ms` rules out {slower.name}, which is more accurate, at about {expected_ms(slower, score):.3g} ms."
    if score.misses_max_ms and points:
        yield "A faster quantization should keep within it, but is less accurate."
    if score.source.quantized and not score.is_faulty and any(way.name == "float16" for way in ways):
        yield "float16 has the same int8 weights, and no rounding of its own, so it may come a little nearer."
    yield from lines_to_paste(ways, variant.subject.name, variant.subject.target)
    if could_fall_back and not all(way.advice_only for way in ways):
        yield "Or give the model `fallback = true`, and the build tries the ways out in turn."
