"""junit.xml: a test for each variant's gate, and an error for each other step that failed."""

import re
from collections.abc import Mapping
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from toolchain.release.pages.facts import Facts, has_failed

NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
FIGURES = ("accuracy", "metric", "reference", "value", "max_drop", "drop_interval", "samples", "evidence", "overruled")


def render(facts: Facts) -> str:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=facts.project["name"])
    problems, results = dict(facts.problems), {(each["model"], each["variant"]): each for each in facts.results}
    for model, variant in facts.planned:
        case = SubElement(suite, "testcase", classname=model, name=variant)
        _fill(case, results.get((model, variant)), problems.pop(facts.gates[f"{model}/{variant}"], None))
    for task, reason in problems.items():
        case = SubElement(suite, "testcase", classname="build", name=task)
        SubElement(case, "error", message=reason.partition("\n")[0]).text = reason
    counts = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    for element in (root, suite):
        element.attrib |= {name: str(len(suite.findall(path))) for name, path in counts.items()}
    indent(root)
    return NOT_XML.sub("\ufffd", f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n')


def _fill(case: Element, result: Mapping[str, Any] | None, objections: str | None) -> None:
    if result is None:
        SubElement(case, "skipped", message="not validated yet")
        return
    if has_failed(result):
        SubElement(case, "failure", message=result["reason"]).text = objections or result["reason"]
    elif result["status"] != "passed":
        SubElement(case, "skipped", message=result.get("reason", result["status"]))
    if result["value"] is not None:
        SubElement(case, "system-out").text = "\n".join(f"{key}: {result[key]}" for key in FIGURES if key in result)
    if warnings := result.get("warnings"):
        SubElement(case, "system-err").text = "\n".join(f"warning: {each}" for each in warnings)
