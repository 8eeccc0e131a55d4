"""Writes the reports. The pages are rendered only when they would differ, since that takes a while."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from toolchain.addresses import without_secrets_in
from toolchain.engine.files import files_in, read_note, write_json
from toolchain.engine.graph import Node, lineage
from toolchain.engine.scheduling.build import Build
from toolchain.engine.store.reports import ReportFile, ReportFiles
from toolchain.records.artifact import Artifact
from toolchain.records.codec import encoded
from toolchain.records.explanation import Explanation, Galleries
from toolchain.records.files import ModelFiles
from toolchain.records.manifest import Origin, ProjectName
from toolchain.records.report import VariantResult
from toolchain.release import report
from toolchain.release.marks import mark_failed
from toolchain.release.nodes import ReleaseNodes
from toolchain.release.pages.facts import Facts
from toolchain.release.pages.public import for_strangers
from toolchain.release.private_names import private_names

JSON = ReportFile("report.json", r'\{\n  "schema": \d+,\n  "results"')
HTML_START = r'(?s)\s*<!doctype html>.*<link rel="icon" href="data:,">'
PRIVATE_HTML = ReportFile("report-private.html", HTML_START)
# These three are for publishing.
HTML = ReportFile("report.html", HTML_START)
MARKDOWN = ReportFile("report.md", r"## .*: (passed|failed|incomplete)\n\nVariants: ")
JUNIT = ReportFile("junit.xml", r'<\?xml version="1.0" encoding="utf-8"\?>\n<testsuites tests=')
PAGES = (PRIVATE_HTML, HTML, MARKDOWN, JUNIT)
REPORTS = (JSON, *PAGES)
HERE = Path(__file__).parent


def publish(build: Build, plan: ReleaseNodes) -> list[VariantResult]:
    """Writes all the reports, and returns the results that they give."""
    facts = _gather(build, plan, report.results_of(build, plan))
    mark_failed(build.reports, facts.results)
    build.reports.write(JSON, report.render(facts))
    _refresh_pages(build, plan, facts)
    return facts.results


def write_refusal(reports: ReportFiles, reason: str) -> None:
    """Writes reports that say why models.toml was refused, so that no earlier success is left standing."""
    facts = Facts(project=ProjectName(name="models.toml", version=""), problems={"models.toml": reason})
    reports.write(JSON, report.render(facts))
    _render(reports, facts, for_strangers(facts, names=set(), verdicts=set()))


def _public_facts(build: Build, plan: ReleaseNodes, facts: Facts) -> Facts:
    results = {node: build.staleness.forecast(node).result for node in lineage(plan.goals)}
    return for_strangers(
        facts,
        names=private_names(plan.project, results.items()),
        verdicts={node.name for node, result in results.items() if result and node.verdict},
    )


def _refresh_pages(build: Build, plan: ReleaseNodes, facts: Facts) -> None:
    """Renders the pages, unless they are as they were written from the same facts by the same code."""
    artifacts = build.artifacts
    read = [path for path in files_in(HERE).values() if path.suffix != ".pyc"]
    read += [HERE.parent / name for name in ("estimated_time.py", "private_names.py", "redaction.py", "wording.py")]
    if facts.history:
        read.append(facts.history)
    given = [encoded(vars(facts)), [artifacts.hashes.of(path) for path in read]]
    content = json.dumps(given, default=lambda path: path.name)  # a stored file's name is its hash
    key = hashlib.sha256(content.encode()).hexdigest()
    receipt = artifacts.state / "pages.json"

    def state() -> dict[str, str]:
        ours = filter(build.reports.is_ours, PAGES)
        return {"key": key, **{page.name: artifacts.hashes.of(artifacts.folder / page.name) for page in ours}}

    found = state()
    if found != read_note(receipt) or any(page.name not in found for page in PAGES):
        _render(build.reports, facts, _public_facts(build, plan, facts))
        write_json(receipt, state())


def _render(reports: ReportFiles, facts: Facts, public: Facts) -> None:
    from toolchain.release.pages import html, junit, markdown

    reports.write(PRIVATE_HTML, html.render(facts))
    reports.write(HTML, html.render(public))
    reports.write(MARKDOWN, markdown.render(public))
    reports.write(JUNIT, junit.render(public))


def _gather(build: Build, plan: ReleaseNodes, results: list[VariantResult]) -> Facts:
    def stored(node: Node) -> Mapping[str, Path]:
        result = build.staleness.forecast(node).result
        return result.files if result else {}

    def each_having(file: str, nodes: Mapping[str, Node]) -> dict[str, Path]:
        results = {name: stored(node) for name, node in nodes.items()}
        return {name: files[file] for name, files in results.items() if file in files}

    # All that a release needs counts, whichever tasks this run was narrowed to.
    steps = sorted({*lineage(plan.goals), *build.records}, key=lambda node: node.name)
    planned = [(each.model, each.variant.name) for each in plan.candidates]
    planned += [(each.name, each.variant) for each in plan.pipelines]
    facts = Facts(
        project=ProjectName(name=plan.project.info.name, version=plan.project.info.version),
        planned=planned,
        results=results,
        problems={node.name: reason for node in steps if (reason := build.failure_of(node))},
        warnings=build.staleness.warnings_of(steps),
        origins=each_having(Origin.FILE, plan.origins),
        explanations=each_having(Explanation.FILE, plan.explanations),
        galleries={
            name: path for name, path in each_having(Galleries.FILE, plan.explanations).items() if path.exists()
        },
        sources={name: without_secrets_in(model.source) for name, model in plan.project.models.items()},
        pictured=[name for name, release in plan.project.release.items() if release.report_images],
        history=plan.project.history if plan.project.history.is_file() else None,
    )
    for each in plan.candidates:
        where = f"{each.model}/{each.variant.name}"
        facts.gates[where] = each.gate.name
        files = stored(each.variant.compiled)
        if Artifact.FILE in files:
            facts.compiled[where] = {name: path for name, path in files.items() if name.startswith("dist/")}
            model = ModelFiles(stored(each.variant.model))
            if not model.is_tflite_only:
                model = ModelFiles(stored(each.made_from))
            facts.made_from[where] = model.graph.name
    for pipeline in plan.pipelines:
        facts.gates[f"{pipeline.name}/{pipeline.variant}"] = pipeline.gate.name
    for node, shipment in plan.bundles.items():
        result = build.staleness.forecast(node).result
        if result and not build.artifacts.damaged(node, result):
            facts.bundles[shipment.variant] = result.files
    return facts
