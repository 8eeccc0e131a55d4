"""What a run ends with: warnings, a tally and the results table."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.text import Text

from toolchain.engine.observer import Record
from toolchain.errors import some
from toolchain.terminal.steps import printable

STYLES = {"passed": "green", "failed": "bold red", "skipped": "yellow", "unmeasured": "yellow"}
HEADINGS = (
    "Model",
    "Variant",
    "Gate",
    "Metric",
    "Float",
    "Built",
    "Drop",
    "95% interval",
    "Max",
    "Samples",
    "Ran in",
    "Notes",
)


def print_tally(console: Console, records: Sequence[Record], seconds: float) -> None:
    for warning in dict.fromkeys(warning for record in records for warning in record.warnings):
        console.print(Text.assemble(("warning  ", "yellow"), printable(warning)))
    counts: Counter[str] = Counter(record.status for record in records)
    statuses = ("built", "restored", "fresh", "failed", "skipped")
    tally = ", ".join(f"{counts[status]} {status}" for status in statuses if counts[status])
    console.print(f"Steps: {tally or 'none'}, in {seconds:.1f} s.", style="bold")


def print_results(console: Console, results: Sequence[Mapping[str, Any]]) -> None:
    if results:
        console.print()
        print_table(console, HEADINGS, map(_row, results))
    for reason in dict.fromkeys(result["reason"] for result in results if result["status"] == "skipped"):
        variants = some(f"{each['model']}/{each['variant']}" for each in results if each.get("reason") == reason)
        console.print(printable(f"Skipped {variants}: {reason}"), style="yellow")
    if not all(result.get("decisive", True) for result in results):
        console.print("* Too few to decide this gate: another set of that size could fall on its other side.")


def print_table(console: Console, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Plain columns that are never cut short, however narrow the terminal."""
    lines = [headings, *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (Text(cell.ljust(width), STYLES.get(cell, "")) for cell, width in zip(line, widths, strict=True))
        text = Text("  ").join(cells)
        text.rstrip()
        console.print(text, style="bold" if line is headings else None)


def _row(result: Mapping[str, Any]) -> list[str]:
    start = [result["model"], result["variant"], result["status"]]
    if result["value"] is None:
        notes = {
            "failed": f"{result.get('reason', '').partition(': ')[0]} failed",
            "unmeasured": "not released" if "reason" in result else "released unmeasured, as allowed",
        }
        return [*start, *["-"] * 8, notes.get(result["status"], "")]
    figures = (result["reference"], result["value"], result["reference"] - result["value"])
    measured = [result["metric"], *(f"{figure:.3f}" for figure in figures)]
    measured += ["{:.3f} to {:.3f}".format(*result["drop_interval"]), f"{result['max_drop']:.3f}"]
    measured += [f"{result['samples']:,}{'' if result['decisive'] else '*'}", result["evidence"]]
    return [*start, *measured, ", ".join(_notes(result))]


def _notes(result: Mapping[str, Any]) -> Iterator[str]:
    if result["accuracy"] == "unknown":
        yield "no verdict"
    elif failed := next((each for each in result["checks"] if not each["passed"]), None):
        yield f"fails in {failed['name']}"
    elif "samples_to_decide" in result:
        yield f"about {result['samples_to_decide']:,} samples would decide"
    for key in result.get("overruled", ()):
        yield f"overruled by {key}"
    if top5 := result["details"].get("top5"):
        yield f"top5 {top5['value']:.3f} (float {top5['reference']:.3f})"
    if result["float_mac_share"] and result["precision"] == "int8":
        yield f"{result['float_mac_share']:.1%} of MACs in float"
    if on_cpu := result.get("cpu_layers"):
        yield f"{len(on_cpu)} of {result['layers']} layers on CPU"
    if result.get("uncompiled"):
        yield "not compiled" + ("" if result["accuracy"] == "kept" else ", would fail")
