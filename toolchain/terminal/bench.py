"""Tables of timings: one run, the list of runs, and two runs compared."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Console

from toolchain.bench.comparison import Pair, is_busy
from toolchain.bench.figures import Ratio
from toolchain.records.bench import BenchCase, BenchRun, Timed, Untimed
from toolchain.records.score import figure
from toolchain.terminal.steps import printable
from toolchain.terminal.tables import print_table

Row = dict[str, str]
USUAL_CELLS = {"Batch": "1"}  # a column that holds nothing else is left out


def print_conclusion(console: Console, run: BenchRun, whereabouts: str) -> None:
    """Prints what `doit bench` ends with: the timings, the machines, and where the run is kept."""
    print_run(console, run)
    console.print()
    print_platforms(console, run)
    console.print(printable(whereabouts))


def print_run(console: Console, run: BenchRun) -> None:
    """Prints a table each for the models that were timed alone, together, and not at all."""
    entries = sorted(run.entries, key=lambda each: "" if each.sharing else each.model)
    timed = [each for each in entries if isinstance(each, Timed)]
    _print_rows(console, [_case(each) | _figures(each) for each in timed if not each.sharing])
    _print_rows(console, [_case(each) | _figures(each) for each in timed if each.sharing])
    problems = [_problem(each) for each in entries if isinstance(each, Untimed)]
    distinct = {tuple(row.values()): row for row in problems}
    _print_rows(console, list(distinct.values()))


def print_runs(console: Console, runs: Sequence[BenchRun]) -> None:
    """Prints a line for each run."""
    rows = []
    for run in runs:
        counts = Counter(each.status for each in run.entries)
        outcome = [f"{count} {status}" for status, count in counts.items()]
        if run.interrupted:
            outcome.append("interrupted")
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
    """Prints a line about each machine of a run."""
    platforms: dict[str | None, Any] = {each.device: each.platform for each in run.timed if each.platform}
    for device, facts in platforms.items():
        clock = "/".join(map(str, facts["mhz"])) + " MHz" if facts["mhz"] else None
        words = (facts["board"], facts["cpu"], f"{facts['cores']} cores", clock, facts["governor"], facts["os"])
        console.print(printable(f"{device}: {', '.join(filter(None, words))}"))


def print_comparison(console: Console, pairs: Sequence[Pair]) -> None:
    """Prints the cases that two runs share, and notes on what could not be compared."""
    _print_rows(console, [_compared(pair, pair.old, pair.new) for pair in pairs if pair.old and pair.new])
    alone = Counter(pair.verdict.removeprefix("only ") for pair in pairs if not (pair.old and pair.new))
    if alone:
        counts = " and ".join(f"{count} only in the {side} run" for side, count in alone.items())
        console.print(f"Cases that are not compared: {counts}.")
    if any(pair.verdict.endswith("?") for pair in pairs):
        console.print("? Other programs kept the machine busy in one of the runs, which may be the whole cause.")
    scored = (pair for pair in pairs if pair.latency and all(each and each.accuracy for each in (pair.old, pair.new)))
    if any(pair.same_dataset is None for pair in scored):
        console.print("Whether both runs had the same validation data is unknown: one is from an earlier edgekiln.")


def _compared(pair: Pair, old: BenchCase, new: BenchCase) -> Row:
    scores = [figure(each.accuracy.value, each.accuracy.unit) for each in (old, new) if each.accuracy]
    return {
        **_case(new),
        "Old ms": _median(old),
        "New ms": _median(new),
        "Latency (95%)": _change(pair.latency),
        "Throughput (95%)": _change(pair.throughput),
        "Verdict": pair.verdict,
        "Accuracy": " to ".join(dict.fromkeys(scores)),
        "Changed": ", ".join(pair.changed),
    }


def _median(entry: BenchCase) -> str:
    return _number(entry.median_ms) if isinstance(entry, Timed) else ""


def _print_rows(console: Console, rows: Sequence[Row], *, spaced: bool = True) -> None:
    """Prints a table without the columns that say nothing. If it is `spaced`, an empty line comes first."""
    if not rows:
        return
    headings = [key for key in rows[0] if any(row[key] not in ("", USUAL_CELLS.get(key)) for row in rows)]
    if spaced:
        console.print()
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
    case = _case(entry)
    if not entry.sharing:
        case["Mode"] = ""
    return case | {"Status": entry.status, "Reason": entry.reason.partition("\n")[0]}


def _number(value: float | None) -> str:
    if value is None:
        return ""
    if value >= 1000:
        return f"{value:,.0f}"
    return f"{value:#.3g}".rstrip(".")


def _change(ratio: Ratio | None) -> str:
    return f"{ratio.value - 1:+.1%} ({ratio.low - 1:+.0%} to {ratio.high - 1:+.0%})" if ratio else ""
