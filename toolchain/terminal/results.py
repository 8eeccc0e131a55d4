"""What a run ends with: warnings, a tally and the results table."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from toolchain.engine.observer import StepRecord
from toolchain.errors import abbreviate
from toolchain.records.artifact import is_quantized
from toolchain.records.report import VariantResult
from toolchain.release import estimated_time
from toolchain.terminal.steps import printable
from toolchain.terminal.tables import print_table

NAMING = ("Model", "Variant", "Gate")
SCORING = ("Metric", "Float", "Built", "Drop", "95% interval", "Max", "Samples", "Ran in")
NOTED_DETAILS = ("top5", "ssim", "cosine")


def print_tally(console: Console, records: Sequence[StepRecord], how: str) -> None:
    """Prints each warning once, and how many steps ended in each way."""
    for warning in dict.fromkeys(warning for record in records for warning in record.warnings):
        console.print(Text.assemble(("warning  ", "yellow"), printable(warning)))
    counts: Counter[str] = Counter(record.status for record in records)
    statuses = ("built", "restored", "fresh", "failed", "skipped")
    tally = ", ".join(f"{counts[status]} {status}" for status in statuses if counts[status])
    console.print(f"Steps: {tally or 'none'}, {how}.", style="bold")


def print_results(console: Console, results: Sequence[VariantResult]) -> None:
    """Prints the table of results, with its footnotes."""
    if results:
        console.print()
        with_times = any(result.estimated_ms is not None for result in results)
        times = estimated_time.HEADINGS if with_times else ()
        headings = [*NAMING, *SCORING, *times, "Notes"]
        print_table(console, headings, (_row(result, with_times=with_times) for result in results))
    for reason in dict.fromkeys(result.reason for result in results if result.status == "skipped"):
        variants = abbreviate(f"{each.model}/{each.variant}" for each in results if each.reason == reason)
        console.print(printable(f"Skipped {variants}: {reason}"), style="yellow")
    if any(result.decisive is False for result in results):
        console.print("* Too few to decide this gate: another set of that size could fall on its other side.")
    for note in estimated_time.notes(results):
        console.print(printable(note))


def _row(result: VariantResult, *, with_times: bool) -> list[str]:
    times = [cell or "-" for cell in estimated_time.cells(result)] if with_times else []
    return [result.model, result.variant, result.status, *_scores(result), *times, ", ".join(_notes(result))]


def _scores(result: VariantResult) -> list[str]:
    if result.value is None:
        return ["-"] * len(SCORING)
    return [
        f"{result.metric}",
        result.figure(result.reference),
        result.figure(result.value),
        result.figure(result.drop),
        result.interval,
        result.figure(result.max_drop),
        f"{result.samples:,}{'' if result.decisive else '*'}",
        f"{result.evidence}",
    ]


def _notes(result: VariantResult) -> Iterator[str]:
    if result.stages:
        yield " then ".join(result.stages)
    if result.held_back_by:
        yield f"not released, since {' and '.join(result.held_back_by)} failed"
    if result.value is None:
        if result.status == "failed":
            yield f"{result.failed_task} failed"
        elif result.status == "unmeasured" and not result.held_back_by:
            yield "not released" if result.reason else "released unmeasured, as allowed"
        return
    if result.pictures and result.pictures != result.samples:
        yield f"{result.pictures:,} different"
    if result.undecided and result.reason:
        yield "too few samples to release it"
    elif result.accuracy == "unknown":
        yield "no verdict"
    elif failed := next((each for each in result.checks or () if not each.passed), None):
        yield f"fails in {failed.name}"
    elif result.samples_to_decide:
        yield f"about {result.samples_to_decide:,} samples would decide"
    if result.max_ms and result.estimated_ms and result.estimated_ms > result.max_ms:
        yield f"over max_ms of {result.max_ms:g}"
    if fallback := result.fallback:
        yield f"{fallback.choice}, at {fallback.cost}" if fallback.released else fallback.choice
    for key in result.overruled or ():
        yield f"overruled by {key}"
    for name, detail in (result.details or {}).items():
        if name in NOTED_DETAILS:
            yield f"{name} {detail.value:.3f} (float {detail.reference:.3f})"
    if result.float_mac_share and is_quantized(result.precision):
        yield f"{result.float_mac_share:.1%} of MACs in float"
    if result.cpu_layers:
        yield f"{len(result.cpu_layers)} of {result.layers} layers on CPU"
    if result.uncompiled:
        has_verdict = not result.undecided or "allow_undecided" in (result.overruled or ())
        would_pass = result.accuracy == "kept" and has_verdict
        yield "not compiled" if would_pass else "not compiled, would fail"
