"""Finds what it can about a model: what feeds each input, its task, and how its outputs are read."""

from dataclasses import dataclass, replace

from toolchain.kinds.base import installed_kinds
from toolchain.records.codec import Json
from toolchain.records.dataset import ARRAY_KINDS, DatasetIndex
from toolchain.records.files import MODEL
from toolchain.records.source import Signature, SourceInput
from toolchain.records.tokens import role_of
from toolchain.sources.nodes import Source
from toolchain.starter.feeds import (
    Feed,
    Line,
    Roles,
    as_taken_by,
    column_remark,
    constant_feeds,
    roles_of,
    state_feeds,
    with_states,
)
from toolchain.starter.guesses import GENERIC, guess_task, guess_task_beyond_one_image
from toolchain.starter.importing import FirstLook, Make, first_look
from toolchain.starter.labels import LabelUse
from toolchain.starter.requests import GUESS, ArrayShapes, Findings
from toolchain.starter.sound_feeds import setting_feed, sound_feed
from toolchain.starter.steps import TrialSteps
from toolchain.starter.untried import untried_findings


@dataclass(frozen=True, kw_only=True)
class Examined:
    """All that the samples show of a model."""

    facts: Signature
    findings: Findings
    labels: LabelUse
    takes_images: bool  # the samples are single images or uint8 arrays, whose scaling [models.X.input] must state
    arrays: ArrayShapes | None  # where the samples are arrays
    feeds: dict[str, Feed]  # by input
    roles: Roles

    @property
    def unfed(self) -> list[SourceInput]:
        """The inputs for which the samples have nothing, and no table says what they take."""
        return [each for each in self.roles.unfed if each.name not in self.feeds]

    @property
    def has_clips(self) -> bool:
        """Whether the samples are frames, which a model with state is fed in order."""
        has_images = any(each.kind == "images" for each in self.roles.files.values())
        return has_images and any(each.state for each in self.facts.inputs)


def examine(
    source: Source, steps: TrialSteps, make: Make, *, task: str | None, decode: Json, tokenizer: str | None
) -> Examined:
    """Examines a model. `task`, `decode` and `tokenizer` are what the user has given."""
    samples = steps.samples()  # before a toolchain is installed for the model
    arrays = steps.array_shapes() if samples.kind in ARRAY_KINDS else None
    look = first_look(source, steps, make, samples=samples, arrays=arrays, task=task, tokenizer=tokenizer)
    facts = Signature.load(look.imported.files)
    samples = as_taken_by(facts, samples)
    roles = roles_of(facts, samples, arrays)
    facts = with_states(facts, roles)
    has_pixels = samples.kind in ("images", "pixel arrays")

    can_run = samples.kind == "images" and facts.image and len(facts.inputs) == 1 and MODEL in look.imported.files
    if samples.kind in ("sounds", "texts", "rows"):
        is_given_images = any(each.kind == "images" for each in roles.files.values())
        likeliest = task or guess_task_beyond_one_image(facts, is_given_images=is_given_images)
        findings = untried_findings(facts, likeliest, has_pixels=False)
    elif not can_run or (task and installed_kinds()[task].is_generic):
        findings = untried_findings(facts, task or guess_task(facts)[0], has_pixels=has_pixels)
    else:
        findings = steps.findings(look.imported, task, decode)
        if findings.task is None and gives_plain_values(facts):
            findings = untried_findings(facts, GENERIC, has_pixels=True)

    feeds = _feeds_of_files(facts, roles, look=look, samples=samples, task=findings.task, tokenizer=tokenizer)
    return Examined(
        facts=facts,
        findings=findings,
        labels=steps.label_use(findings.task),
        takes_images=has_pixels,
        arrays=arrays,
        feeds=feeds | constant_feeds(facts) | state_feeds(facts, roles.states),
        roles=roles,
    )


def gives_plain_values(model: Signature) -> bool:
    """Tells whether every output is a list of numbers, of use as it is. Tables and maps need decoding."""
    return all(sum(side != 1 for side in shape) <= 1 for shape in model.final_shapes.values())


def _feeds_of_files(
    model: Signature, roles: Roles, *, look: FirstLook, samples: DatasetIndex, task: str | None, tokenizer: str | None
) -> dict[str, Feed]:
    """Returns the tables of the inputs that the samples' files feed. A lone image or array needs none."""
    feeds = {}
    for each in model.inputs:
        if each.name not in roles.files:
            continue
        kind = roles.files[each.name].kind
        remark = column_remark(each.name, roles)
        if kind == "sounds":
            feeds[each.name] = replace(sound_feed(each, model, fit=look.window, samples=samples), remark=remark)
            settings = {other.name: setting_feed(other, each, feeds[each.name]) for other in roles.unfed}
            feeds |= {name: feed for name, feed in settings.items() if feed}
        elif kind == "texts":
            feeds[each.name] = _text_feed(each, tokenizer)
        elif samples.kind == "rows" and kind != "arrays" and each.is_image:
            picture = untried_findings(replace(model, inputs=[each]), task or GENERIC, has_pixels=True)
            feeds[each.name] = Feed(remark=remark, picture=picture, closes_shape=True)
        elif samples.kind == "rows":
            feeds[each.name] = Feed(remark=remark)
    return feeds


def _text_feed(spec: SourceInput, tokenizer: str | None) -> Feed:
    """Returns the table of an input that takes tokens. Only that of the ids has lines."""
    lines = []
    if role_of(spec.name) in ("ids", None):
        if tokenizer:
            lines.append(Line("tokenizer", tokenizer))
        if spec.is_open:
            remark = f"{GUESS}: the model leaves it open, and so many tokens suit your texts. A longer one is cut"
            lines.append(Line(key="length", value=spec.shape[-1], remark=remark))
    return Feed(lines=lines, closes_shape=True)
