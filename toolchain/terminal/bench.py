"""Tables of timings: one run, the list of runs, and two runs compared."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Console

from toolchain.bench.comparison import Pair, is_busy
from toolchain.bench.figures import Ratio
from toolchain.records.bench import BenchCase, BenchRun, Timed, Untimed
from toolchain.records.score import figure
from toolchain.terminal.results import print_table
from toolchain.terminal.steps import printable

Row = dict[str, str]


def print_conclusion(console: Console, run: BenchRun, whereabouts: str) -> None:
    print_run(console, run)
    console.print()
    print_platforms(console, run)
    console.print(printable(whereabouts))


def print_run(console: Console, run: BenchRun) -> None:
    entries = sorted(run.entries, key=lambda each: "" if each.sharing else each.model)
    for shared in (False, True):
        measured = [each for each in entries if isinstance(each, Timed) and bool(each.sharing) == shared]
        _print_rows(console, [_case(each) | _figures(each) for each in measured])
    problems = (_problem(each) for each in entries if isinstance(each, Untimed))
    _print_rows(console, list({tuple(row.values()): row for row in problems}.values()))


def print_runs(console: Console, runs: Sequence[BenchRun]) -> None:
    rows = []
    for run in runs:
        counts = Counter(each.status for each in run.entries)
        outcome = [f"{count} {status}" for status, count in counts.items()] + ["interrupted"] * run.interrupted
        rows.append(
            {
                "Run": run.id,
                "Time (UTC)": run.time[:19].replace("T", " "),
                "Tags": ", ".join(run.tags),
                "Commit": (run.commit or "")[:8],
                "Devices": ", ".join(dict.fromkeys(each.device for each in run.entries if each.device)),
                "Timings": ", ".join(outcome),
            }
        )
    _print_rows(console, rows, spaced=False)


def print_platforms(console: Console, run: BenchRun) -> None:
    platforms: dict[str | None, Any] = {each.device: each.platform for each in run.timed if each.platform}
    for device, facts in platforms.items():
        clock = "/".join(map(str, facts["mhz"])) + " MHz" if facts["mhz"] else None
        words = (facts["board"], facts["cpu"], f"{facts['cores']} cores", clock, facts["governor"], facts["os"])
        console.print(printable(f"{device}: {', '.join(filter(None, words))}"))


def print_comparison(console: Console, pairs: Sequence[Pair]) -> None:
    rows = []
    for pair in pairs:
        if not ((old := pair.old) and (new := pair.new)):
            continue
        scores = [figure(each.accuracy.value, each.accuracy.unit) for each in (old, new) if each.accuracy]
        before, after = (_number(each.median_ms if isinstance(each, Timed) else None) for each in (old, new))
        rows.append(
            _case(new)
            | {"Old ms": before, "New ms": after}
            | {"Latency (95%)": _change(pair.latency), "Throughput (95%)": _change(pair.throughput)}
            | {
                "Verdict": pair.verdict,
                "Accuracy": " to ".join(dict.fromkeys(scores)),
                "Changed": ", ".join(pair.changed),
            }
        )
    _print_rows(console, rows)
    if alone := Counter(pair.verdict.removeprefix("only ") for pair in pairs if not (pair.old and pair.new)):
        counts = " and ".join(f"{count} only in the {side} run" for side, count in alone.items())
        console.print(f"Cases that are not compared: {counts}.")
    if any(pair.verdict.endswith("?") for pair in pairs):
        console.print("? Other programs kept the machine busy in one of the runs, which may be the whole cause.")
    scored = (pair for pair in pairs if pair.latency and all(each and each.accuracy for each in (pair.old, pair.new)))
    if any(pair.same_dataset is None for pair in scored):
        console.print("Whether both runs had the same validation data is unknown: one is from an earlier edgekiln.")


def _print_rows(console: Console, rows: Sequence[Row], *, spaced: bool = True) -> None:
    """Without the columns that say nothing."""
    idle = {"Batch": "1"}
    headings = [key for key in (rows[0] if rows else ()) if any(row[key] not in ("", idle.get(key)) for row in rows)]
    if rows:
        console.print(end="\n" * spaced)
        print_table(console, headings, ([row[key] for key in headings] for row in rows))


def _case(entry: BenchCase) -> Row:
    return {
        "Sharing": entry.sharing or "",
        "Model": entry.model,
        "Variant": f"{entry.variant} {entry.setup}".strip(),
        "Device": entry.device or "",
        "Batch": str(entry.batch or ""),
        "Threads": str(entry.threads or ""),
        "Mode": entry.mode or "",
    }


def _figures(entry: Timed) -> Row:
    score = entry.accuracy
    return {
        "Median ms": _number(entry.median_ms),
        "p90": _number(entry.p90_ms),
        "p99": _number(entry.p99_ms),
        "Spread": f"{entry.spread:.0%}",
        "After switch": _number(entry.after_switch_ms),
        "Total/s" if entry.sharing else "Samples/s": _number(entry.total_per_second or entry.per_second),
        "Peak MB": f"{entry.peak_mb:,.0f}" if entry.peak_mb else "",
        "Vs float": f"{entry.float_ratio:.2f}x" if entry.float_ratio else "",
        "Accuracy": f"{score.metric} {figure(score.value, score.unit)} ({score.evidence})" if score else "",
        "Notes": ", ".join(_notes(entry)),
    }


def _notes(entry: Timed) -> Iterator[str]:
    if entry.batching == "queued":
        yield "batch queued"
    if entry.runtime.get("clock") == "host":
        yield "with transfers"
    if entry.accuracy and entry.accuracy.passed is False:
        yield "fails its gate"
    if is_busy(entry):
        yield "busy"


def _problem(entry: Untimed) -> Row:
    case = _case(entry) | ({} if entry.sharing else {"Mode": ""})
    return case | {"Status": entry.status, "Reason": entry.reason.partition("\n")[0]}


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 1000 else f"{value:#.3g}".rstrip(".")


def _change(ratio: Ratio | None) -> str:
    return f"{ratio.value - 1:+.1%} ({ratio.low - 1:+.0%} to {ratio.high - 1:+.0%})" if ratio else ""
