"""`edgekiln init`: starts a project, or adds a model to one, with the settings that work on the user's own images."""

import argparse
import re
from collections.abc import Callable, Mapping
from itertools import chain, count
from pathlib import Path, PurePosixPath

from pydantic import ValidationError

from toolchain.cli import Commands
from toolchain.config.project import FILE, RESERVED, load_project, parse_project
from toolchain.config.schema import Dataset, InputSettings, Model, Size
from toolchain.config.text import read_text
from toolchain.engine.files import replacing
from toolchain.engine.graph import Graph, Result
from toolchain.errors import BuildError, suggest
from toolchain.kinds.base import installed_kinds
from toolchain.project_graph import schema_parts
from toolchain.records.files import MODEL
from toolchain.records.source import Preprocessing, Signature, SourceInfo
from toolchain.sources.lockfile import Lockfile
from toolchain.sources.nodes import add_source
from toolchain.starter.datasets import Sets, sets_for
from toolchain.starter.document import BASES, GUESS, Draft, dataset_table, heading, model_tables
from toolchain.starter.guesses import guess_decoder, guess_preset, guess_task, related_tasks
from toolchain.starter.requests import Finding, Findings
from toolchain.starter.trying import AS_GIVEN, LABELLINGS, Trying
from toolchain.targets.base import compiled_formats, installed_targets
from toolchain.terminal.aside import aside
from toolchain.terminal.findings import print_findings
from toolchain.terminal.steps import console_on, printable

DODO = '''"""Builds the models.toml in this folder. `doit list` shows the tasks."""

from toolchain.tasks import DOIT_CONFIG, task_edgekiln

__all__ = ["DOIT_CONFIG", "task_edgekiln"]
'''


def register(commands: Commands) -> None:
    command = commands.add_parser("init", help="start a project in this folder, or add a model to it")
    command.add_argument("model", help="a path, or an https://, hf://, pypi:// or keras:// address")
    command.add_argument(
        "--data", "--images", required=True, help="a data.yaml, or a folder, list, archive or array of samples"
    )
    command.add_argument("--labels", help="a file or folder, unless they come with the data")
    command.add_argument(
        "--size", type=_size, metavar="WIDTHxHEIGHT", help="of the input, where the model leaves it open"
    )
    command.add_argument("--targets", nargs="+", default=["onnx"], metavar="TARGET", help="default: onnx")
    command.add_argument(
        "--task", choices=list(installed_kinds()), metavar="TASK", help="default: found from the model"
    )
    command.add_argument("--name", help="the model's name in the project; default: its file's")
    command.add_argument("--trust", action="store_true", help="allow unpickling and the model's own code")
    command.set_defaults(run=init)


def init(
    model: str,
    data: str,
    trust: bool,
    labels: str | None = None,
    size: Size | None = None,
    targets: list[str] | None = None,
    task: str | None = None,
    name: str | None = None,
) -> None:
    root = Path.cwd()
    name = name or _name_for(model)
    project = load_project(root, *schema_parts()) if Path(FILE).exists() else None
    if project and name.casefold() in map(str.casefold, project.models):
        raise BuildError(f"The model {name} already exists in {FILE}.", "Give this one another --name.")
    wanted = _targets(targets or ["onnx"])
    sets = sets_for(data, labels, root)
    graph = Graph()
    settings = Model(source=model, trust=trust, validation="none", input=InputSettings(size=size))
    source = add_source(graph, name, settings, root, Lockfile(root), compiled_formats())

    with aside(graph) as build:
        form = SourceInfo.load(build.make(source.identified).files).format
        trying = Trying(graph, sets, root, build.make)
        has_pixels = trying.has_pixels()  # it checks every sample, before a toolchain is installed for the model
        imported = build.make(source.add_import(tentative=True)[1])
        facts = Signature.load(imported.files)
        found = _findings(trying, imported, sets, task)

    present = project.datasets if project else {}
    draft = Draft(
        name=name,
        source=model,
        form=form,
        trust=trust,
        size=size,
        targets=wanted,
        facts=facts,
        findings=found,
        task_basis="" if task else _task_basis(facts, found),
        datasets=_named(_tables(sets, found), name, present),
        takes_images=has_pixels,
    )
    added = [line for key, table in draft.datasets.items() if key not in present for line in dataset_table(key, table)]
    added += model_tables(draft)
    start = [read_text(Path(FILE), FILE).rstrip("\n")] if project else heading(name)
    text = "\n".join([*start, *added]) + "\n"
    parse_project(text, root, *schema_parts())
    with replacing(Path(FILE).resolve(), root) as temporary:
        temporary.write_text(text, encoding="utf-8")
    _tell(draft, added, sets, is_new=project is None)


