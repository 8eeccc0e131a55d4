"""Makes a pipeline's answers of its stages' stored outputs, by the function that joins them on a board."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from toolchain.board import crops
from toolchain.board.answers import Answer, Scene
from toolchain.board.arrays import Tensors
from toolchain.board.crops import Crop
from toolchain.board.decoding import Settings
from toolchain.board.frames import as_frame
from toolchain.board.imaging import Pillow
from toolchain.board.joining import follow, least_score
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.files import under
from toolchain.kinds.workers.reader import reader_for
from toolchain.onnx_graph.runtime import run_tail
from toolchain.pipelines.requests import CROPS, CUTS, OWN_VALIDATION, StageRun
from toolchain.records.codec import Files
from toolchain.records.dataset import Sample
from toolchain.records.files import OUTPUTS, REFERENCE, TAIL, EvalFiles
from toolchain.records.pipeline import Join
from toolchain.validate.workers.stored import read_outputs


class StoredStage:
    """One stage's stored outputs, from which its answers are made sample by sample."""

    def __init__(self, run: StageRun, files: Files, class_names: Sequence[str] = ()) -> None:
        eval_files = EvalFiles(under(files, OWN_VALIDATION))
        self._decoding = run.decoding
        self._class_names = class_names
        self._reader = reader_for(eval_files.contract, under(eval_files, eval_files.CODE), run.reading)
        self._reader.verify(run_tail(eval_files.tail, TensorFile(eval_files[REFERENCE])))
        self._crops = under(files, CROPS)
        self._numbers = count()
        self._outputs: Iterator[Tensors] = iter(())
        if OUTPUTS in files:  # a stage that got no crop has none
            self._outputs = read_outputs(files[OUTPUTS], files.get(TAIL), self._reader, like=files[CUTS])

    def next_answers(self, width: int, height: int, min_score: float) -> list[Answer]:
        """Returns the answers for the next sample, which has this size."""
        return self._answers(next(self._outputs), width, height, min_score)

    def any_answer(self) -> Answer | None:
        """Returns the first answer of the remaining samples, however weak, to show which keys an answer has."""
        every = (self._answers(outputs, *self._reader.size, min_score=0) for outputs in self._outputs)
        return next((answers[0] for answers in every if answers), None)

    def _answers(self, outputs: Tensors, width: int, height: int, min_score: float) -> list[Answer]:
        if self._decoding.answers is None:
            named = {"decoded": self._reader.decode(outputs)} if self._decoding.own_decoder else outputs
            return [Answer(output=name, values=values) for name, values in named.items()]
        assert self._reader.picture
        written: Mapping[str, Any] = self._decoding.settings
        settings = Settings(**written)._replace(min_score=max(min_score, self._reader.settings.min_score))
        found, settings = self._reader.for_answers(outputs, settings)
        crop = self._crops.get(f"{next(self._numbers)}.png")
        scene = Scene(
            width=width,
            height=height,
            picture=self._reader.picture,
            labels=self._class_names,
            settings=settings,
            frame=as_frame(Pillow().read(crop)) if crop else None,
        )
        answers: list[Answer] = self._decoding.answers.load()(found, scene)
        return answers


class Replay:
    """Goes through a run's pictures again. It must be given each of them, in order."""

    def __init__(
        self, stages: Sequence[StageRun], files: Files, class_names: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        self.first = stages[0].name
        self.joins = {each.name: on_board(each.join) for each in stages if each.join}
        self._stages: dict[str, StoredStage] = {}
        for each in stages:
            own_files = under(files, f"{each.name}/")
            own_names = class_names.get(each.name, ()) if class_names else ()
            self._stages[each.name] = StoredStage(run=each, files=own_files, class_names=own_names)

    def answers(self, picture: Sample) -> list[Answer]:
        return self.follow(picture, self.look)

    def follow(self, picture: Sample, look: Callable[[str, Sequence[Crop]], Sequence[list[Answer]]]) -> list[Answer]:
        """Returns the next picture's answers.

        `look` stands for the later stages, and must call `self.look` for them.
        """
        width, height = size_of(picture)
        return follow(self.first_answers(picture), self.joins, look, width=width, height=height)

    def first_answers(self, picture: Sample) -> list[Answer]:
        return self._stages[self.first].next_answers(*size_of(picture), least_score(self.first, self.joins))

    def look(self, stage: str, wanted: Sequence[Crop]) -> list[list[Answer]]:
        min_score = least_score(stage, self.joins)
        return [self._stages[stage].next_answers(crop.width, crop.height, min_score) for crop in wanted]


def on_board(join: Join) -> crops.Join:
    """Returns a join as a bundle reads it from its manifest."""
    return crops.Join(**join.to_json())


def size_of(picture: Sample) -> tuple[int, int]:
    """Returns the width and height of what the first stage saw."""
    if picture.crop:
        left, top, right, bottom = picture.crop
        return right - left, bottom - top
    assert picture.size
    return picture.size
