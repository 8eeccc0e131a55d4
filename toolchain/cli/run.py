"""`edgekiln run`: what a built variant says of an image, beside the float model."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from toolchain.cli import Commands
from toolchain.config.devices import names_variant
from toolchain.config.project import FILE
from toolchain.config.schema import Dataset
from toolchain.data.listing import walk
from toolchain.data.nodes import Data
from toolchain.engine.files import display_path
from toolchain.engine.graph import Node, answered
from toolchain.errors import BuildError, suggest
from toolchain.project_graph import ProjectGraph
from toolchain.release.candidate import ReleaseCandidate
from toolchain.release.pipelines import PipelineCandidate
from toolchain.release.requests import ANSWERS
from toolchain.release.showing import STAGE, showing, showing_pipeline, with_its_files
from toolchain.sources.locations import is_remote
from toolchain.sources.lockfile import Lockfile
from toolchain.targets.base import Variant
from toolchain.terminal.aside import Aside, aside
from toolchain.terminal.steps import printable

MIN_SCORE = 0.25


@dataclass(frozen=True, kw_only=True)
class Shown:
    """One variant of a model or of a pipeline."""

    candidate: ReleaseCandidate | PipelineCandidate
    variant: str
    first: Variant  # of the model that sees the whole image


def register(commands: Commands) -> None:
    command = commands.add_parser("run", help="show what a built variant and the float model make of an image")
    command.add_argument("model", metavar="MODEL", help=f"its name in {FILE}, or that of a pipeline")
    command.add_argument("images", metavar="IMAGE", nargs="+", help="an image, or a folder of them")
    command.add_argument("--variant", help="a target or a variant, such as rknn-rk3588; default: the model's first")
    command.add_argument(
        "--min-score", type=float, help=f"of an object that is shown; default: {MIN_SCORE}, or a pipeline's own"
    )
    command.add_argument("--json", dest="as_json", action="store_true", help="print both models' answers as JSON")
    command.set_defaults(run=run)


def run(model: str, images: list[str], variant: str | None, min_score: float | None, as_json: bool) -> None:
    project_graph = ProjectGraph.load(Path.cwd())
    project = project_graph.project
    shown = _chosen(project_graph, model, variant)
    for image in images:
        if is_remote(image) and len(images) > 1:
            raise BuildError(f"{image} is an address, and cannot be one of several images.", "Name it by itself.")
        if not (is_remote(image) or Path(image).exists()):
            raise BuildError(f"{image} does not exist.", "Name an image, or a folder of them.")
    with aside(project_graph.graph, project.info.timeout) as build:
        source = images[0] if len(images) == 1 else str(_gathered(images, build.scratch / "images"))
        settings = Dataset(source=source, bits=shown.first.subject.parts["validation"].data.settings.bits)
        data = Data(project_graph.graph, f"-{STAGE}", settings, project.root, Lockfile(build.scratch))
        build.make(data.whole.node)  # an image that cannot be read is heard of before anything is built
        result = build.make(with_its_files(_showing(shown.candidate, data, project_graph, build, min_score)))
        folder = project.artifacts / model / STAGE / shown.variant
        for name, path in result.under("pictures/").items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / name)
        entries = [
            each | {key: display_path(folder / each[key]) for key in ("picture", "output") if key in each}
            for each in result.json(ANSWERS)
        ]
    if as_json:
        print(json.dumps([{key: value for key, value in each.items() if key != "words"} for each in entries]))
        return
    for each in entries:
        lines = [f"{each['image']}, by {shown.variant} ({shown.first.evidence}):"]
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


def _chosen(project_graph: ProjectGraph, name: str, wanted: str | None) -> Shown:
    """Gives the first variant of a model or a pipeline that fits, and can be built here if any can."""
    project = project_graph.project
    own = [
        Shown(candidate=each, variant=each.variant.name, first=each.variant)
        for each in project_graph.candidates
        if each.model == name
    ]
    own += [
        Shown(candidate=each, variant=each.variant, first=next(iter(each.stages.values())).variant)
        for each in project_graph.pipelines
        if each.name == name
    ]
    if not own:
        raise BuildError(f"{FILE} has no model {name!r}. {suggest(name, [*project.models, *project.pipelines])}")
    fitting = [each for each in own if names_variant((wanted or "*").lower(), each.candidate.target, each.variant)]
    if not fitting:
        raise BuildError(f"{name} has no variant {wanted!r}. {suggest(wanted or '', (each.variant for each in own))}")
    return min(fitting, key=lambda each: bool(each.candidate.skipped))


def _showing(
    candidate: ReleaseCandidate | PipelineCandidate,
    images: Data,
    project_graph: ProjectGraph,
    build: Aside,
    min_score: float | None,
) -> Node:
    if isinstance(candidate, PipelineCandidate):
        return showing_pipeline(candidate, answered(candidate.built.variants(), build.make), images, min_score or 0.0)
    variant = answered(candidate.released(), build.make)
    return showing(variant, images, project_graph.release, MIN_SCORE if min_score is None else min_score)
