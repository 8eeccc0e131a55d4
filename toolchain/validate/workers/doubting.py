"""Doubts the float model, once for all its variants. Agreeing with one that is fed or read wrongly proves nothing."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from toolchain.board.arrays import Tensors
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.worker import tracked
from toolchain.errors import BuildError
from toolchain.kinds.workers.metric import Measure
from toolchain.kinds.workers.reader import OutputReader
from toolchain.records.score import Doubt, Examined
from toolchain.validate.requests import DoubtFloatModel
from toolchain.validate.workers.backgrounds import check_backgrounds
from toolchain.validate.workers.fed_pixels import pixels_of
from toolchain.validate.workers.feeding_search import FeedingSearch, trial_rows, what_it_scores
from toolchain.validate.workers.feedings import FloatModel
from toolchain.validate.workers.moving import MovingTrial
from toolchain.validate.workers.numbering import renumberings
from toolchain.validate.workers.picture_outputs import doubt_of_pictures
from toolchain.validate.workers.recording_evaluator import evaluator_for

TRIED_SAMPLES = 16  # on which another decoder or scale is tried, to explain a doubt
MOVED_SAMPLES = 32
LISTED = 3
MISFIT = "The float model's answers do not fit the labels."
JUMP = 5  # times a clear gain, for another decoder to be named
CHECK_PICTURES = "Check the images, and `color`, `resize`, `scale`, `mean` and `std` in the model's `input` table."
CHECK_SOUND = (
    "Check that the recordings hold what the model listens for, and that `rate`, `window`, `hop` and any `preset` "
    "in its `feed` table are as in training. A model that takes 16-bit units needs `scale = 32768`."
)
CHECK_SPANS = "If it answers only once a word has ended, label whole files, and not spans of time."
CHECK_FILES = (
    "A file's label is held against its windows together. For short events in long files, label spans of time."
)
CHECK_SAMPLES = "Check that the samples are like those that the model was trained on, and are prepared as those were."


def doubt_float_model(out: Path, request: DoubtFloatModel) -> str:
    """Writes what speaks against the float model, if anything does."""
    doubt = FloatModelCheck(request).doubt()
    Examined(doubt=doubt).save(out)
    return doubt.reason if doubt else "nothing speaks against the float model"


class FloatModelCheck:
    """Looks for signs that the float model is fed or read wrongly, and for the settings that would mend that."""

    def __init__(self, request: DoubtFloatModel) -> None:
        self._request = request
        self._evaluator = evaluator_for(request.data, request.scoring)
        self._rows = trial_rows(self._evaluator)
        self._few = sorted(self._rows[:TRIED_SAMPLES])
        self._model = FloatModel(request, self._evaluator) if FloatModel.can_run(request, self._evaluator) else None

    def doubt(self) -> Doubt | None:
        baseline = self._evaluator.baseline()
        if self._evaluator.windows is not None:
            doubt = self._of_recordings(baseline)
        elif self._evaluator.labels:
            doubt = self._by_labels(baseline)
        else:
            doubt = self._without_labels(baseline)
        if doubt and not doubt.causes:
            return replace(doubt, causes=[f"None of the usual causes fits. {self._what_to_check()}"])
        return doubt

    def _what_to_check(self) -> str:
        """Says which settings to check. A wrong decoder looks just like wrong images, so it is named first."""
        decoder = self._evaluator.reader.decoder
        if decoder is None:
            return self._what_to_check_of_inputs()
        return f'`decoder = "{decoder}"` may not be the one for this model. {self._what_to_check_of_inputs()}'

    def _what_to_check_of_inputs(self) -> str:
        evaluator = self._evaluator
        if evaluator.contract.sound is None:
            return CHECK_PICTURES if evaluator.contract.picture else CHECK_SAMPLES
        if evaluator.labels is None or evaluator.windows == len(evaluator):
            return CHECK_SOUND
        return f"{CHECK_SOUND} {CHECK_SPANS if evaluator.labels.spans else CHECK_FILES}"

    def _of_recordings(self, baseline: Measure) -> Doubt | None:
        """Doubts by the stored outputs alone. Other feedings are tried on single samples, which these are not."""
        labels = self._evaluator.labels
        numberings = list(renumberings(baseline.confusions, labels.offset)) if labels else []
        if baseline.doubt or numberings:
            return Doubt(reason=baseline.doubt or MISFIT, causes=numberings)
        return None

    def _by_labels(self, baseline: Measure) -> Doubt | None:
        evaluator = self._evaluator
        assert evaluator.labels
        check_backgrounds(self._request.data, evaluator.samples, evaluator.references(), evaluator.reader)
        numberings = list(renumberings(baseline.confusions, evaluator.labels.offset))
        if baseline.doubt or numberings:
            reason = baseline.doubt or MISFIT
            return Doubt(reason=reason, causes=[*numberings, *self._better_decoder(), *self._best_feeding()])
        could_be_better = baseline.headline <= baseline.scale.best - baseline.scale.clear_gain
        if self._model is None or not could_be_better:
            return None
        search = FeedingSearch(self._model, evaluator)
        winner = search.clearly_better(self._model.likely_changes())
        if winner is None:
            return None
        best = search.clearly_better(self._model.refinements(winner.feeding)) or winner
        return Doubt(reason="The float model does clearly better when it is fed otherwise.", causes=[str(best)])

    def _without_labels(self, baseline: Measure) -> Doubt | None:
        if baseline.doubt:
            mended = [*self._decoders_without_doubt(), *self._feedings_without_doubt()]
            # Nothing says which of several is right.
            causes = [f"With {change}, that is not so on {len(self._few)} samples." for change in mended[:LISTED]]
            return Doubt(reason=baseline.doubt, causes=causes)
        return self._by_pictures() or self._by_movement()

    def _by_pictures(self) -> Doubt | None:
        """Doubts a `generic` model that gives a picture, unless the user's own metric judges it."""
        evaluator = self._evaluator
        if not (evaluator.reader.reading.is_generic and evaluator.contract.picture) or self._request.scoring.own_metric:
            return None
        pixels = (pixels_of(each, evaluator.contract)[0] for each in TensorFile(self._request.samples))
        return doubt_of_pictures(islice(zip(pixels, evaluator.references(), strict=True), TRIED_SAMPLES))

    def _best_feeding(self) -> Iterator[str]:
        if self._model is None:
            return
        if winner := FeedingSearch(self._model, self._evaluator).clearly_better(self._model.all_changes()):
            yield str(winner)

    def _by_movement(self) -> Doubt | None:
        """Doubts a detector whose boxes stay behind, or change their size, when the image is moved."""
        reader = self._evaluator.reader
        if not (self._model and self._model.can_move and self._request.movement and reader.has_answers):
            return None
        trial = MovingTrial(self._model, rows=self._rows[:MOVED_SAMPLES], check=self._request.movement.load())
        worst = trial.worst_check(reader)
        if worst.passed:
            return None
        causes = []
        for decoder, other in self._other_readers(trial.unmoved):
            mended = trial.worst_check(other)
            if mended.count and mended.value >= mended.least:
                causes.append(f'With `decoder = "{decoder}"`, {mended.value:.0%} do.')
        return Doubt(
            reason=f"When an image is moved, only {worst.value:.0%} of the float model's {worst.count:,} "
            f"{worst.name} move with it and keep their size.",
            causes=causes or ["No `decoder` of edgekiln's reads these outputs. Write your own, as module:function."],
        )

    def _whole_outputs(self) -> dict[int, Tensors]:
        """Returns the float model's outputs for a few samples. Where only their digests are stored, it runs again."""
        stored = {row: each for row, each in enumerate(self._evaluator.whole_references()) if row in self._few}
        if len(stored) == len(self._few) or not self._model:
            return stored
        outputs = self._model.outputs(self._model.samples(self._few), self._model.declared)
        return dict(zip(self._few, outputs, strict=True))

    def _other_readers(self, outputs: list[Tensors]) -> Iterator[tuple[str, OutputReader]]:
        """Yields each other built-in decoder that can read these outputs."""
        reader = self._evaluator.reader
        if reader.built_in is None:
            return
        tried = [] if "head" in reader.reading.settings else [reader.built_in]
        for name, decoder in reader.reading.decoders.items():
            if decoder in tried or decoder.resize != reader.built_in.resize:  # the samples were framed for this one
                continue
            tried.append(decoder)
            other = reader.reading_as(name)
            try:
                other.verify(outputs)
            except BuildError:
                continue
            yield name, other

    def _plausible_decoders(self, floats: dict[int, Tensors]) -> Iterator[tuple[str, Measure]]:
        """Yields each other decoder that leaves no doubt, as it is written in TOML, with what it scores."""
        for name, reader in self._other_readers(list(floats.values())):
            if (measure := self._measured(floats, reader)) and not measure.doubt:
                yield f'`decoder = "{name}"`', measure

    def _better_decoder(self) -> Iterator[str]:
        floats = self._whole_outputs()
        before = self._measured(floats, self._evaluator.reader)
        if before is None:
            return
        measures = dict(self._plausible_decoders(floats))
        if not measures:
            return
        change = max(measures, key=lambda each: measures[each].headline)
        after = measures[change]
        if after.headline >= before.headline + JUMP * before.scale.clear_gain:
            yield what_it_scores(change, after, declared=before, samples=len(floats))

    def _decoders_without_doubt(self) -> Iterator[str]:
        floats = self._whole_outputs()
        if (before := self._measured(floats, self._evaluator.reader)) and before.doubt:
            yield from (change for change, _ in self._plausible_decoders(floats))

    def _feedings_without_doubt(self) -> Iterator[str]:
        if self._model is None:
            return
        samples = self._model.samples(self._few)
        feedings = self._model.other_values()
        for feeding in tracked(feedings, "trying other inputs", len(feedings)):
            floats = dict(zip(samples, self._model.outputs(samples, feeding), strict=True))
            if (measure := self._measured(floats, self._evaluator.reader)) and not measure.doubt:
                yield str(feeding)

    def _measured(self, floats: dict[int, Tensors], reader: OutputReader) -> Measure | None:
        """Scores the float model on a few samples. Returns None if they cannot be read, or have no labelled object."""
        try:
            reader.verify(floats.values())
            return self._evaluator.baseline_of(floats, reader)
        except BuildError:
            return None
