"""`edgekiln diff`: what a new bundle changes for those who use the old one."""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from toolchain.cli import Commands
from toolchain.errors import abbreviate, suggest
from toolchain.records.codec import encoded
from toolchain.records.cost import Timing
from toolchain.records.manifest import Manifest
from toolchain.records.score import Validation
from toolchain.release import estimated_time
from toolchain.release.changes import Accuracy, Change, ModelChanges, Time, Tolerances, compare
from toolchain.release.integrity import intact
from toolchain.release.wording import size
from toolchain.terminal.steps import printable

SCHEMA = 1
LONGEST_VALUE = 80  # characters
NUMBER = r"\d*\.?\d+([eE]-?\d+)?"
# By the names that --fail-on takes.
REASONS = {
    "contract": "the contract of {} has changed",
    "regression": "the accuracy of {} has regressed",
    "slower": "the estimated time of {} has grown, or is no longer given",
}


def register(commands: Commands) -> None:
    command = commands.add_parser("diff", help="compare two bundles: accuracy, time, size, contract and inputs")
    command.add_argument("old", type=Path, metavar="OLD", help="a .tar.gz, or its unpacked folder")
    command.add_argument("new", type=Path, metavar="NEW")
    command.add_argument(
        "--fail-on",
        type=_reasons,
        action="extend",
        default=[],
        metavar=",".join(REASONS),
        help="any of these",
    )
    command.add_argument("--tolerance", type=_share, default=0.0, help="the loss that is no regression, from 0 to 1")
    command.add_argument("--db-tolerance", type=_decibels, help="the same for PSNR, in dB; default: as --tolerance")
    command.add_argument(
        "--time-tolerance",
        type=_share,
        default=0.0,
        help="the share by which an estimated time may grow and not count as slower, such as 0.05",
    )
    command.add_argument("--json", dest="as_json", action="store_true")
    command.set_defaults(run=diff)


def diff(
    old: Path,
    new: Path,
    fail_on: list[str],
    *,
    tolerance: float,
    time_tolerance: float,
    as_json: bool,
    db_tolerance: float | None = None,
) -> int:
    _, old_manifest = intact(old)
    _, new_manifest = intact(new)
    decibels = tolerance if db_tolerance is None else db_tolerance
    tolerances = Tolerances(accuracy=tolerance, decibels=decibels, time=time_tolerance)
    models = compare(old_manifest, new_manifest, tolerances)
    found = {
        "contract": [each.name for each in models if each.breaks_contract],
        "regression": [each.name for each in models if each.regresses],
        "slower": [each.name for each in models if each.is_slower],
    }
    if as_json:
        before = {"project": old_manifest.project.to_json(), "variant": old_manifest.variant}
        after = {"project": new_manifest.project.to_json(), "variant": new_manifest.variant}
        document = {"schema": SCHEMA, "old": before, "new": after, **found, "models": encoded(models)}
        print(json.dumps(document, indent=2))
    else:
        lines = [f"{_title(old_manifest)} -> {_title(new_manifest)}"]
        lines += [line for each in models for line in _lines(each)]
        print(printable("\n".join(lines)), flush=True)
    if "slower" in fail_on:
        _warn_of_missing_times(models)
    failures = [REASONS[reason].format(abbreviate(found[reason])) for reason in dict.fromkeys(fail_on) if found[reason]]
    for failure in failures:
        print(printable(f"error: {failure}."), file=sys.stderr)
    return 1 if failures else 0


def _title(manifest: Manifest) -> str:
    return f"{manifest.project.name} {manifest.project.version} {manifest.variant}"


def _warn_of_missing_times(models: list[ModelChanges]) -> None:
    in_both = [each for each in models if each.status in ("changed", "unchanged") and not each.is_pipeline]
    if untimed := [each.name for each in in_both if each.time is None or each.time.old is None]:
        warning = f"warning: the old bundle has no estimated time for {abbreviate(untimed)}, so none was compared."
        print(printable(warning), file=sys.stderr)


def _lines(model: ModelChanges) -> Iterator[str]:
    yield f"\n{model.name}: {model.status}"
    before, after = model.bytes
    if model.status == "changed" and model.accuracy and before and after:
        yield f"  accuracy  {_accuracy(model.accuracy)}"
        if model.time:
            yield f"  time      {_time(model.time)}"
        yield f"  size      {size(before)} -> {size(after)} ({after / before - 1:+.1%})"
        for change in model.contract:
            yield f"  contract  {_change(change)}"
        for change in model.inputs:
            yield f"  input     {_change(change)}"
        if not model.contract:
            yield "  contract  unchanged"
        yield f"  files     {abbreviate(model.files, 6) or 'unchanged'}"


def _change(change: Change) -> str:
    return f"{change.key}: {_value(change.old)} -> {_value(change.new)}"


def _accuracy(accuracy: Accuracy) -> str:
    def score(side: Validation) -> str:
        return "unmeasured" if side.value is None else f"{side.metric} {side.figure(side.value)} ({side.evidence})"

    text = f"{score(accuracy.old)} -> {score(accuracy.new)}"
    if accuracy.loss is None:
        text += ", which do not compare"
    else:
        basis = "" if accuracy.basis == "score" else "on other data; against the float model "
        sign = "-" if accuracy.loss > 0 else "+"
        text += f", {basis}{sign}{accuracy.new.figure(abs(accuracy.loss))}"
    if accuracy.regression:
        text += ": REGRESSION"
    return text


def _time(time: Time) -> str:
    def estimate(milliseconds: float | None, timing: Timing | None) -> str:
        if milliseconds is None:
            return "none"
        return f"{estimated_time.milliseconds(milliseconds)} ms ({estimated_time.margin(timing)})"

    text = f"estimated {estimate(time.old, time.old_timing)} -> {estimate(time.new, time.new_timing)}"
    if time.change is None:
        text += ", which do not compare"
    else:
        text += f", {time.change:+z.1%}"
        if estimated_time.basis(time.old_timing) != estimated_time.basis(time.new_timing):
            text += ", though estimated in different ways"
    if time.slower:
        text += ": SLOWER"
    return text


def _value(value: Any) -> str:
    """Writes a value that has changed, and shortens a hash or a long text."""
    if value is None:
        return "unset"
    text = value if isinstance(value, str) else json.dumps(value)
    if re.fullmatch("[0-9a-f]{64}", text):
        return text[:12]
    if len(text) > LONGEST_VALUE:
        return f"{text[: LONGEST_VALUE - 3]}..."
    return text


def _reasons(text: str) -> list[str]:
    reasons = re.findall(r"[^\s,]+", text.lower())
    for reason in reasons or [""]:
        if reason not in REASONS:
            raise argparse.ArgumentTypeError(f"{reason!r} is unknown. {suggest(reason, REASONS)}")
    return reasons


def _share(text: str) -> float:
    if re.fullmatch(NUMBER, text) and float(text) <= 1:
        return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 1, such as 0.005")


def _decibels(text: str) -> float:
    if re.fullmatch(NUMBER, text):
        return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of dB, such as 0.05")
