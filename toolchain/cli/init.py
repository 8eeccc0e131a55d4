"""`edgekiln init`: starts a project, or adds a model to one, with the settings that work on the user's own images."""

import argparse
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, count
from pathlib import Path, PurePosixPath

from pydantic import ValidationError

from toolchain.cli import Commands
from toolchain.config.front_ends.picture import InputSettings, Size
from toolchain.config.project import FILE, RESERVED, load_project, parse_project
from toolchain.config.schema import Dataset, Decode, Model
from toolchain.config.text import read_toml_text
from toolchain.engine.files import replacing
from toolchain.engine.graph import Graph
from toolchain.errors import BuildError, suggest
from toolchain.kinds.base import installed_kinds
from toolchain.kinds.choice import decode_settings
from toolchain.project_graph import schema_parts
from toolchain.records.source import SourceInfo
from toolchain.sources.lockfile import Lockfile
from toolchain.sources.nodes import add_source
from toolchain.starter.datasets import Sets, sets_for
from toolchain.starter.document import GUESS, Draft, model_text, project_text
from toolchain.starter.examining import Examined, examine, gives_plain_values
from toolchain.starter.guesses import GENERIC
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
    command.add_argument(
        "--shapes", type=_shape, nargs="+", metavar="INPUT=1x32", help="of other open inputs; default: the samples'"
    )
    command.add_argument("--inputs", nargs="+", metavar="TENSOR", help="of a frozen graph; default: its placeholders")
    command.add_argument("--outputs", nargs="+", metavar="TENSOR", help="default: the model's own")
    command.add_argument("--alphabet", metavar="FILE", help="of a model that reads text, with a symbol in each line")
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
    shapes: list[tuple[str, tuple[int, ...]]] | None = None,
    inputs: list[str] | None = None,
    outputs: list[str] | None = None,
    alphabet: str | None = None,
    targets: list[str] | None = None,
    task: str | None = None,
    name: str | None = None,
) -> None:
    root = Path.cwd()
    name = name or _name_for(model)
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
    form, examined = _examined(name, given, sets, task=task, root=root)
    if sets.has_pairs and gives_plain_values(examined.facts):  # so folders such as normal and defect are its classes
        sets = sets_for(data, labels, root, may_be_pairs=False)
        form, examined = _examined(name, given, sets, task=task, root=root)

    found = examined.findings
    present = project.datasets if project else {}
    draft = Draft(
        name=name,
        given=given,
        is_task_given=task is not None,
        form=form,
        targets=wanted,
        facts=examined.facts,
        findings=found,
        labels=examined.labels,
        datasets=_named(_tables(sets, examined), name, present),
        takes_images=examined.takes_images,
        arrays=examined.arrays,
        own_decoder=None if found.is_understood else module_for(name, root),
    )
    start = read_toml_text(Path(FILE), FILE) if project else project_text(name)
    added = model_text(draft, present_datasets=present)
    text = start.rstrip("\n") + "\n\n" + added
    parse_project(text, root, *schema_parts())
    if draft.own_decoder:
        (root / f"{draft.own_decoder}.py").write_text(source_for(draft.facts.final_shapes), encoding="utf-8")
    with replacing(Path(FILE).resolve(), root) as temporary:
        temporary.write_text(text, encoding="utf-8")
    _tell(draft, added.splitlines(), sets, is_new=project is None)


def _examined(name: str, given: Model, sets: Sets, *, task: str | None, root: Path) -> tuple[str, Examined]:
    """Gives the source's format, and what the samples show of the model."""
    graph = Graph()
    source = add_source(graph, name, given, root, Lockfile(root), compiled_formats())
    with aside(graph) as build:
        form = SourceInfo.load(build.make(source.identified).files).format
        steps = TrialSteps(graph, sets, root, build.make)
        return form, examine(source, steps, build.make, task=task, decode=decode_settings(name, given, root))


def _tables(sets: Sets, examined: Examined) -> dict[str, Dataset]:
    """Keeps the labels even where they settled nothing. Only files that turned out to be none are left out."""
    if not examined.labels.are_kept:
        return sets.changed(labels=None)
    if installed_kinds()[examined.findings.task or GENERIC].is_generic:
        return sets.changed(use_labels=False)
    return sets.changed(**LABELLINGS[examined.findings.chosen("labels") or AS_GIVEN])


