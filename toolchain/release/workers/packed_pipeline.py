"""Holds a packed pipeline to its gate, on a few validation pictures: the same crops, and the same answers of them.

What each stage makes of an image is checked as for any model.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from toolchain.board.answers import Answer
from toolchain.board.arrays import Array
from toolchain.board.crops import Crop, cut_out
from toolchain.board.joining import follow
from toolchain.engine.files import under
from toolchain.errors import BuildError
from toolchain.pipelines.workers.cutting import frame_of
from toolchain.pipelines.workers.findings import findings_of, last_stages, paired
from toolchain.pipelines.workers.replay import Replay
from toolchain.records.codec import Files
from toolchain.records.dataset import DatasetIndex, Sample
from toolchain.release.requests import CHECKED, STAGES, PipelineMember
from toolchain.release.workers import packed_pipeline_script
from toolchain.release.workers.packed_check import are_alike
from toolchain.release.workers.packed_pipeline_script import Case, Observation, Trial
from toolchain.release.workers.packed_run import NOT_RELEASED, run_script

OUR_FAULT = f"{NOT_RELEASED} The fault is in edgekiln, or in the plugin of a target or a task."


@dataclass(frozen=True, kw_only=True)
class Judged:
    """What passed through the pipeline in the gate, for one picture."""

    title: str
    case: Case
    images: dict[str, list[Array]]  # by stage: what it was given
    answers: list[Answer]


def check_packed_pipeline(bundle: Path, name: str, *, member: PipelineMember, facts: Files) -> None:
    """Refuses a bundle whose pipeline cuts other crops, or gives other answers, than the gate's did."""
    replay = Replay(member.stages, under(facts, STAGES))
    judged = list(_judged(replay, facts))
    trial = Trial(pipeline=name, runs=member.runs_here, cases=[each.case for each in judged])
    observations: list[Observation] | str = run_script(Path(packed_pipeline_script.__file__), bundle, trial)
    if isinstance(observations, str):
        raise BuildError(f"The pipeline {name} does not run from its bundle: {observations}", OUR_FAULT)
    for expected, seen in zip(judged, observations, strict=True):
        for stage, images in expected.images.items():
            given = seen["images"][stage]
            if len(given) != len(images) or not all(map(np.array_equal, given, images)):
                raise BuildError(
                    f"For {expected.title}, predict.py gives {stage} other crops than the gate did.", OUR_FAULT
                )
        own = seen["own_answers"]
        if not are_alike(seen["answers"], expected.answers) or not _finds_the_same(own, expected.answers, replay):
            problem = f"For {expected.title}, predict.py gives other answers of {name} than the gate judged."
            raise BuildError(problem, OUR_FAULT)


def _judged(replay: Replay, facts: Files) -> Iterator[Judged]:
    files = {int(row): path for row, path in under(facts, CHECKED).items() if row.isdecimal()}
    pictures = DatasetIndex.read(facts[CHECKED + DatasetIndex.FILE]).samples
    for row, picture in enumerate(pictures[: max(files, default=-1) + 1]):
        if row in files:
            yield _replayed(replay, picture, files[row])
        else:
            replay.answers(picture)  # the stored outputs can only be read in order


def _replayed(replay: Replay, picture: Sample, file: Path) -> Judged:
    frame = frame_of(picture, {picture.file: file})
    first = replay.first_answers(picture)
    own = {replay.first: [deepcopy(first)]}
    images = {replay.first: [frame.rgb()]}

    def look(stage: str, crops: Sequence[Crop]) -> list[list[Answer]]:
        images[stage] = [cut_out(frame, each, replay.joins[stage]).rgb() for each in crops]
        own[stage] = replay.look(stage, crops)
        return own[stage]

    answers = follow(first, replay.joins, look, width=frame.width, height=frame.height)
    case = Case(file=str(file.absolute()), crop=picture.crop, answers=own)
    return Judged(title=picture.name, case=case, images=images, answers=answers)


def _finds_the_same(own: list[Answer] | None, judged: list[Answer], replay: Replay) -> bool:
    """Says whether the stages, if they really ran, found most of the gate's objects. Another CPU rounds otherwise."""
    if own is None:
        return True
    for stage in last_stages(replay.joins):
        wanted = [each for each in findings_of(judged, stage, replay.joins) if not each.is_marginal]
        if 2 * len(paired(findings_of(own, stage, replay.joins), wanted)) < len(wanted):
            return False
    return True
