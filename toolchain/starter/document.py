"""The tables that `init` writes, with a comment on each line that says how it is known."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from toolchain.config.schema import Dataset, Model
from toolchain.config.toml_text import toml_key, toml_value
from toolchain.kinds.base import installed_kinds
from toolchain.records.source import Preprocessing, Signature, SourceInput
from toolchain.sources.shapes import Shapes, plain
from toolchain.starter.guesses import GENERIC
from toolchain.starter.labels import LabelUse
from toolchain.starter.own_decoder import FUNCTION
from toolchain.starter.requests import ArrayShapes, Basis, Findings
from toolchain.targets.base import installed_targets

GUESS = "GUESS"
BASES: dict[Basis, str] = {
    "model": "the model says so",
    "evidence": "your images show it",
    "best": f"{GUESS}: it did best on your images, which does not prove it",
    "usual": f"{GUESS}: it is usual for such models, and your images do not decide it",
    "guess": f"{GUESS}: your images do not decide it",
    "untried": f"{GUESS}: it could not be tried",
}
SHOWN_OUTPUTS = 4


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A model that is to join a project."""

    name: str
    given: Model  # what the command line says of it
    is_task_given: bool
    form: str
    targets: list[str]
    facts: Signature
    findings: Findings
    labels: LabelUse
    datasets: Mapping[str, Dataset]  # by name: the one that calibrates, and any that validates
    takes_images: bool
    arrays: ArrayShapes | None  # where the samples are arrays
    own_decoder: str | None  # the module that is left to be filled in


def heading(name: str) -> Iterator[str]:
    yield f"# Started by `edgekiln init`. Check each line marked {GUESS}. `edgekiln schema --markdown` lists every key."
    yield from ("", "[project]", _line("name", name), _line("version", "0.1.0"))


def dataset_table(name: str, dataset: Dataset, found: Findings) -> Iterator[str]:
    yield from ("", f"[datasets.{toml_key(name)}]")
    remarks = {
        "limit": "a seeded subset",
        "label_offset": _remark(found, "labels"),
        "use_labels": f"the task {GENERIC} reads none. Remove this line when you set another",
    }
    for key, value in dataset.model_dump(exclude_defaults=True).items():
        yield _line(key, value, remarks.get(key, ""))
    if dataset.use_labels and not dataset.labelled:
        yield "# " + _line("labels", "labels.csv", "without labels, the metric is agreement with the float model")


def model_tables(draft: Draft) -> Iterator[str]:
    table = f"models.{toml_key(draft.name)}"
    yield from ("", f"[{table}]")
    yield from _source(draft)
    yield _line("task", draft.findings.task or GENERIC, _task_remark(draft))
    if draft.own_decoder:
        yield _line("decoder", f"{draft.own_decoder}:{FUNCTION}", "none of edgekiln's fits, so fill this one in")
    elif draft.findings.decoder:
        yield _line("decoder", draft.findings.decoder, _remark(draft.findings, "decoder"))
    yield from _datasets(draft)
    yield _line("targets", draft.targets, f"any of: {', '.join(installed_targets())}")
    yield _line("fallback", True, "after a failed gate, more accurate builds are tried")
    yield from _shapes(draft)

    if draft.facts.image and draft.takes_images:
        yield from ("", f"[{table}.input]")
        yield from _size(draft, draft.facts.image)
        yield from _preprocessing(draft)
    yield from _decode_tables(draft, table)
    yield from ("", f"[{table}.gate]")
    if installed_kinds()[draft.findings.task or GENERIC].unit == "dB":
        yield "# max_drop = 0.3  # against the float model: 0.3 dB with targets, 0.2 of the agreement without"
    else:
        yield "# max_drop = 0.02  # against the float model: 0.02 with labels, 0.1 without"
    for name in draft.targets:
        target = installed_targets()[name]
        if obstacle := target.why_unavailable(target.options()):
            yield from ("", f"[{table}.{toml_key(name)}]", _line("optional", True, obstacle.partition("\n")[0]))


def _source(draft: Draft) -> Iterator[str]:
    about = f"{draft.form}, already quantized" if draft.facts.quantized else draft.form
    yield _line("source", draft.given.source, about)
    for key in ("trust", "inputs", "outputs"):
        if value := getattr(draft.given, key):
            yield _line(key, value)


def _datasets(draft: Draft) -> Iterator[str]:
    first, *others = draft.datasets
    if others:
        yield from (_line("calibration", first), _line("validation", others[0]))
    elif draft.facts.quantized:
        yield _line("validation", first, "a quantized model needs no calibration")
    else:
        yield _line("calibration", first, "a third is held apart, until you name a `validation`")