def _named(tables: Mapping[str, Dataset], model: str, present: Mapping[str, Dataset]) -> dict[str, Dataset]:
    """A dataset that the project has is used again."""

    def name_of(usual: str, table: Dataset) -> str:
        same = (name for name, each in present.items() if each.model_dump() == table.model_dump())
        return next(same, None) or _unused(f"{model[:50]}-{usual}" if usual in present else usual, present.__contains__)

    return {name_of(usual, table): table for usual, table in tables.items()}


def _tell(draft: Draft, lines: list[str], sets: Sets, *, is_new: bool) -> None:
    found = draft.findings
    told: list[str] = []
    if not found.is_understood:
        told += _not_understood(draft, is_new=is_new)
    elif found.settled:
        print_findings(console_on(), found)
    told += filter(None, [sets.note, draft.labels.note])
    if draft.form == "ultralytics":
        told.append("Ultralytics exports this model. It is under the AGPL-3.0, and by its terms so are the weights.")
    if problem := found.labels_problem or draft.labels.problem:
        told += ["The labels settled nothing. They are kept, and the build needs this mended:", problem]
        if found.task:
            told.append("To do without them, give the dataset `use_labels = false`.")
    elif found.doubt:
        told.append(f"The gate will give no verdict. {found.doubt} Use images of what the model was trained to see.")
    if draft.arrays is None and (len(draft.facts.inputs) > 1 or not draft.facts.image):
        inputs = ", ".join(f"{each.name} {each.source_shape}" for each in draft.facts.inputs)
        told.append(f"Nothing was tried, since one image cannot fill the model's inputs: {inputs}.")
        told.append("Give --data an .npz file with an array for each, or set a `loader` for the dataset.")
    for task, problem in found.passed_over.items():
        told += [f"The outputs also suit {task}. If that is the task, set it, and mend this:", problem]
    if found.caveat:
        told.append(f"The decoder is not shown to be right: {found.caveat}.")
    if found.task == GENERIC and not draft.is_task_given:
        told.append("No task fits the outputs, so they are compared and released as plain values. --task names one.")
    if found.task == GENERIC and draft.labels.are_kept:
        told.append(f"The labels are not used, since the task {GENERIC} reads none.")

    told.append(f"Wrote {FILE}." if is_new else f"Added {draft.name} to {FILE}.")
    dodo = Path("dodo.py")
    if not dodo.exists():
        dodo.write_text(DODO)
        told[-1] = told[-1].replace(f"Wrote {FILE}", f"Wrote {FILE} and dodo.py")
    elif b"task_edgekiln" not in dodo.read_bytes():
        told.append(f"Add to your dodo.py:\n  {DODO.splitlines()[2]}")
    if guesses := [f"  {line}" for line in lines if f"# {GUESS}" in line]:
        told += ["Check these guesses, which a build cannot always tell from the truth:", *guesses]
    told.append(
        f"Fill in {draft.own_decoder}.py, then run: doit build" if draft.own_decoder else "Then run: doit build"
    )
    print(printable("\n".join(told)))


def _not_understood(draft: Draft, *, is_new: bool) -> Iterator[str]:
    yield f"edgekiln does not know how to read {draft.name}. Its outputs are:"
    yield from (f"  {name} {shape}" for name, shape in draft.facts.final_shapes.items())
    if draft.findings.failures:
        yield "These came nearest:"
        yield from (f"  {line}" for line in draft.findings.failures)
    if draft.labels.are_read and not draft.is_task_given:
        yield "It was tried only for the kind of your labels. If it has another task, give --data the images alone."
    yield "If your images do not show what the model finds, run `init` again with some that do."
    yield "A detector's head can also be described in models.toml, with no code: see `decode.head`."
    yield "To release the outputs as plain values, run `init` again with --task generic."
    undoing = f"delete {FILE}" if is_new else f"take {draft.name} out of {FILE}"
    yield f"Before you run it again, {undoing}. Delete {draft.own_decoder}.py too."


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sides = text.rpartition("=")
    if not (name and re.fullmatch(r"[1-9]\d{0,8}([x,][1-9]\d{0,8})*", sides := sides.lower().strip("[] "))):
        raise argparse.ArgumentTypeError(f"{text!r} is not an input's name and shape, such as tokens=1x32")
    return name, tuple(map(int, re.split("[x,]", sides)))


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
