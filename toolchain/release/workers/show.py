"""A variant's answers for some samples, beside the float model's: in words, in JSON, and where it can in a picture."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple, cast

import numpy as np

from toolchain.board.answers import Answer, Span, as_json, as_truncated, in_words, span_as_json
from toolchain.board.arrays import Tensors
from toolchain.board.charts import chart_of
from toolchain.board.entries import DecodingEntry, TensorEntry
from toolchain.board.frames import Frame, as_frame
from toolchain.board.imaging import Pillow
from toolchain.board.interpreter import Interpreter
from toolchain.board.placement import NO_PICTURE
from toolchain.board.text import TextReader, as_text
from toolchain.board.timeline import LISTED_WINDOWS, summary_of
from toolchain.data.columns import inputs_by_file, places_of
from toolchain.data.usercode import load_function
from toolchain.data.workers.images import decode
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.onnx_graph.runtime import run_tail
from toolchain.records.codec import Json
from toolchain.records.dataset import DatasetIndex, Sample, Texts
from toolchain.records.files import OUTPUTS, REFERENCE, TAIL, read_class_names
from toolchain.release.requests import Show
from toolchain.release.shown import ShownSample
from toolchain.release.workers.shown_pictures import painted, save_shown, shown_image, write_picture

LONGEST_TITLE = 60  # characters of a text


class Rows(NamedTuple):
    """One sample's rows: one, the pieces of a picture, or the steps of a recording."""

    fed: list[Tensors]
    floats: list[Tensors]  # the float model's final outputs
    built: list[Tensors]


def show(out: Path, request: Show) -> None:
    """Writes ShownSamples, and the pictures under pictures/."""
    showing = _Showing(out, request)
    samples = DatasetIndex.read(request.index).samples
    save_shown(out, [showing.shown(sample, rows) for sample, rows in zip(samples, _rows(request), strict=True)])


def _rows(request: Show) -> Iterator[Rows]:
    stored = TensorFile(request.samples)
    fed = iter(stored)
    floats = iter(run_tail(request.reference.tail, TensorFile(request.reference[REFERENCE])))
    built = iter(run_tail(request.run.get(TAIL), TensorFile(request.run[OUTPUTS])))
    lengths = [each.runs for each in stored.cuts] if stored.cuts else map(len, stored.recording_rows)
    for length in lengths:
        yield Rows(
            fed=list(islice(fed, length)), floats=list(islice(floats, length)), built=list(islice(built, length))
        )


