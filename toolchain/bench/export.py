"""Writes runs as CSV, with one row for each entry."""

import csv
import json
from collections.abc import Iterable, Iterator
from typing import TextIO

from toolchain.records.bench import BenchRun
from toolchain.records.codec import Json

# Their keys are the user's own names, so each stays one cell.
KEPT_WHOLE = {"files", "options", "toolchains", "built_for", "clocks"}
FIRST = (
    "run",
    "time",
    "tags",
    "sharing",
    "model",
    "target",
    "variant",
    "setup",
    "device",
    "batch",
    "threads",
    "mode",
    "status",
    "reason",
    "median_ms",
    "p90_ms",
    "p99_ms",
    "spread",
    "per_second",
    "peak_mb",
    "float_ratio",
    "accuracy.metric",
    "accuracy.value",
    "accuracy.evidence",
)


def write_csv(runs: Iterable[BenchRun], file: TextIO) -> None:
    rows = []
    for run in runs:
        about = {key: value for key, value in run.to_json().items() if key not in ("id", "entries")}
        about |= {"run": run.id, "tags": ",".join(run.tags)}
        rows += [dict(_cells(about | entry.to_json())) for entry in run.entries]
    columns = dict.fromkeys(FIRST)
    for row in rows:
        columns |= dict.fromkeys(row)
    writer = csv.DictWriter(file, list(columns))
    writer.writeheader()
    writer.writerows(rows)


def _cells(values: Json, prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        if isinstance(value, dict) and key not in KEPT_WHOLE:
            yield from _cells(value, f"{prefix}{key}.")
        elif isinstance(value, str):
            yield prefix + key, _as_text(value)
        elif value is not None:
            yield prefix + key, json.dumps(value)


def _as_text(value: str) -> str:
    """Keeps a cell as text, since a spreadsheet would run one that starts like a formula."""
    value = value.encode(errors="replace").decode()
    is_like_formula = value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith(("\t", "\r"))
    return f"'{value}" if is_like_formula else value
