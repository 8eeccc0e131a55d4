"""The arguments of the workers that join, cut and judge a pipeline."""

from pathlib import Path
from typing import ClassVar

from toolchain.engine.step import Request
from toolchain.records.codec import Files, Json, Record
from toolchain.records.pipeline import Join
from toolchain.records.reading import Decoding, Reading
from toolchain.records.score import Score
from toolchain.validate.requests import Limits

OWN_VALIDATION = "exam/"  # among a stage's files, those of its own validation. They tell how its outputs are read
CUTS = "cuts.bin"  # its samples or their reference, which tell what rows of its outputs are pieces of one sample
CROPS = "crops/"  # as 0.png and so on. A stage has its own only if it makes its answers of their pixels


class StageRun(Record, kw_only=True):
    """One stage whose outputs are stored.

    Its files lie in a folder with its name: OWN_VALIDATION, CUTS, outputs.bin, and any tail.onnx.
    """

    name: str
    reading: Reading
    decoding: Decoding
    join: Join | None  # None for the first


class StageScores(Record, file="stage-scores.json"):
    """What the stages' own gates found, beside the pipeline's score."""

    scores: dict[str, Score]


class SettleJoin(Request, worker=".workers.recipes:settle_join"):
    pipeline: str
    stage: str
    task: str  # these two are the stage's
    contract: Path
    parent: StageRun  # on its own validation set
    files: Files
    class_names: Path | None  # the parent's
    chosen: Json  # the keys that models.toml sets


class CutCrops(Request, worker=".workers.cutting:cut_crops"):
    """Asks for a stage's crops as files, with an index.json of all, and a second index of those that calibrate."""

    FOR_CALIBRATION: ClassVar[str] = "for-calibration.json"

    index: Path  # these two are of the whole pictures
    images: Files
    earlier: list[StageRun]  # from the first stage to this one's parent
    files: Files
    stage: str
    join: Join


class JudgePipeline(Request, worker=".workers.gate:judge_pipeline"):
    pipeline: str
    index: Path  # these two are of the whole pictures
    labels: Path | None
    stages: list[StageRun]
    floats: Files
    built: Files | None  # None if nothing here can run a stage
    scores: Files  # of the stages' own gates, by their names
    gate: Limits