class _Showing:
    """Shows each sample in the way that suits the model's inputs."""

    def __init__(self, out: Path, request: Show) -> None:
        self._out = out
        self._request = request
        self._contract = request.reference.contract
        self._places = places_of(self._contract.given_inputs, DatasetIndex.read(request.index).columns)
        self._texts = Texts.read(request.texts).by_sample if request.texts else {}
        inputs = [cast(TensorEntry, each.to_json()) for each in self._contract.inputs]
        self._tokenize = TextReader(request.tokenizer, inputs) if request.tokenizer and self._texts else None
        self._interpret = Interpreter(
            cast(DecodingEntry, request.decoding.to_json()),
            self._contract.picture or NO_PICTURE,
            labels=read_class_names(request.labels),
            load_own=partial(load_function, code=request.code),
            inputs=inputs,
        )

    def shown(self, sample: Sample, rows: Rows) -> ShownSample:
        if any(each.sound for each in self._contract.inputs):
            shown = self._of_sound(sample, rows)
        elif self._contract.state_outputs and sample.clip is None:  # a clip's frames are samples of their own
            shown = self._of_steps(sample, rows)
        elif self._contract.picture:
            shown = self._of_picture(sample, rows)
        else:
            shown = self._in_words(sample, rows)
        if sample.row is None:
            return shown
        names = [first.name for first, *_ in inputs_by_file(self._contract.given_inputs)]
        files = {name: sample.files[self._places[name]].file for name in names}
        return replace(shown, title=" + ".join(files.values()), about={**shown.about, "inputs": files})

    def _of_picture(self, sample: Sample, rows: Rows) -> ShownSample:
        frame = self._frame(sample, rows.fed[0])
        assert frame is not None
        theirs = self._answers(rows.floats, rows.fed, frame)
        ours = self._answers(rows.built, rows.fed, frame)
        image = frame.rgb()
        panels = [painted(image, theirs, "float"), painted(image, ours, self._request.variant)]
        return shown_image(self._out, sample.name, image, ours=ours, theirs=theirs, panels=panels)

    def _of_sound(self, sample: Sample, rows: Rows) -> ShownSample:
        theirs = self._spans(sample, rows.floats, rows.fed)
        ours = self._spans(sample, rows.built, rows.fed)
        shown = ShownSample(
            title=sample.name,
            about={"sound": sample.name},
            answers=list(map(span_as_json, ours)),
            float_answers=list(map(span_as_json, theirs)),
            lines=list(summary_of(ours, task=self._request.task)),
            float_lines=list(summary_of(theirs, task=self._request.task)),
        )
        with suppress(ValueError):  # its answers are no scores
            chart = chart_of({"float": theirs, self._request.variant: ours}, Pillow())
            picture = write_picture(self._out, PurePosixPath(f"{sample.name}.png"), chart)
            return replace(shown, picture=picture, float_lines=[])
        return shown

    def _of_steps(self, sample: Sample, rows: Rows) -> ShownSample:
        theirs = self._steps(rows.floats, rows.fed)
        ours = self._steps(rows.built, rows.fed)
        return ShownSample(
            title=sample.name,
            about={"recording": sample.name},
            answers=_steps_as_json(ours),
            float_answers=_steps_as_json(theirs),
            lines=_steps_in_words(ours),
            float_lines=_steps_in_words(theirs),
        )

    def _in_words(self, sample: Sample, rows: Rows) -> ShownSample:
        theirs = self._answers(rows.floats, rows.fed, None)
        ours = self._answers(rows.built, rows.fed, None)
        title = sample.name
        about: Json = {"array": sample.name}
        if self._tokenize:
            text = as_text(self._texts[sample.name])
            title = f"{text!r:.{LONGEST_TITLE}}"
            about = {"text": text}
            if self._tokenize(text).truncated:
                theirs = as_truncated(theirs)
                ours = as_truncated(ours)
        return ShownSample(
            title=title,
            about=about,
            answers=list(map(as_json, ours)),
            float_answers=list(map(as_json, theirs)),
            lines=list(map(in_words, ours)),
            float_lines=list(map(in_words, theirs)) or ["nothing"],
        )

    def _spans(self, sample: Sample, outputs: Sequence[Tensors], fed: Sequence[Tensors]) -> list[Span]:
        spec = next(each for each in self._contract.inputs if each.sound)
        sound = spec.sound
        assert sound
        duration = sample.files[self._places[spec.name]].seconds or np.inf
        spans = []
        for number, answers in enumerate(self._steps(outputs, fed)):
            start = number * sound.hop
            end = min((start + sound.window) / sound.rate, duration)
            spans.append(Span(start=start / sound.rate, end=end, answers=answers))
        return spans

    def _steps(self, outputs: Sequence[Tensors], fed: Sequence[Tensors]) -> list[list[Answer]]:
        """Returns the answers for each step of a recording. Their places are in the pixels of the model's input."""
        return [self._answers([each], [row], self._fed_frame(row)) for each, row in zip(outputs, fed, strict=True)]

    def _answers(self, outputs: Sequence[Tensors], fed: Sequence[Tensors], frame: Frame | None) -> list[Answer]:
        width = frame.width if frame else 0
        height = frame.height if frame else 0
        return self._interpret.pieces(outputs, width, height, self._request.min_score, frame=frame, fed=fed)

    def _frame(self, sample: Sample, row: Tensors) -> Frame | None:
        """Returns a sample's first picture: its image file, or else the pixels that the model was fed."""
        spec = next(each for each in self._contract.inputs if each.picture)
        file = sample.files[self._places[spec.name]]
        if file.file not in self._request.image:
            return self._fed_frame(row)
        return as_frame(np.asarray(decode(self._request.image[file.file], file.file, file.bits or 16)))

    def _fed_frame(self, row: Tensors) -> Frame | None:
        for spec in self._contract.inputs:
            if spec.picture:
                return as_frame(row[spec.name][0], spec.picture.color)
        return None


def _steps_as_json(steps: Sequence[list[Answer]]) -> list[Json]:
    return [{"step": number, "answers": list(map(as_json, answers))} for number, answers in enumerate(steps)]


def _steps_in_words(steps: Sequence[list[Answer]]) -> list[str]:
    lines = []
    for number, answers in enumerate(steps[:LISTED_WINDOWS]):
        lines.append(f"step {number}: {'; '.join(map(in_words, answers)) or 'nothing'}")
    if len(steps) > LISTED_WINDOWS:
        lines.append(f"and {len(steps) - LISTED_WINDOWS:,} more steps, which --json gives")
    return lines
