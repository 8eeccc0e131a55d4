"""The tables that `init` writes, with a comment on each line that says how it is known."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import tomlkit
from tomlkit.items import Table

from toolchain.config.schema import Dataset, Model
from toolchain.data.text_sets import has_headings
from toolchain.kinds.base import Kind, installed_kinds
from toolchain.records.source import Preprocessing, Signature, SourceInput
from toolchain.sources.shapes import Shapes, plain
from toolchain.starter.examining import Examined
from toolchain.starter.feeds import Feed
from toolchain.starter.guesses import GENERIC
from toolchain.starter.own_decoder import FUNCTION
from toolchain.starter.requests import GUESS, Basis, Findings
from toolchain.starter.toml_tables import new_table, note, offer, put, table_of
from toolchain.targets.base import installed_targets

BASES: dict[Basis, str] = {
    "model": "the model says so",
    "evidence": "your images show it",
    "best": f"{GUESS}: it did best on your images, which does not prove it",
    "usual": f"{GUESS}: it is usual for such models, and your images do not decide it",
    "guess": f"{GUESS}: your images do not decide it",
    "untried": f"{GUESS}: it could not be tried",
}
HEADING = f"Started by `edgekiln init`. Check each line marked {GUESS}. `edgekiln schema --markdown` lists every key."
TEXT_COLUMNS = f"{GUESS}: the text that the model takes, or the two that it takes at once"
SHOWN_OUTPUTS = 4
USUAL_FRAMES = 200  # of a spectrogram whose length a model leaves open: about two seconds


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A model that is to join a project."""

    name: str
    given: Model  # what the command line says of it
    is_task_given: bool
    form: str
    targets: list[str]
    examined: Examined
    datasets: Mapping[str, Dataset]  # by name: the one that calibrates, and any that validates
    own_decoder: str | None  # the module that is left to be filled in

    @property
    def facts(self) -> Signature:
        return self.examined.facts

    @property
    def findings(self) -> Findings:
        return self.examined.findings

    @property
    def kind(self) -> Kind:
        return installed_kinds()[self.findings.task or GENERIC]


def project_text(name: str) -> str:
    """Returns the start of a new models.toml."""
    project = new_table()
    put(project, "name", name)
    put(project, "version", "0.1.0")
    document = tomlkit.document()
    document.add(tomlkit.comment(HEADING))
    document.add("project", project)
    return tomlkit.dumps(document)


def model_text(draft: Draft, *, present_datasets: Collection[str]) -> str:
    """Returns the tables of a model, and of those of its datasets that the project lacks."""
    datasets = {
        name: _dataset_table(dataset, draft.findings)
        for name, dataset in draft.datasets.items()
        if name not in present_datasets
    }
    document = tomlkit.document()
    if datasets:
        document.add("datasets", table_of(datasets))
    document.add("models", table_of({draft.name: _model_table(draft)}))
    return tomlkit.dumps(document)


def _dataset_table(dataset: Dataset, found: Findings) -> Table:
    remarks = {
        "limit": "a seeded subset",
        "columns": TEXT_COLUMNS if has_headings(dataset.source) else "a sample has a file in each of these",
        "label_offset": _remark(found, "labels"),
        "use_labels": f"the task {GENERIC} reads none. Remove this line when you set another",
    }
    table = new_table()
    for key, value in dataset.model_dump(exclude_defaults=True).items():
        put(table, key, value, remarks.get(key, ""))
    if dataset.use_labels and not dataset.labelled:
        offer(table, "labels", "labels.csv", "without labels, the metric is agreement with the float model")
    return table


def _model_table(draft: Draft) -> Table:
    table = new_table()
    _put_source(table, draft)
    put(table, "task", draft.findings.task or GENERIC, _task_remark(draft))
    if draft.own_decoder:
        put(table, "decoder", f"{draft.own_decoder}:{FUNCTION}", "none of edgekiln's fits, so fill this one in")
    elif draft.findings.decoder:
        put(table, "decoder", draft.findings.decoder, _remark(draft.findings, "decoder"))
    _put_datasets(table, draft)
    put(table, "targets", draft.targets, f"any of: {', '.join(installed_targets())}")
    put(table, "fallback", True, "after a failed gate, more accurate builds are tried")
    _put_shapes(table, draft)

    picture = _input_table(draft)
    if picture is not None:
        table.add("input", picture)
    feeds = _feed_tables(draft)
    if feeds:
        table.add("feed", table_of(feeds))
    decode = _decode_table(draft)
    if decode is not None:
        table.add("decode", decode)
    table.add("gate", _gate_table(draft))
    for name in draft.targets:
        target = installed_targets()[name]
        if obstacle := target.why_unavailable(target.options()):
            options = new_table()
            put(options, "optional", True, obstacle.partition("\n")[0])
            table.add(name, options)
    return table


def _put_source(table: Table, draft: Draft) -> None:
    given = draft.given
    put(table, "source", given.source, f"{draft.form}, already quantized" if draft.facts.quantized else draft.form)
    if given.trust:
        put(table, "trust", given.trust)
    if given.inputs:
        put(table, "inputs", given.inputs)
    if given.outputs:
        put(table, "outputs", given.outputs)


def _put_datasets(table: Table, draft: Draft) -> None:
    first, *others = draft.datasets
    if others:
        put(table, "calibration", first)
        put(table, "validation", others[0])
    elif draft.facts.quantized:
        put(table, "validation", first, "a quantized model needs no calibration")
    else:
        put(table, "calibration", first, "a part is held apart, until you name a `validation`")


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
    if draft.examined.labels.are_read and not draft.findings.is_understood:
        return f"{GUESS}: your labels are of this kind"
    return f"{GUESS} from the outputs: {outputs}"


