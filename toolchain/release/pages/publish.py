"""Decides whether the pages are out of date. A build with nothing to do gets no further than this module."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from toolchain.engine.build import Build
from toolchain.engine.files import files_in, read_note, replacing, write_json
from toolchain.engine.graph import Node
from toolchain.release.nodes import ReleaseNodes
from toolchain.release.pages.facts import Facts
from toolchain.sources.kept import graph_file, is_kept

PAGES = ("report.html", "report.md", "junit.xml")
HERE = Path(__file__).parent


def write_pages(build: Build, plan: ReleaseNodes, results: list[dict[str, Any]]) -> None:
    facts, view = _gather(build, plan, results), build.view
    code = [path for path in files_in(HERE).values() if path.suffix != ".pyc"]
    read = [*code, HERE.parent / "wording.py", *([facts.history] if facts.history else [])]
    # A stored file's name is its digest.
    content = json.dumps([vars(facts), list(map(view.digests.of, read))], default=lambda path: path.name)
    key, receipt = hashlib.sha256(content.encode()).hexdigest(), view.state / "pages.json"

    def state() -> dict[str, str]:
        pages = {name: view.digests.of(view.folder / name) for name in PAGES if (view.folder / name).is_file()}
        return {"key": key, **pages}

    if state() != read_note(receipt):
        _render(view.folder, facts)
        write_json(receipt, state())


def write_refusal(artifacts: Path, reason: str) -> None:
    """For a models.toml that cannot be read, so that CI never shows the pages of an earlier run."""
    _render(artifacts, Facts({"name": "models.toml", "version": ""}, problems={"models.toml": reason}))


def _render(artifacts: Path, facts: Facts) -> None:
    from toolchain.release.pages import html, junit, markdown

    for name, render in zip(PAGES, (html.render, markdown.render, junit.render), strict=True):
        with replacing(artifacts / name) as temporary:
            temporary.write_text(render(facts), encoding="utf-8", errors="replace")


def _gather(build: Build, plan: ReleaseNodes, results: list[dict[str, Any]]) -> Facts:
    def stored(node: Node) -> Mapping[str, Path]:
        result = build.survey.forecast(node).result
        return result.files if result else {}

    def each_having(file: str, nodes: Mapping[str, Node]) -> dict[str, Path]:
        return {name: files[file] for name, node in nodes.items() if file in (files := stored(node))}

    records = sorted(build.records.values(), key=lambda record: record.task)
    facts = Facts(
        plan.project.info.model_dump(include={"name", "version"}),
        planned=[(each.model, each.variant.name) for each in plan.candidates],
        results=results,
        problems={each.task: each.reason for each in records if each.status == "failed"},
        warnings=list(dict.fromkeys(warning for each in records for warning in each.warnings)),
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
