"""junit.xml: a test for each variant's gate, and an error for each other step that failed."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from toolchain.records.report import VariantResult
from toolchain.release.pages.facts import Facts

NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
FIGURES = (
    "accuracy",
    "metric",
    "unit",
    "reference",
    "value",
    "max_drop",
    "drop_interval",
    "samples",
    "evidence",
    "overruled",
)


def render(facts: Facts) -> str:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=facts.project.name)
    problems = dict(facts.problems)
    results = {(each.model, each.variant): each for each in facts.results}
    for model, variant in facts.planned:
        case = SubElement(suite, "testcase", classname=model, name=variant)
        gate = facts.gates[f"{model}/{variant}"]
        _fill(case, results.get((model, variant)), failures=problems.pop(gate, None))
    for task, reason in problems.items():
        case = SubElement(suite, "testcase", classname="build", name=task)
        SubElement(case, "error", message=reason.partition("\n")[0]).text = reason
    counts = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    for element in (root, suite):
        element.attrib |= {name: str(len(suite.findall(path))) for name, path in counts.items()}
    indent(root)
    return NOT_XML.sub("\ufffd", f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n')


def _fill(case: Element, result: VariantResult | None, failures: str | None) -> None:
    if result is None:
        SubElement(case, "skipped", message="not validated yet")
        return
    if result.has_failed:
        SubElement(case, "failure", message=result.reason or "").text = failures or result.reason
    elif result.status != "passed":
        SubElement(case, "skipped", message=result.reason or result.status)
    if result.value is not None:
        figures = result.to_json()
        SubElement(case, "system-out").text = "\n".join(f"{key}: {figures[key]}" for key in FIGURES if key in figures)
    if warnings := result.warnings:
        SubElement(case, "system-err").text = "\n".join(f"warning: {each}" for each in warnings)