def _put_shapes(table: Table, draft: Draft) -> None:
    """Closes the inputs that are open, but for an image, which has a `size`, and those that their `feed` closes."""
    examined = draft.examined
    given = set(map(plain, draft.given.shapes))

    def is_left_open(spec: SourceInput) -> bool:
        is_closed_by_feed = spec.name in examined.feeds and examined.feeds[spec.name].closes_shape
        return spec.is_open and not is_closed_by_feed and not (spec.is_image and examined.takes_images)

    closed = [each for each in draft.facts.inputs if plain(each.name) in given or is_left_open(each)]
    if not closed:
        return
    shapes = {each.name: each.source_shape for each in closed}
    learnt = Shapes(samples=examined.arrays.shapes if examined.arrays and examined.arrays.are_alike else {})
    remark = ""
    for each in closed:
        if plain(each.name) in given:
            continue
        if learnt.of_samples(each.name, each.declared) == each.source_shape:
            remark = remark or "as your samples have them"
            continue
        remark = f"{GUESS}: the model leaves these open, and --shapes sets them"
        column = examined.roles.files.get(each.name)
        if column and column.kind == "sounds" and each.declared:
            shapes[each.name] = [each.source_shape[0], *(size or USUAL_FRAMES for size in each.declared[1:])]
    put(table, "shapes", shapes, remark)


def _input_table(draft: Draft) -> Table | None:
    """Returns [models.X.input], unless it would be empty. Of several pictures it has only the size."""
    examined = draft.examined
    image = draft.facts.image
    has_pictures = any(each.picture for each in examined.feeds.values())
    if image is None or not (examined.takes_images or has_pictures):
        return None
    table = new_table()
    size = {"width": image.shape[3], "height": image.shape[2]}
    has_given_shape = plain(image.name) in map(plain, draft.given.shapes)
    if draft.given.input.size:
        put(table, "size", size)
    elif image.is_open and not draft.facts.noted.size and not has_given_shape:
        put(table, "size", size, f"{GUESS}: the model leaves it open, and --size sets it")
    if not examined.takes_images:
        return table if table else None
    _put_picture(table, draft.findings, draft.facts)
    return table


def _feed_tables(draft: Draft) -> dict[str, Table]:
    """Returns the tables of [models.X.feed] that say anything."""
    feeds = draft.examined.feeds
    return {name: _feed_table(feed, draft.facts) for name, feed in feeds.items() if _says_anything(feed)}


def _says_anything(feed: Feed) -> bool:
    return bool(feed.lines or feed.remark or feed.picture)


def _feed_table(feed: Feed, facts: Signature) -> Table:
    table = new_table(feed.remark)
    for line in feed.lines:
        put(table, line.key, line.value, line.remark)
    if feed.picture:
        _put_picture(table, feed.picture, facts)
    return table


def _put_picture(table: Table, found: Findings, facts: Signature) -> None:
    if found.preprocessing is not None:
        _put_preprocessing(table, found.preprocessing, found)
        return
    stated = (facts.noted.preprocessing or Preprocessing()) | facts.preprocessing
    note(table, "The model brings these. Set a key only to overrule it.")
    for key, value in stated.to_json().items():
        offer(table, key, value)


def _put_preprocessing(table: Table, chosen: Preprocessing, found: Findings) -> None:
    if chosen.color != "gray":
        put(table, "color", chosen.color, _remark(found, "color"))
    if "resize" in found.settled:
        put(table, "resize", chosen.resize, _remark(found, "resize"))
        is_stated = found.settled["resize"].basis == "model"
        for key in ("anchor", "pad", "crop_fraction", "interpolation", "antialias"):
            if (value := getattr(chosen, key)) is not None:
                put(table, key, value, BASES["model" if is_stated else "usual"])
    note(table, "The model receives (pixel * scale - mean) / std.")
    remark = _remark(found, "scale")
    for key in ("scale", "mean", "std"):
        if (value := getattr(chosen, key)) is not None:
            put(table, key, value, remark)
            remark = f"{GUESS}: it goes with the scale" if remark.startswith(GUESS) else ""


def _decode_table(draft: Draft) -> Table | None:
    """Returns the model's `decode` table, unless there is nothing to say in it."""
    found = draft.findings
    remark = _remark(found, "decoder")
    table = tomlkit.table()  # it has no heading if it holds only a head
    for key, value in found.decode.items():
        if key != "head":
            put(table, key, value, remark)
    lacks_alphabet = False
    if draft.given.decode.alphabet:
        put(table, "alphabet", draft.given.decode.alphabet)
    elif found.decoder and draft.kind.reads_lines and not draft.facts.noted.alphabet:
        lacks_alphabet = True
        offer(table, "alphabet", "alphabet.txt", "the model has none, so its symbols have only numbers")
    described = found.decode.get("head")
    if isinstance(described, Mapping):
        head = new_table(remark)
        for key, value in described.items():
            put(head, key, value)
        table.add("head", head)
    return table if table or lacks_alphabet else None


def _gate_table(draft: Draft) -> Table:
    table = new_table()
    if draft.kind.unit == "dB":
        offer(table, "max_drop", 0.3, "against the float model: 0.3 dB with targets, 0.2 of the agreement without")
    elif any(each.kind == "sounds" for each in draft.examined.roles.files.values()):
        offer(table, "max_drop", 0.02, "against the float model, over all the windows")
    else:
        offer(table, "max_drop", 0.02, "against the float model: 0.02 with labels, 0.1 without")
    return table


def _remark(found: Findings, key: str) -> str:
    return BASES[found.settled[key].basis if key in found.settled else "untried"]
