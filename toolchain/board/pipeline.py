"""A pipeline of a bundle: models that are joined by crops, from a frame to the last answers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from toolchain.board.answers import Answer
from toolchain.board.crops import Crop, Join, cut_out
from toolchain.board.entries import PipelineEntry
from toolchain.board.frames import Frame
from toolchain.board.front_ends import FrontEnd
from toolchain.board.imaging import ImageLibrary
from toolchain.board.joining import follow, least_score
from toolchain.board.model import Job, Model
from toolchain.board.state import Carrier
from toolchain.board.stopwatch import Stopwatch

AT_ONCE = 12  # crops that are spread over the cores. A crowd's outputs are then never all in memory


class PipelineJob(NamedTuple):
    frame: Frame  # from which the crops are cut
    first: Job


class Pipeline:
    """The `Stages` of a pipeline. Its later models run in `finish`, since only the first's answers say on what."""

    def __init__(self, entry: PipelineEntry, models: Mapping[str, Model]) -> None:
        self.models = dict(models)
        self._first = entry["stages"][0]
        self._joins = {stage: Join(**entry["joins"][stage]) for stage in entry["stages"][1:]}
        self._stopwatch = Stopwatch()

    @property
    def front_ends(self) -> Sequence[FrontEnd]:
        return self.models[self._first].front_ends

    @property
    def library(self) -> ImageLibrary:
        return self.models[self._first].library

    @property
    def cores(self) -> int:
        return self.models[self._first].cores

    @property
    def changes_folder(self) -> bool:
        return any(each.changes_folder for each in self.models.values())

    def read(self, given: Any, color: str = "rgb") -> Frame:
        first = self.models[self._first]
        frame = first.frame_in(first.read(given, color))
        assert frame is not None
        return frame

    def frame_in(self, read: Frame) -> Frame:
        return read

    def check_takes_files(self) -> None:
        self.models[self._first].check_takes_files()

    def prepare(self, read: Frame) -> PipelineJob:
        with self._stopwatch.timing("crop"):
            kept = Frame(read.pixels.copy(), read.order)
        first = self.models[self._first]
        return PipelineJob(frame=kept, first=first.prepare(first.read(kept)))

    def new_state(self) -> Carrier:
        """Returns an empty state, since no stage of a pipeline may have any."""
        return Carrier([])

    def infer(self, job: PipelineJob, state: Carrier | None = None) -> Any:
        return self.models[self._first].infer(job.first)

    def finish(self, job: PipelineJob, outputs: Any, min_score: float | None = None) -> list[Answer]:
        def look(stage: str, crops: Sequence[Crop]) -> list[list[Answer]]:
            return self._look(job.frame, stage, crops, least_score(stage, self._joins, min_score))

        least = least_score(self._first, self._joins, min_score)
        answers = self.models[self._first].finish(job.first, outputs, least)
        return follow(answers, self._joins, look, width=job.frame.width, height=job.frame.height)

    def seconds(self) -> dict[str, float]:
        parts = {}
        for name, model in self.models.items():
            for part, seconds in model.seconds().items():
                parts[f"{name} {part}"] = seconds
        return {**parts, **self._stopwatch.seconds()}

    def close(self) -> None:
        for model in self.models.values():
            model.close()

    def _look(self, frame: Frame, stage: str, crops: Sequence[Crop], min_score: float) -> list[list[Answer]]:
        """Returns a stage's answers for each crop."""
        model = self.models[stage]
        answers = []
        for start in range(0, len(crops), AT_ONCE):
            with self._stopwatch.timing("crop"):
                images = [cut_out(frame, each, self._joins[stage]) for each in crops[start : start + AT_ONCE]]
            jobs = [model.prepare(model.read(each)) for each in images]
            answers += [model.finish(job, outputs, min_score) for job, outputs in zip(jobs, model.infer_all(jobs))]
        return answers
