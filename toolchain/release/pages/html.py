"""report.html: one file, with no script and nothing to fetch."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from toolchain.bench.charts import charts
from toolchain.engine.files import read_json, under
from toolchain.release import wording
from toolchain.release.pages import axes
from toolchain.release.pages.facts import Facts, has_failed
from toolchain.version import VERSION


def render(facts: Facts) -> str:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "figure": lambda value: f"{value:.3f}".replace("-0.000", "0.000").replace("-", "\N{MINUS SIGN}"),
        "percent": lambda share: f"{share:.1%}".replace(".0%", "%"),
        "size": wording.size,
        "estimates": wording.estimates,
        "source": wording.source_of,
    }
    templates.globals |= {"axes": axes, "EVIDENCE": wording.EVIDENCE, "VERSION": VERSION}
    variants = list(dict.fromkeys(variant for _, variant in facts.planned))
    models, bundles = _models(facts), facts.released()
    speeds = charts(facts.history) if facts.history else []
    page = templates.get_template("report.html")
    return page.render(facts=facts, variants=variants, models=models, bundles=bundles, charts=speeds)


def _models(facts: Facts) -> list[dict[str, Any]]:
    results = {(each["model"], each["variant"]): each for each in facts.results}
    cells: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for model, variant in facts.planned:
        where, result = f"{model}/{variant}", results.get((model, variant))
        cells[model][variant] = result and result | {
            "size": facts.size_of(result),
            "made_from": facts.made_from.get(where),
            "digests": {name: path.name for name, path in under(facts.compiled.get(where, {}), "dist/").items()},
        }
    models = []
    for name, by_variant in cells.items():
        known = [each for each in by_variant.values() if each]
        models.append(
            {
                "name": name,
                "cells": by_variant,
                "results": known,
                "detailed": name in facts.origins or any("precision" in each for each in known),
                "failed": [each["variant"] for each in known if has_failed(each)],
                "recoveries": _recoveries(known),
                "origin": read_json(facts.origins[name]) if name in facts.origins else None,
                "explanation": read_json(facts.explanations[name]) if name in facts.explanations else None,
            }
        )
    return models


def _recoveries(results: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each once, with the variants that share it."""
    accounts = {str(each["recovery"]): each["recovery"] for each in results if each.get("recovery")}
    return [
        account | {"variants": [each["variant"] for each in results if each.get("recovery") == account]}
        for account in accounts.values()
    ]