def _findings(trying: Trying, imported: Result, sets: Sets, task: str | None) -> Findings:
    """What a trial shows, or only guesses for a model or samples that it cannot run."""
    facts = Signature.load(imported.files)
    likeliest = task or guess_task(facts)[0]
    kind = installed_kinds()[likeliest]
    if facts.image and len(facts.inputs) == 1 and MODEL in imported.files and not (sets.are_arrays or kind.is_generic):
        return trying.findings(imported, [task] if task else related_tasks(likeliest))
    known = (facts.noted.preprocessing or Preprocessing()) | facts.preprocessing
    decoder = guess_decoder(facts, kind)
    preset = guess_preset(facts, kind, decoder)
    settled = {"decoder": Finding(decoder, "guess", {})} if decoder else {}
    if facts.image and trying.has_pixels():
        settled["scale"] = Finding("its own", "model", {}) if known.normalises else Finding(preset, "guess", {})
    if sets.labels_are_meant and not kind.is_generic:
        settled["labels"] = Finding(AS_GIVEN, "guess", {})
    return Findings(
        task=likeliest,
        preset=None if known.resize and known.normalises else preset,
        preprocessing=Preprocessing(),
        settled=settled,
        labels_problem="No task fits the model's outputs. Give one with --task." if kind.is_generic else None,
    )


def _tables(sets: Sets, found: Findings) -> dict[str, Dataset]:
    if way := found.chosen("labels"):
        return sets.changed(**LABELLINGS[way])
    return sets.changed(use_labels=False) if sets.labels_are_meant else sets.changed(labels=None)


def _named(tables: Mapping[str, Dataset], model: str, present: Mapping[str, Dataset]) -> dict[str, Dataset]:
    """A dataset that the project has is used again."""

    def name_of(usual: str, table: Dataset) -> str:
        same = (name for name, each in present.items() if each.model_dump() == table.model_dump())
        return next(same, None) or _unused(f"{model[:50]}-{usual}" if usual in present else usual, present.__contains__)

    return {name_of(usual, table): table for usual, table in tables.items()}


def _task_basis(facts: Signature, found: Findings) -> str:
    if found.task == facts.task:
        return BASES["model"]
    if found.score and ("labels" in found.settled or "decoder" in found.settled):
        return BASES["evidence"]
    outputs = ", ".join(f"{name} {shape}" for name, shape in list(facts.final_shapes.items())[:4])
    return f"{GUESS} from the outputs: {outputs}"


def _tell(draft: Draft, lines: list[str], sets: Sets, *, is_new: bool) -> None:
    found, dodo, told = draft.findings, Path("dodo.py"), []
    if found.settled:
        print_findings(console_on(), found)
    if sets.note:
        told.append(sets.note)
    if draft.form == "ultralytics":
        told.append("Ultralytics exports this model. It is under the AGPL-3.0, and by its terms so are the weights.")
    if sets.labels_are_meant and found.labels_problem:
        told += [
            f"The labels are not used. {found.labels_problem}",
            "Once that is mended, remove `use_labels = false`.",
        ]
    if found.doubt:
        told.append(f"The gate will give no verdict. {found.doubt} Use images of what the model was trained to see.")
    told.append(f"Wrote {FILE}." if is_new else f"Added {draft.name} to {FILE}.")
    if not dodo.exists():
        dodo.write_text(DODO)
        told[-1] = told[-1].replace(f"Wrote {FILE}", f"Wrote {FILE} and dodo.py")
    elif b"task_edgekiln" not in dodo.read_bytes():
        told.append(f"Add to your dodo.py:\n  {DODO.splitlines()[2]}")
    if guesses := [f"  {line}" for line in lines if f"# {GUESS}" in line]:
        told += ["Check these guesses, which a build cannot always tell from the truth:", *guesses]
    print(printable("\n".join([*told, "Then run: doit build"])))


def _size(text: str) -> Size:
    sides = re.fullmatch(r"(\d{1,5})(?:\s*[x,*]\s*(\d{1,5}))?", text.strip().lower())
    try:
        return Size(width=int(sides[1]), height=int(sides[2] or sides[1])) if sides else Size.model_validate({})
    except ValidationError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 640 or 320x48") from None


def _targets(given: list[str]) -> list[str]:
    names = list(dict.fromkeys(" ".join(given).lower().replace(",", " ").split()))
    for name in names:
        if name not in installed_targets():
            raise BuildError(f"--targets: unknown target {name!r}. {suggest(name, installed_targets())}")
    return names


def _unused(name: str, is_taken: Callable[[str], bool]) -> str:
    return next(each for each in chain([name], (f"{name}-{number}" for number in count(2))) if not is_taken(each))


def _name_for(source: str) -> str:
    last = PurePosixPath(source.replace("\\", "/").replace("#", "/").partition("?")[0]).name.partition("@")[0]
    name = re.sub(r"[^\w-]+", "_", last.partition(".")[0])[:64].strip("_-")
    return name if name and name.casefold() not in RESERVED else "model"
