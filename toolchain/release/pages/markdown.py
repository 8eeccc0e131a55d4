"""report.md, short enough for a CI job's summary or a comment on a pull request."""

from collections.abc import Mapping, Sequence

from toolchain.records.report import VariantResult
from toolchain.release import estimated_time
from toolchain.release.pages.facts import Facts
from toolchain.release.wording import escaped, size, table

HEADINGS = ("Model", "Variant", "Gate", "Metric", "Float", "Built", "Drop (95%)", "Max", "Samples", "Evidence", "Size")
COSTLIEST = 3  # layers that are named for each variant
MARKS = {"passed": "✅", "failed": "❌"}


def render(facts: Facts) -> str:
    title = escaped(f"{facts.project.name} {facts.project.version}")
    parts = [f"## {title}: {facts.status}", f"Variants: {facts.tally}."]
    if facts.results:
        parts.append(table(HEADINGS, (_row(facts, each) for each in facts.results)))
    if any(each.decisive is False for each in facts.results):
        parts.append("\\* Too few samples to decide this gate, of about as many as would.")
    parts += _times(facts.results)
    reasons = {
        f"{each.model} {each.variant}": each.reason
        for each in facts.results
        if each.reason and not (each.has_failed and facts.problems)
    }
    if notes := facts.problems | reasons:
        parts += ["### Problems", _listed(notes)]
    if fallen := {f"{each.model} {each.variant}": each.fallback for each in facts.results if each.fallback}:
        parts += ["### Fallbacks", _listed(fallen)]
    if facts.warnings:
        parts += ["### Warnings", "\n".join(f"- {escaped(each)}" for each in facts.warnings)]
    if bundles := facts.released():
        rows = ((each.name, ", ".join(each.models), size(each.size), each.sha256) for each in bundles)
        parts += ["### Bundles", table(("File", "Models", "Size", "SHA-256"), rows)]
    return "\n\n".join(parts) + "\n"


def _times(results: Sequence[VariantResult]) -> list[str]:
    rows = [
        (each.model, each.variant, each.precision or "", *estimated_time.cells(each), _costliest(each))
        for each in results
        if each.estimated_ms is not None
    ]
    if not rows:
        return []
    headings = ("Model", "Variant", "Precision", *estimated_time.HEADINGS, "The layers that cost most")
    return ["### Estimated time", table(headings, rows), *map(escaped, estimated_time.notes(results))]


def _costliest(result: VariantResult) -> str:
    layers = result.timing.costliest[:COSTLIEST] if result.timing else []
    return "; ".join(f"{each.name}: {estimated_time.milliseconds(each.cost)} ms ({each.reason})" for each in layers)


def _listed(notes: Mapping[str, object]) -> str:
    return "\n".join(f"- **{escaped(name)}**: {escaped(text)}" for name, text in notes.items())


def _samples(result: VariantResult) -> str:
    if result.pictures in (None, result.samples):
        return f"{result.samples:,}"
    return f"{result.samples:,}, different: {result.pictures:,}"


def _row(facts: Facts, result: VariantResult) -> list[str]:
    name = result.model
    if result.stages:
        name += f": {' then '.join(result.stages)}"
    count = facts.size_of(result)
    return [name, result.variant, _verdict(result), *_figures(result), size(count) if count else ""]


def _verdict(result: VariantResult) -> str:
    parts = [f"{MARKS.get(result.status, '⚠️')} {result.status}"]
    if result.value is not None and result.overruled:
        parts.append("overruled")
    if result.value is not None and result.fallback:
        parts.append(result.fallback.choice)
    if result.held_back_by:
        parts.append(f"held back by {' and '.join(result.held_back_by)}")
    return ", ".join(parts)


def _figures(result: VariantResult) -> list[str]:
    """Returns the cells from the metric to the evidence."""
    if result.value is None:
        return [""] * 7
    samples = _samples(result)
    if not result.decisive:
        samples += "*"
    if result.samples_to_decide:
        samples += f" of {result.samples_to_decide:,}"
    evidence = str(result.evidence)
    if result.uncompiled:
        evidence += ", uncompiled"
    return [
        str(result.metric),
        result.figure(result.reference),
        result.figure(result.value),
        f"{result.figure(result.drop)} ({result.interval})",
        result.figure(result.max_drop),
        samples,
        evidence,
    ]
