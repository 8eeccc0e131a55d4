"""`edgekiln init`: starts a project, or adds a model to one, with the settings that suit the user's own samples."""

import argparse
import re
from collections.abc import Container, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain, count
from pathlib import Path

from pydantic import ValidationError

from toolchain.cli import Commands
from toolchain.config.front_ends.picture import InputSettings, Size
from toolchain.config.loading import load_project, parse_project
from toolchain.config.project import FILE, RESERVED
from toolchain.config.schema import Dataset, Decode, Model
from toolchain.config.text import read_toml_text
from toolchain.engine.files import replacing
from toolchain.engine.graph import Graph
from toolchain.errors import BuildError, suggest
from toolchain.kinds.base import installed_kinds
from toolchain.kinds.choice import decode_settings
from toolchain.project_graph import schema_parts
from toolchain.records.source import SourceInfo
from toolchain.sources.locations import is_remote
from toolchain.sources.lockfile import Lockfile
from toolchain.sources.nodes import add_source
from toolchain.sources.shapes import plain
from toolchain.starter.advice import findings_in_words, guesses_in
from toolchain.starter.datasets import Sets, in_columns, sets_for
from toolchain.starter.document import Draft, model_text, project_text
from toolchain.starter.examining import Examined, examine, gives_plain_values
from toolchain.starter.guesses import GENERIC
from toolchain.starter.option_errors import naming_options
from toolchain.starter.own_decoder import module_for, source_for
from toolchain.starter.requests import AS_GIVEN
from toolchain.starter.steps import LABELLINGS, TrialSteps
from toolchain.targets.base import compiled_formats, installed_targets
from toolchain.terminal.aside import aside
from toolchain.terminal.findings import print_findings
from toolchain.terminal.steps import console_on, printable

DODO = '''"""Builds the models.toml in this folder. `doit list` shows the tasks."""

from toolchain.tasks import DOIT_CONFIG, task_edgekiln

__all__ = ["DOIT_CONFIG", "task_edgekiln"]
'''

# What exporters and hubs call any model's file, and the folders that it lies in.
NAMELESS = re.compile(r"(saved_)?models?|onnx|tflite", re.IGNORECASE)


def register(commands: Commands) -> None:
    command = commands.add_parser("init", help="start a project in this folder, or add a model to it")
    command.add_argument("model", help="a path, or an https://, hf://, pypi:// or keras:// address")
    command.add_argument(
        "--data",
        "--images",
        required=True,
        help="a data.yaml, or a folder, list, archive or array of samples",
    )
    command.add_argument("--labels", help="a file or folder, unless they come with the data")
    command.add_argument(
        "--size",
        type=_size,
        metavar="WIDTHxHEIGHT",
        help="of the input, where the model leaves it open",
    )
    command.add_argument(
        "--shapes",
        type=_shape,
        nargs="+",
        metavar="INPUT=1x32",
        help="of other open inputs; default: the samples'",
    )
    command.add_argument("--inputs", nargs="+", metavar="TENSOR", help="of a frozen graph; default: its placeholders")
    command.add_argument("--outputs", nargs="+", metavar="TENSOR", help="default: the model's own")
    command.add_argument("--alphabet", metavar="FILE", help="of a model that reads text, with a symbol in each line")
    command.add_argument("--tokenizer", metavar="FILE", help="the tokenizer.json of a text model that comes with none")
    command.add_argument("--targets", nargs="+", default=["onnx"], metavar="TARGET", help="default: onnx")
    command.add_argument(
        "--task",
        choices=list(installed_kinds()),
        metavar="TASK",
        help="default: found from the model",
    )
    command.add_argument("--name", help="the model's name in the project; default: its file's, or its folder's")
    command.add_argument("--trust", action="store_true", help="allow unpickling and the model's own code")
    command.set_defaults(run=init)


