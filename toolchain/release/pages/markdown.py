"""report.md, short enough for a CI job's summary or a comment on a pull request."""

from collections.abc import Mapping
from typing import Any

from toolchain.release.pages.facts import Facts, has_failed
from toolchain.release.wording import escaped, size, table

HEADINGS = ("Model", "Variant", "Gate", "Metric", "Float", "Built", "Drop (95%)", "Max", "Samples", "Evidence", "Size")
MARKS = {"passed": "✅", "failed": "❌"}


def render(facts: Facts) -> str:
    title = escaped(f"{facts.project['name']} {facts.project['version']}")
    parts = [f"## {title}: {facts.verdict.lower()}", f"Variants: {facts.tally}."]
    if facts.results:
        parts.append(table(HEADINGS, (_row(facts, each) for each in facts.results)))
    if not all(each.get("decisive", True) for each in facts.results):
        parts.append("\\* Too few samples to decide this gate, of about as many as would.")
    reasons = {
        f"{each['model']} {each['variant']}": each["reason"]
        for each in facts.results
        if "reason" in each and not (has_failed(each) and facts.problems)
    }
    if notes := facts.problems | reasons:
        parts += ["### Problems", "\n".join(f"- **{escaped(name)}**: {escaped(text)}" for name, text in notes.items())]
    if facts.warnings:
        parts += ["### Warnings", "\n".join(f"- {escaped(each)}" for each in facts.warnings)]
    if bundles := facts.released():
        rows = ((each.name, ", ".join(each.models), size(each.size), each.sha256) for each in bundles)
        parts += ["### Bundles", table(("File", "Models", "Size", "SHA-256"), rows)]
    return "\n\n".join(parts) + "\n"


def _row(facts: Facts, result: Mapping[str, Any]) -> list[str]:
    gate, count = f"{MARKS.get(result['status'], '⚠️')} {result['status']}", facts.size_of(result)
    figures = ["", "", "", "", "", "", ""]
    if result["value"] is not None:
        least, most = result["drop_interval"]
        gate += ", overruled" if "overruled" in result else ""
        figures = [
            result["metric"],
            f"{result['reference']:.3f}",
            f"{result['value']:.3f}",
            f"{result['reference'] - result['value']:.3f} ({least:.3f} to {most:.3f})",
            f"{result['max_drop']:.3f}",
            f"{result['samples']:,}{'' if result['decisive'] else '*'}"
            + (f" of {result['samples_to_decide']:,}" if "samples_to_decide" in result else ""),
            result["evidence"] + (", uncompiled" if result.get("uncompiled") else ""),
        ]
    return [result["model"], result["variant"], gate, *figures, size(count) if count else ""]
