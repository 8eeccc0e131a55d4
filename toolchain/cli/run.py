"""`edgekiln run`: what a built variant says of an image, beside the float model."""

import json
import os
import shutil
from pathlib import Path

from toolchain.cli import Commands
from toolchain.config.devices import names_variant
from toolchain.config.project import FILE
from toolchain.config.schema import Dataset
from toolchain.data.listing import walk
from toolchain.data.nodes import Data
from toolchain.engine.files import display_path
from toolchain.engine.graph import answered
from toolchain.errors import BuildError, suggest
from toolchain.project_graph import ProjectGraph
from toolchain.release.candidate import ReleaseCandidate
from toolchain.release.showing import STAGE, showing
from toolchain.sources.locations import is_remote
from toolchain.sources.lockfile import Lockfile
from toolchain.targets.base import Variant
from toolchain.terminal.aside import Aside, aside
from toolchain.terminal.steps import printable


def register(commands: Commands) -> None:
    command = commands.add_parser("run", help="show what a built variant and the float model make of an image")
    command.add_argument("model", metavar="MODEL", help=f"its name in {FILE}")
    command.add_argument("images", metavar="IMAGE", nargs="+", help="an image, or a folder of them")
    command.add_argument("--variant", help="a target or a variant, such as rknn-rk3588; default: the model's first")
    command.add_argument("--min-score", type=float, default=0.25, help="of an object that is shown; default: 0.25")
    command.add_argument("--json", dest="as_json", action="store_true", help="print both models' answers as JSON")
    command.set_defaults(run=run)


def run(model: str, images: list[str], variant: str | None, min_score: float, as_json: bool) -> None:
    project_graph = ProjectGraph.load(Path.cwd())
    project, candidate = project_graph.project, _candidate(project_graph, model, variant)
    for image in images:
        if is_remote(image) and len(images) > 1:
            raise BuildError(f"{image} is an address, and cannot be one of several images.", "Name it by itself.")
        if not (is_remote(image) or Path(image).exists()):
            raise BuildError(f"{image} does not exist.", "Name an image, or a folder of them.")
    with aside(project_graph.graph, project.info.timeout) as build:
        source = images[0] if len(images) == 1 else str(_gathered(images, build.scratch / "images"))
        settings = Dataset(source=source, bits=candidate.variant.subject.parts["validation"].data.settings.bits)
        data = Data(project_graph.graph, f"-{STAGE}", settings, project.root, Lockfile(build.scratch))
        build.make(data.whole.node)  # an image that cannot be read is heard of before anything is built
        result = build.make(showing(_released(candidate, build), data, project_graph.release, min_score))
        folder = project.artifacts / model / STAGE / candidate.variant.name
        for name, path in result.under("pictures/").items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / name)
        shown = [
            each | {key: display_path(folder / each[key]) for key in ("picture", "output") if key in each}
            for each in result.json("answers.json")
        ]
    if as_json:
        print(json.dumps([{key: value for key, value in each.items() if key != "words"} for each in shown]))
        return
    for each in shown:
        lines = [f"{each['image']}, by {candidate.variant.name} ({candidate.variant.evidence}):"]
        lines += [f"  {words}" for words in each["words"] or ["nothing"]]
        if "output" in each:
            lines.append(f"The output: {each['output']}")
        print(printable("\n".join([*lines, f"Beside the float model: {each['picture']}"])))


def _gathered(images: list[str], folder: Path) -> Path:
    """Links to them all, named from the folder that they share, so that the variant is started only once."""
    paths = [Path(os.path.abspath(each)) for each in images]  # noqa: PTH100 - a link keeps its own name
    files = {file for path in paths for file in (walk(path).values() if path.is_dir() else [path])}
    shared = os.path.commonpath([path.parent for path in paths])
    folder.mkdir()
    for file in files:
        (link := folder / file.relative_to(shared)).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file)
    return folder


def _candidate(project_graph: ProjectGraph, model: str, wanted: str | None) -> ReleaseCandidate:
    if not (own := [each for each in project_graph.candidates if each.model == model]):
        raise BuildError(f"{FILE} has no model {model!r}. {suggest(model, project_graph.project.models)}")
    if not (
        fitting := [each for each in own if names_variant((wanted or "*").lower(), each.target, each.variant.name)]
    ):
        raise BuildError(f"{model} has no variant {wanted!r}. {suggest(wanted or '', (e.variant.name for e in own))}")
    return min(fitting, key=lambda each: bool(each.skipped))


def _released(candidate: ReleaseCandidate, build: Aside) -> Variant:
    """The try that `fallback` chose, or else the declared one."""
    return answered(candidate.chosen(), build.make) if candidate.chosen else candidate.variant
