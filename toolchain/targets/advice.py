"""What a failed gate tells the user to do."""

from collections.abc import Iterator

from toolchain.errors import BuildError
from toolchain.quantize.choice import choice_for
from toolchain.records.score import Score
from toolchain.targets.base import Variant
from toolchain.targets.ways_out import along_the_front, expected_ms, lines_to_paste, too_slow_to_help


def failure(variant: Variant, score: Score, *, could_fall_back: bool) -> BuildError:
    """Gives the gate's reasons, and then the ways out. `could_fall_back` if turning `fallback` on would try them."""
    lines = [*score.failures]
    if score.status == "failed" and score.wants_precision:
        lines[0] = f"The gate failed: {lines[0]}"
    if score.fallback:
        lines.append(str(score.fallback))
    if _has_ways_out(score):
        lines += _ways_out(variant, score, could_fall_back=could_fall_back)
    return BuildError("\n".join(lines))


def _has_ways_out(score: Score) -> bool:
    if score.accuracy == "lost" or score.misses_max_ms:
        return True
    chose_float = score.front is not None and score.built_point == score.front.unquantized
    return score.wants_precision and (score.status == "undecided" or chose_float)


def _ways_out(variant: Variant, score: Score, *, could_fall_back: bool) -> Iterator[str]:
    choice = choice_for(variant.model)
    points = along_the_front(choice, score)
    # Only the nearest and the furthest point are shown. Of those that are fast enough, the nearest is the best.
    furthest = [] if score.misses_max_ms else points[1:][-1:]
    ways = [*points[:1], *furthest, *(way for way in variant.ways_out if way.suits(score))]
    if score.fallback:
        ways = [way for way in ways if way.advice_only]

    if score.float16_obstacle:
        yield score.float16_obstacle
    if slower := too_slow_to_help(choice, score):
        yield f"`max_ms` rules out {slower.name}, which is more accurate, at about {expected_ms(slower, score):.3g} ms."
    if score.misses_max_ms and points:
        yield "A faster quantization should keep within it, but is less accurate."
    yield from lines_to_paste(ways, variant.subject.name, variant.subject.target)
    if could_fall_back and not all(way.advice_only for way in ways):
        yield "Or give the model `fallback = true`, and the build tries the ways out in turn."
