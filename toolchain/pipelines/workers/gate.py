"""Holds a built pipeline to the float one, from each picture to the last answers. It runs no model."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from toolchain.engine.worker import tracked
from toolchain.errors import BuildError
from toolchain.pipelines.requests import JudgePipeline, StageScores
from toolchain.pipelines.workers.comparison import PipelineScoring
from toolchain.pipelines.workers.replay import Replay
from toolchain.pipelines.workers.texts import Line, labelled_lines
from toolchain.records.dataset import DatasetIndex, Labels
from toolchain.records.score import Doubt, Score
from toolchain.validate.workers.accuracy import AccuracyGate, Comparison

NEAR_CHANCE = 0.2  # of the characters
EVIDENCE = ("host", "emulator", "simulator", "device")  # from the weakest


def judge_pipeline(out: Path, request: JudgePipeline) -> str:
    stages = {name: Score.read(path) for name, path in request.scores.items()}
    StageScores(stages).save(out)
    if request.built is None:  # each such stage has `allow_unmeasured`, or its own gate would have failed
        unmeasured = ", ".join(name for name, score in stages.items() if score.value is None)
        Score(note=f"Nothing here could run {unmeasured}.", recovery=None, failures=[]).save(out)
        return "unmeasured"

    pictures = DatasetIndex.read(request.index).samples
    floats = Replay(request.stages, request.floats)
    built = Replay(request.stages, request.built)
    tasks = {each.name: each.reading.task for each in request.stages}
    scoring = PipelineScoring(tasks=tasks, joins=floats.joins, texts=_page_texts(request))
    for picture in tracked(pictures, "scoring", len(pictures)):
        scoring.add(built.answers(picture), floats.answers(picture))
    if not scoring.rows.any():
        raise BuildError(
            f"{scoring.last} gives no answer in any of the {len(pictures):,} validation pictures of the pipeline "
            f"{request.pipeline}, so there is nothing to judge.",
            f"Give {floats.first} a `validation` set that shows what the pipeline is for.",
        )

    is_float32 = all(score.precision == "float32" for score in stages.values())
    comparison = scoring.comparison([each.group for each in pictures], is_float32=is_float32)
    gate = AccuracyGate(comparison, limits=request.gate, doubt=_doubt(comparison, request), subject="pipeline")
    objection = gate.objection(_advice(stages))
    score = replace(gate.score(), evidence=_weakest_evidence(stages), failures=[objection] if objection else [])
    score.save(out)
    return f"{score.metric} {score.figure(score.value)}, float {score.figure(score.reference)}"


def _page_texts(request: JudgePipeline) -> list[list[Line]] | None:
    """Returns each picture's labelled lines, if the pipeline ends in reading them."""
    last = request.stages[-1]
    reads_first_stage = last.join is not None and last.join.parent == request.stages[0].name
    if request.labels is None or last.reading.task != "text_recognition" or not reads_first_stage:
        return None
    if request.stages[0].reading.task != "text_detection":
        return None
    pages = [labelled_lines(each) for each in Labels.read(request.labels).labels]
    if any(page is None for page in pages) or not any(line.text for page in pages for line in page or ()):
        return None
    return [page or [] for page in pages]


def _doubt(comparison: Comparison, request: JudgePipeline) -> Doubt | None:
    if not comparison.is_labelled or comparison.floats.headline > NEAR_CHANCE:
        return None
    last = request.stages[-1].name
    return Doubt(
        reason=f"The float pipeline reads {comparison.floats.headline:.1%} of the characters, near chance.",
        causes=[f"Look at the crops with `edgekiln run {request.pipeline} IMAGE`, and check the `input` of {last}."],
    )


def _advice(stages: Mapping[str, Score]) -> Iterator[str]:
    drops = ", ".join(f"{name} {score.figure(score.drop)}" for name, score in stages.items())
    yield f"Each stage keeps its own gate, with these drops: {drops}. In the pipeline, their errors add up."
    yield "Next: leave out doubtful objects, with a join's `min_score` or `min_size`, or build a stage more precisely."


def _weakest_evidence(stages: Mapping[str, Score]) -> str | None:
    given = [score.evidence for score in stages.values()]
    return min(given, key=lambda each: EVIDENCE.index(each) if each in EVIDENCE else -1)