def init(
    model: str,
    data: str,
    trust: bool,
    labels: str | None = None,
    size: Size | None = None,
    shapes: list[tuple[str, tuple[int, ...]]] | None = None,
    inputs: list[str] | None = None,
    outputs: list[str] | None = None,
    alphabet: str | None = None,
    tokenizer: str | None = None,
    targets: list[str] | None = None,
    task: str | None = None,
    name: str | None = None,
) -> None:
    root = Path.cwd()
    name = name or name_for(model, root)
    project = load_project(root, *schema_parts()) if Path(FILE).exists() else None
    if project and name.casefold() in map(str.casefold, project.models):
        cure = "Take it out of that file to start it again, or give this one another --name."
        raise BuildError(f"The model {name} already exists in {FILE}.", cure)
    wanted = _targets(targets or ["onnx"])
    sets = sets_for(data, labels, root)
    given = Model(
        source=model,
        trust=trust,
        validation="none",
        inputs=tuple(inputs or ()),
        outputs=tuple(outputs or ()),
        shapes=dict(shapes or ()),
        input=InputSettings(size=size),
        decode=Decode(alphabet=alphabet),
    )
    examine_with = partial(_examined, name, given, task=task, tokenizer=tokenizer, root=root)
    form, examined = examine_with(sets)
    if better := _other_reading(data, labels, root, sets=sets, examined=examined):
        sets = better
        form, examined = examine_with(sets)

    present = project.datasets if project else {}
    draft = Draft(
        name=name,
        given=given,
        is_task_given=task is not None,
        form=form,
        targets=wanted,
        examined=examined,
        datasets=_named(_tables(sets, examined), name, present),
        own_decoder=None if examined.findings.is_understood else module_for(name, root),
    )
    start = read_toml_text(Path(FILE), FILE) if project else project_text(name)
    added = model_text(draft, present_datasets=present)
    text = start.rstrip("\n") + "\n\n" + added
    parse_project(text, root, *schema_parts())
    if draft.own_decoder:
        (root / f"{draft.own_decoder}.py").write_text(source_for(draft.facts.final_shapes), encoding="utf-8")
    with replacing(Path(FILE).resolve(), root) as temporary:
        temporary.write_text(text, encoding="utf-8")
    _tell(draft, added, sets, is_new=project is None)


def _examined(
    name: str, given: Model, sets: Sets, *, task: str | None, tokenizer: str | None, root: Path
) -> tuple[str, Examined]:
    """Gives the source's format, and what the samples show of the model."""
    graph = Graph()
    source = add_source(graph, name=name, model=given, root=root, lockfile=Lockfile(root), compiled=compiled_formats())
    with naming_options(), aside(graph) as build:
        form = SourceInfo.load(build.make(source.identified).files).format
        steps = TrialSteps(graph=graph, sets=sets, root=root, make=build.make)
        decode = decode_settings(name, given, root)
        return form, examine(source, steps, build.make, task=task, decode=decode, tokenizer=tokenizer)


def _other_reading(data: str, labels: str | None, root: Path, *, sets: Sets, examined: Examined) -> Sets | None:
    """Reads the folders of `data` again, if the model shows that they are not what their names suggested."""
    if examined.unfed:  # each may feed an input of its own
        wanting = {*examined.roles.files, *(each.name for each in examined.unfed)}
        inputs = [plain(each.name) for each in examined.facts.inputs if each.name in wanting]
        return in_columns(data, labels, root, inputs)
    if sets.has_pairs and gives_plain_values(examined.facts):  # so folders such as normal and defect are its classes
        return sets_for(data, labels, root, may_be_pairs=False)
    return None


def _tables(sets: Sets, examined: Examined) -> dict[str, Dataset]:
    """Keeps the labels even where they settled nothing. Only files that turned out to be none are left out."""
    changes: dict[str, object] = {}
    if not examined.labels.are_kept:
        changes["labels"] = None
    elif installed_kinds()[examined.findings.task or GENERIC].is_generic:
        changes["use_labels"] = False
    else:
        changes |= LABELLINGS[examined.findings.chosen("labels") or AS_GIVEN]
    if sets.pair_of_texts and installed_kinds()[examined.findings.task or GENERIC].pools_tokens:
        changes["columns"] = sets.pair_of_texts[1:]  # an embedding is of one text, and the second is the longer
    if examined.has_clips:  # which a subset would break up
        changes["limit"] = None
    return sets.changed(**changes)


