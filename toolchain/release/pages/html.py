"""report.html: one file, with no script and nothing to fetch."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from toolchain.bench.charts import charts
from toolchain.engine.files import read_json, under
from toolchain.engine.graph import DIST
from toolchain.records.artifact import Estimates, is_quantized
from toolchain.records.codec import Json
from toolchain.records.explanation import Galleries
from toolchain.records.manifest import SourceLineage
from toolchain.records.report import VariantResult
from toolchain.records.score import figure
from toolchain.release import estimated_time, wording
from toolchain.release.pages import axes
from toolchain.release.pages.facts import Facts
from toolchain.release.pages.tradeoff import tradeoff_of
from toolchain.version import VERSION


def render(facts: Facts) -> str:
    page = _templates().get_template("report.html")
    return page.render(
        facts=facts,
        variants=list(dict.fromkeys(variant for _, variant in facts.planned)),
        models=[_model(facts, name) for name in dict(facts.planned)],
        bundles=facts.released(),
        charts=charts(facts.history) if facts.history else [],
    )


@cache
def _templates() -> Environment:
    """Returns the templates. The private and the public page share them, since compiling takes most of the time."""
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "figure": _figure,
        "percent": lambda share: f"{share:.1%}".replace(".0%", "%"),
        "size": wording.size,
        "ms": estimated_time.milliseconds,
        "estimates": lambda figures: wording.estimates(Estimates.from_json(figures)),
        "source": lambda lineage: wording.source_of(SourceLineage.from_json(lineage["source"])),
    }
    templates.globals |= {
        "axes": axes,
        "estimated_time": estimated_time,
        "is_quantized": is_quantized,
        "EVIDENCE": wording.EVIDENCE,
        "VERSION": VERSION,
    }
    return templates


def _figure(value: float, unit: str | None = None) -> str:
    return figure(value, unit).replace("-", "\N{MINUS SIGN}")


def _model(facts: Facts, name: str) -> Json:
    """Returns all that the page says of one model. The templates read records as their JSON."""

    def cell(result: VariantResult) -> Json:
        where = f"{name}/{result.variant}"
        hashes = {file: path.name for file, path in under(facts.compiled.get(where, {}), DIST).items()}
        return result.to_json() | {
            "size": facts.size_of(result),
            "made_from": facts.made_from.get(where),
            "hashes": hashes,
            "margin": estimated_time.margin(result.timing),
            "choice": result.fallback and result.fallback.choice,
            "fallback_note": result.fallback and str(result.fallback),
        }

    results = [each for each in facts.results if each.model == name]
    cells = {each.variant: cell(each) for each in results}
    return {
        "name": name,
        "stages": next((each.stages for each in results), None),
        "cells": {variant: cells.get(variant) for model, variant in facts.planned if model == name},
        "results": list(cells.values()),
        "detailed": name in facts.origins or any(each.precision for each in results),
        "failed": [each.variant for each in results if each.has_failed],
        "times": _times(results),
        "recoveries": _recoveries(results),
        "origin": read_json(facts.origins[name]) if name in facts.origins else None,
        "explanation": read_json(facts.explanations[name]) if name in facts.explanations else None,
        "galleries": _galleries(facts, name),
        "source": facts.sources.get(name),
    }


def _times(results: list[VariantResult]) -> list[Json]:
    """Lists each variant that has an estimate or had builds to choose among, with those builds."""
    return [
        {"result": result, "tradeoff": tradeoff}
        for result in results
        if (tradeoff := tradeoff_of(result)) or result.estimated_ms is not None
    ]


def _galleries(facts: Facts, model: str) -> Json | None:
    """Returns a model's galleries. Where the user has asked to publish them, they go without their files' names."""
    if model not in facts.galleries:
        return None
    galleries = Galleries.read(facts.galleries[model])
    if not facts.is_private:
        for cases in galleries.cases.values():
            cases[:] = [replace(case, name=f"sample {rank}") for rank, case in enumerate(cases, start=1)]
    return galleries.to_json()


def _recoveries(results: list[VariantResult]) -> list[Json]:
    """Lists each recovery once, with the variants that share it."""
    distinct = {repr(each.recovery): each.recovery for each in results if each.recovery}
    return [
        recovery.to_json()
        | {"is_good": recovery.is_good, "variants": [each.variant for each in results if each.recovery == recovery]}
        for recovery in distinct.values()
    ]