def _task_remark(draft: Draft) -> str:
    if draft.is_task_given:
        return ""
    if draft.findings.task_basis in ("model", "evidence"):
        return BASES[draft.findings.task_basis]
    outputs = ", ".join(f"{name} {shape}" for name, shape in list(draft.facts.final_shapes.items())[:SHOWN_OUTPUTS])
    if draft.findings.task is None:
        return f"{GUESS}: set it to what your decoder returns"
    if draft.findings.task == GENERIC:
        return f"{GUESS}: no task fits the outputs: {outputs}"
    if draft.labels.are_read and not draft.findings.is_understood:
        return f"{GUESS}: your labels are of this kind"
    return f"{GUESS} from the outputs: {outputs}"


def _shapes(draft: Draft) -> Iterator[str]:
    """Closes the inputs that are open, but for an image, which has a `size`."""
    given = set(map(plain, draft.given.shapes))
    closed = [
        each
        for each in draft.facts.inputs
        if plain(each.name) in given or (each.is_open and not (each.is_image and draft.takes_images))
    ]
    if not closed:
        return
    learnt = Shapes(samples=draft.arrays.shapes if draft.arrays and draft.arrays.are_alike else {})
    rest = [each for each in closed if plain(each.name) not in given]
    remark = "as your samples have them" if rest else ""
    if any(learnt.of_samples(each.name, each.declared) != each.source_shape for each in rest):
        remark = f"{GUESS}: the model leaves these open, and --shapes sets them"
    yield _line("shapes", {each.name: each.source_shape for each in closed}, remark)


def _size(draft: Draft, image: SourceInput) -> Iterator[str]:
    size = {"width": image.shape[3], "height": image.shape[2]}
    if draft.given.input.size:
        yield _line("size", size)
    elif image.is_open and not draft.facts.noted.size and plain(image.name) not in map(plain, draft.given.shapes):
        yield _line("size", size, f"{GUESS}: the model leaves it open, and --size sets it")


def _preprocessing(draft: Draft) -> Iterator[str]:
    found = draft.findings
    chosen = found.preprocessing
    if chosen is None:
        stated = (draft.facts.noted.preprocessing or Preprocessing()) | draft.facts.preprocessing
        yield "# The model brings these. Set a key only to overrule it."
        yield from (f"# {_line(key, value)}" for key, value in stated.to_json().items())
        return
    if chosen.color != "gray":
        yield _line("color", chosen.color, _remark(found, "color"))
    if "resize" in found.settled:
        yield _line("resize", chosen.resize, _remark(found, "resize"))
        is_stated = found.settled["resize"].basis == "model"
        for key in ("anchor", "pad", "crop_fraction", "interpolation", "antialias"):
            if (value := getattr(chosen, key)) is not None:
                yield _line(key, value, BASES["model" if is_stated else "usual"])
    yield "# The model receives (pixel * scale - mean) / std."
    remark = _remark(found, "scale")
    for key in ("scale", "mean", "std"):
        if (value := getattr(chosen, key)) is not None:
            yield _line(key, value, remark)
            remark = f"{GUESS}: it goes with the scale" if remark.startswith(GUESS) else ""


def _decode_tables(draft: Draft, table: str) -> Iterator[str]:
    found = draft.findings
    remark = _remark(found, "decoder")
    keys = [_line(key, value, remark) for key, value in found.decode.items() if key != "head"]
    if draft.given.decode.alphabet:
        keys.append(_line("alphabet", draft.given.decode.alphabet))
    elif found.decoder and installed_kinds()[found.task or GENERIC].reads_lines and not draft.facts.noted.alphabet:
        keys.append("# " + _line("alphabet", "alphabet.txt", "the model has none, so its symbols have only numbers"))
    if keys:
        yield from ("", f"[{table}.decode]", *keys)
    if isinstance(head := found.decode.get("head"), Mapping):
        yield from ("", f"[{table}.decode.head]  # {remark}")
        yield from (_line(key, value) for key, value in head.items())


def _remark(found: Findings, key: str) -> str:
    return BASES[found.settled[key].basis if key in found.settled else "untried"]


def _line(key: str, value: object, comment: str = "") -> str:
    words = "".join(each if each.isprintable() else " " for each in comment).split()
    return f"{key} = {_inline(value)}" + (f"  # {' '.join(words)}" if words else "")


def _inline(value: object) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{toml_key(key)} = {_inline(each)}" for key, each in value.items()) + " }"
    return toml_value(value)