def _named(tables: Mapping[str, Dataset], model: str, present: Mapping[str, Dataset]) -> dict[str, Dataset]:
    """Gives each dataset a name that is free, or that of an equal one which the project has."""

    def name_of(usual: str, table: Dataset) -> str:
        for name, each in present.items():
            if each.model_dump() == table.model_dump():
                return name
        return _unused(f"{model[:50]}-{usual}" if usual in present else usual, present)

    return {name_of(usual, table): table for usual, table in tables.items()}


def _tell(draft: Draft, tables: str, sets: Sets, *, is_new: bool) -> None:
    """Prints what was found and written, and writes a dodo.py if there is none."""
    found = draft.findings
    if found.is_understood and found.settled:
        print_findings(console_on(), found)
    told = [sets.note] if sets.note else []
    told += findings_in_words(draft, is_new=is_new)

    dodo = Path("dodo.py")
    if not is_new:
        told.append(f"Added {draft.name} to {FILE}.")
    else:
        told.append(f"Wrote {FILE}." if dodo.exists() else f"Wrote {FILE} and dodo.py.")
    if not dodo.exists():
        dodo.write_text(DODO)
    elif b"task_edgekiln" not in dodo.read_bytes():
        told.append(f"Add to your dodo.py:\n  {DODO.splitlines()[2]}")
    if guesses := list(guesses_in(tables)):
        told.append("Check these guesses, which a build cannot always tell from the truth:")
        told += [f"  {line}" for line in guesses]
    if draft.own_decoder:
        told.append(f"Fill in {draft.own_decoder}.py, then run: doit build")
    else:
        told.append("Then run: doit build")
    print(printable("\n".join(told)))


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sides = text.rpartition("=")
    sides = sides.lower().strip("[] ")
    if not (name and re.fullmatch(r"[1-9]\d{0,8}([x,][1-9]\d{0,8})*", sides)):
        raise argparse.ArgumentTypeError(f"{text!r} is not an input's name and shape, such as tokens=1x32")
    return name, tuple(map(int, re.split("[x,]", sides)))


def _size(text: str) -> Size:
    sides = re.fullmatch(r"(\d{1,5})(?:\s*[x,*]\s*(\d{1,5}))?", text.strip().lower())
    if sides:
        with suppress(ValidationError):
            return Size(width=int(sides[1]), height=int(sides[2] or sides[1]))
    raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 640 or 320x48")


def _targets(given: list[str]) -> list[str]:
    names = list(dict.fromkeys(" ".join(given).lower().replace(",", " ").split()))
    for name in names:
        if name not in installed_targets():
            raise BuildError(f"--targets: unknown target {name!r}. {suggest(name, installed_targets())}")
    return names


def _unused(name: str, taken: Container[str]) -> str:
    """Returns a name, with a number after it if it is taken."""
    numbered = (f"{name}-{number}" for number in count(2))
    return next(each for each in chain([name], numbered) if each not in taken)


def name_for(source: str, root: Path) -> str:
    """Makes a model's name of the last part of its path or address that tells one model from another.

    Where none does, as in `models/model.onnx`, it takes the name of the project's folder.
    """
    parts = re.split(r"[/\\#]", source.partition("?")[0])
    if is_remote(source) and not source.startswith("hf://"):
        parts = parts[-1:]  # the rest of an address may hold a secret, and the name is published
    for part in reversed([root.name, *parts]):
        stem = part.partition("@")[0].partition(".")[0]
        name = re.sub(r"[^\w-]+", "_", stem)[:64].strip("_-")
        if name and name.casefold() not in RESERVED and not NAMELESS.fullmatch(name):
            return name
    return "model"
