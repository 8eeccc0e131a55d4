"""The tables that `init` writes, with a comment on each line that says how it is known."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from toolchain.config.presets import PRESETS
from toolchain.config.schema import Dataset, Size
from toolchain.config.toml_text import toml_key, toml_value
from toolchain.records.source import Signature
from toolchain.starter.requests import Findings
from toolchain.targets.base import installed_targets

GUESS = "GUESS"
BASES = {
    "model": "the model says so",
    "evidence": "it did best on your images",
    "makers": "as is usual for such models",
    "guess": f"{GUESS}: your images do not decide it",
}


@dataclass(frozen=True)
class Draft:
    """A model that is to join a project."""

    name: str
    source: str
    form: str
    trust: bool
    size: Size | None
    targets: list[str]
    facts: Signature
    findings: Findings
    task_basis: str
    datasets: Mapping[str, Dataset]  # by name: the one that calibrates, and any that validates
    takes_images: bool


def heading(name: str) -> Iterator[str]:
    yield f"# Started by `edgekiln init`. Check each line marked {GUESS}. `edgekiln schema --markdown` lists every key."
    yield from ("", "[project]", _line("name", name), _line("version", "0.1.0"))


def dataset_table(name: str, dataset: Dataset) -> Iterator[str]:
    yield from ("", f"[datasets.{toml_key(name)}]")
    remarks = {"limit": "a seeded subset", "label_offset": BASES["evidence"]}
    for key, value in dataset.model_dump(exclude_defaults=True).items():
        yield _line(key, value, remarks.get(key, ""))
    if not dataset.labelled and dataset.use_labels:
        yield "# " + _line("labels", "labels.csv", "without labels, the metric is agreement with the float model")


def model_tables(draft: Draft) -> Iterator[str]:
    table = f"models.{toml_key(draft.name)}"
    facts = draft.facts
    found = draft.findings
    about = draft.form + ", already quantized" * facts.quantized
    yield from ("", f"[{table}]", _line("source", draft.source, about))
    if draft.trust:
        yield _line("trust", True)
    yield _line("task", found.task, draft.task_basis)
    if decoder := found.settled.get("decoder"):
        yield _line("decoder", decoder.chosen, BASES[decoder.basis])
    calibration, *validation = draft.datasets
    yield _line(
        "calibration", calibration, "" if validation else "a third is held apart, until you name a `validation`"
    )
    yield from (_line("validation", name) for name in validation)
    yield _line("targets", draft.targets, f"any of: {', '.join(installed_targets())}")
    yield _line("fallback", True, "after a failed gate, more accurate builds are tried")
    open_inputs = [each for each in facts.inputs if each.declared is None or None in each.declared[1:]]
    if shapes := [f"{toml_value(each.name)} = {each.source_shape}" for each in open_inputs if not each.is_image]:
        yield f"shapes = {{ {', '.join(shapes)} }}  # {GUESS}: the model leaves these open"

    if facts.image and draft.takes_images:
        yield from ("", f"[{table}.input]")
        if draft.size or (facts.image in open_inputs and not facts.noted.size):
            remark = "" if draft.size else f"  # {GUESS}: the model leaves it open, and --size sets it"
            yield "size = {{ width = {3}, height = {2} }}".format(*facts.image.shape) + remark
        yield from _preprocessing(facts, found)
    yield from ("", f"[{table}.gate]", "# max_drop = 0.02  # against the float model: 0.02 with labels, 0.1 without")
    for name in draft.targets:
        if obstacle := (target := installed_targets()[name]).why_unavailable(target.options()):
            yield from ("", f"[{table}.{toml_key(name)}]", _line("optional", True, obstacle.partition("\n")[0]))


def _preprocessing(facts: Signature, found: Findings) -> Iterator[str]:
    known = (facts.noted.preprocessing or facts.preprocessing) | facts.preprocessing
    if found.preset is None:
        yield "# The model brings these. Set a key only to overrule it."
        yield from (f"# {_line(key, value)}" for key, value in known.to_json().items())
        return
    chosen = PRESETS[found.preset] | known | found.preprocessing
    bases = {key: BASES[each.basis] for key, each in found.settled.items()}
    untried = BASES["model"] if known.resize else f"{GUESS}: it could not be tried"
    if facts.image and facts.image.shape[1] == 3:
        yield _line("color", chosen.color or "rgb", bases.get("color", untried))
    yield _line("resize", chosen.resize or "stretch", bases.get("resize", untried))
    yield from (_line(key, value) for key in ("anchor", "pad") if (value := getattr(chosen, key)) is not None)
    yield "# The model receives (pixel * scale - mean) / std."
    yield _line("scale", chosen.scale, bases.get("scale", ""))
    yield from (_line(key, getattr(chosen, key)) for key in ("mean", "std"))


def _line(key: str, value: object, comment: str = "") -> str:
    words = "".join(each if each.isprintable() else " " for each in comment).split()
    return f"{key} = {toml_value(value)}" + (f"  # {' '.join(words)}" if words else "")
