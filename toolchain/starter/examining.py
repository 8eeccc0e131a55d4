"""Imports a model in shapes that suit the user's samples, and finds what it can about it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from toolchain.engine.graph import Node, Result
from toolchain.errors import BuildError
from toolchain.kinds.base import Kind, installed_kinds
from toolchain.records.codec import Json
from toolchain.records.dataset import DatasetIndex
from toolchain.records.files import MODEL
from toolchain.records.source import Signature
from toolchain.sources.nodes import Source
from toolchain.sources.shapes import Shapes
from toolchain.starter.guesses import GENERIC, guess_task
from toolchain.starter.labels import LabelUse
from toolchain.starter.requests import ArrayShapes, Findings
from toolchain.starter.sizes import LINE, size_for_task, size_of_images
from toolchain.starter.steps import TrialSteps
from toolchain.starter.untried import untried_findings

Make = Callable[[Node], Result]


@dataclass(frozen=True, kw_only=True)
class Examined:
    facts: Signature
    findings: Findings
    labels: LabelUse
    takes_images: bool  # the samples are images or uint8 arrays, whose scaling models.toml must state
    arrays: ArrayShapes | None


def examine(source: Source, steps: TrialSteps, make: Make, *, task: str | None, decode: Json) -> Examined:
    samples = steps.samples()  # before a toolchain is installed for the model
    arrays = None if samples.kind == "images" else steps.array_shapes()
    imported = _imported(source, make, samples=samples, arrays=arrays, task=task)
    facts = Signature.load(imported.files)
    has_pixels = samples.kind != "arrays"

    can_run = samples.kind == "images" and facts.image and len(facts.inputs) == 1 and MODEL in imported.files
    if not can_run or (task and installed_kinds()[task].is_generic):
        findings = untried_findings(facts, task or guess_task(facts)[0], has_pixels=has_pixels)
    else:
        findings = steps.findings(imported, task, decode)
        if findings.task is None and gives_plain_values(facts):
            findings = untried_findings(facts, GENERIC, has_pixels=True)
    labels = steps.label_use(findings.task)
    return Examined(facts=facts, findings=findings, labels=labels, takes_images=has_pixels, arrays=arrays)


def _imported(
    source: Source, make: Make, *, samples: DatasetIndex, arrays: ArrayShapes | None, task: str | None
) -> Result:
    """Closes open shapes as the samples suggest. If they suggest nothing, the model's task may, once that shows."""

    def at(title: str, likely: Shapes) -> Result:
        return make(replace(source, name=f"{source.name}{title}").add_import(tentative=True, likely=likely)[1])

    def kind_of(facts: Signature) -> Kind:
        return installed_kinds()[task or guess_task(facts)[0]]

    likely = Shapes(size=size_of_images(samples), samples=arrays.shapes if arrays else {})
    if likely != Shapes():
        with suppress(BuildError):  # its layers may need another size
            imported = at(", as the samples are", likely)
            # A road or a panorama is as wide as a line of text, and a task that has a size of its own reads no lines.
            if likely.size != LINE or kind_of(Signature.load(imported.files)).open_size is None:
                return imported
    imported = at("", Shapes())
    facts = Signature.load(imported.files)
    size = size_for_task(kind_of(facts), samples)
    is_open = facts.image and facts.image.is_open and not (facts.noted.size or source.model.input.size)
    return at(", at its task's size", Shapes(size=size)) if size and is_open else imported


def gives_plain_values(model: Signature) -> bool:
    """Tells whether every output is a list of numbers, of use as it is. Tables and maps need decoding."""
    return all(sum(side != 1 for side in shape) <= 1 for shape in model.final_shapes.values())
