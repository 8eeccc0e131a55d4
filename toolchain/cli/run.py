"""`edgekiln run`: what a built variant says of a sample, beside the float model."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from toolchain.cli import Commands
from toolchain.cli.run_samples import check_files_exist, given_samples
from toolchain.config.devices import names_variant
from toolchain.config.project import FILE
from toolchain.engine.files import display_path
from toolchain.engine.graph import answered
from toolchain.errors import BuildError, suggest
from toolchain.project_graph import ProjectGraph
from toolchain.records.codec import Json
from toolchain.records.contract import Contract
from toolchain.records.dataset import DatasetIndex
from toolchain.release.candidate import ReleaseCandidate
from toolchain.release.pipelines import PipelineCandidate
from toolchain.release.sample_kinds import refuse_other_kind
from toolchain.release.showing import STAGE, showing, showing_pipeline, with_its_files
from toolchain.release.shown import ShownSample, ShownSamples
from toolchain.targets.base import Variant
from toolchain.terminal.aside import aside
from toolchain.terminal.steps import printable

MIN_SCORE = 0.25


@dataclass(frozen=True, kw_only=True)
class Shown:
    """One variant of a model or of a pipeline."""

    candidate: ReleaseCandidate | PipelineCandidate
    variant: str
    first: Variant  # of the model that is given the whole sample


def register(commands: Commands) -> None:
    command = commands.add_parser("run", help="show what a built variant and the float model make of some samples")
    command.add_argument("model", metavar="MODEL", help=f"its name in {FILE}, or that of a pipeline")
    command.add_argument(
        "files",
        metavar="FILE",
        nargs="*",
        help="what the model takes, as FILE or INPUT=FILE; or a folder or a list",
    )
    command.add_argument(
        "--text",
        dest="texts",
        action="append",
        default=[],
        help="for a model that takes text; may be repeated",
    )
    command.add_argument("--variant", help="a target or a variant, such as rknn-rk3588; default: the model's first")
    command.add_argument(
        "--min-score", type=float, help=f"of an answer that is shown; default: {MIN_SCORE}, or a pipeline's own"
    )
    command.add_argument("--json", dest="as_json", action="store_true", help="print both models' answers as JSON")
    command.set_defaults(run=run)


def run(
    model: str, files: list[str], texts: list[str], variant: str | None, min_score: float | None, as_json: bool
) -> None:
    project_graph = ProjectGraph.load(Path.cwd())
    project = project_graph.project
    shown = _chosen(project_graph, model, variant)
    if not (files or texts):
        raise BuildError(f"There is nothing to run {model} on.", "Name a file or a folder, or give a --text.")
    check_files_exist(files)
    folder = project.artifacts / model / STAGE / shown.variant
    with aside(project_graph.graph, project.info.timeout) as build:
        subject = shown.first.subject
        contract = Contract.load(build.make(subject.contract).files)
        data = given_samples(subject, contract, files=files, texts=texts, scratch=build.scratch)
        index = DatasetIndex.load(build.make(data.whole.node).files)  # a bad file is heard of before anything is built
        refuse_other_kind(index, contract, model=model, title=files[0] if files else "--text")
        if isinstance(shown.candidate, PipelineCandidate):
            variants = answered(shown.candidate.built.variants(), build.make)
            node = showing_pipeline(shown.candidate, variants, data, min_score or 0.0)
        else:
            released = answered(shown.candidate.released(), build.make)
            least = MIN_SCORE if min_score is None else min_score
            node = showing(released, data, project_graph.release, contract=contract, min_score=least)
        result = build.make(with_its_files(node))
        for name, path in result.under("pictures/").items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / name)
        samples = ShownSamples.load(result.files).samples
    if as_json:
        print(json.dumps([_as_json(each, folder) for each in samples]))
    else:
        for each in samples:
            print(printable(_in_words(each, shown, folder)))


def _as_json(sample: ShownSample, folder: Path) -> Json:
    pictures = {"picture": sample.picture, "output": sample.output}
    paths = {key: display_path(folder / name) for key, name in pictures.items() if name}
    return {**sample.about, **paths, "answers": sample.answers, "float": sample.float_answers}


def _in_words(sample: ShownSample, shown: Shown, folder: Path) -> str:
    lines = [f"{sample.title}, by {shown.variant} ({shown.first.evidence}):"]
    lines += [f"  {each}" for each in sample.lines or ["nothing"]]
    if sample.float_lines:
        lines.append("By the float model:")
        lines += [f"  {each}" for each in sample.float_lines]
    if sample.output:
        lines.append(f"The output: {display_path(folder / sample.output)}")
    if sample.picture:
        lines.append(f"Beside the float model: {display_path(folder / sample.picture)}")
    return "\n".join(lines)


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
