"""Writes the reports. The pages are rendered only when they would differ, since that takes a while."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from toolchain.engine.accounts import Account, Accounts
from toolchain.engine.build import Build
from toolchain.engine.files import files_in, read_note, write_json
from toolchain.engine.graph import Node, lineage
from toolchain.release import report
from toolchain.release.marks import mark_failed
from toolchain.release.nodes import ReleaseNodes
from toolchain.release.pages.facts import Facts
from toolchain.sources.kept import graph_file, is_kept

JSON = Account("report.json", r'\{\n  "schema": \d+,\n  "results"')
PAGES = (
    Account("report.html", r'(?s)\s*<!doctype html>.*<link rel="icon" href="data:,">'),
    Account("report.md", r"## .*: (passed|failed|incomplete)\n\nVariants: "),
    Account("junit.xml", r'<\?xml version="1.0" encoding="utf-8"\?>\n<testsuites tests='),
)
REPORTS = (JSON, *PAGES)
HERE = Path(__file__).parent


def publish(build: Build, plan: ReleaseNodes) -> list[dict[str, Any]]:
    """Gives the results."""
    facts = _gather(build, plan, report.results_of(build, plan))
    mark_failed(build.accounts, facts.results)
    build.accounts.write(JSON, report.render(facts))
    _refresh_pages(build, facts)
    return facts.results


def write_refusal(accounts: Accounts, reason: str) -> None:
    facts = Facts({"name": "models.toml", "version": ""}, problems={"models.toml": reason})
    accounts.write(JSON, report.render(facts))
    _render(accounts, facts)


def _refresh_pages(build: Build, facts: Facts) -> None:
    view = build.view
    code = [path for path in files_in(HERE).values() if path.suffix != ".pyc"]
    read = [*code, HERE.parent / "wording.py", *([facts.history] if facts.history else [])]
    # A stored file's name is its digest.
    content = json.dumps([vars(facts), list(map(view.digests.of, read))], default=lambda path: path.name)
    key, receipt = hashlib.sha256(content.encode()).hexdigest(), view.state / "pages.json"

    def state() -> dict[str, str]:
        ours = filter(build.accounts.is_ours, PAGES)
        return {"key": key, **{page.name: view.digests.of(view.folder / page.name) for page in ours}}

    if (found := state()) != read_note(receipt) or len(found) <= len(PAGES):
        _render(build.accounts, facts)
        write_json(receipt, state())


def _render(accounts: Accounts, facts: Facts) -> None:
    from toolchain.release.pages import html, junit, markdown

    for page, render in zip(PAGES, (html.render, markdown.render, junit.render), strict=True):
        accounts.write(page, render(facts))


def _gather(build: Build, plan: ReleaseNodes, results: list[dict[str, Any]]) -> Facts:
    def stored(node: Node) -> Mapping[str, Path]:
        result = build.survey.forecast(node).result
        return result.files if result else {}

    def each_having(file: str, nodes: Mapping[str, Node]) -> dict[str, Path]:
        return {name: files[file] for name, node in nodes.items() if file in (files := stored(node))}

    # All that a release needs counts, whichever tasks this run was narrowed to.
    steps = sorted({*lineage(plan.goals), *build.records}, key=lambda node: node.name)
    facts = Facts(
        plan.project.info.model_dump(include={"name", "version"}),
        planned=[(each.model, each.variant.name) for each in plan.candidates],
        results=results,
        problems={node.name: reason for node in steps if (reason := build.failure_of(node))},
        warnings=build.survey.warnings_of(steps),
        origins=each_having("origin.json", plan.origins),
        explanations=each_having("explanation.json", plan.explanations),
        history=plan.project.history if plan.project.history.is_file() else None,
    )
    for each in plan.candidates:
        where = f"{each.model}/{each.variant.name}"
        facts.gates[where] = each.gate.name
        if "artifact.json" in (files := stored(each.variant.compiled)):
            facts.compiled[where] = {name: path for name, path in files.items() if name.startswith("dist/")}
            model = stored(each.variant.model)
            facts.made_from[where] = graph_file(model if is_kept(model) else stored(each.made_from)).name
    for node, candidates in plan.bundles.items():
        if (result := build.survey.forecast(node).result) and not build.view.damaged(node, result):
            facts.bundles[candidates[0].variant.name] = result.files
    return facts
