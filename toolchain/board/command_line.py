"""The command line of a bundle's predict.py."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from time import perf_counter
from typing import Any, TextIO

import numpy as np

from toolchain.board.answers import Answer, Span, as_json, in_words, span_as_json
from toolchain.board.arguments import (
    STANDARD_INPUT,
    Sample,
    UsageError,
    is_moving,
    kinds_in,
    paired,
    parser,
    samples_in,
)
from toolchain.board.arrays import Array
from toolchain.board.front_ends import rows_in
from toolchain.board.hints import Protocol
from toolchain.board.predictor import BundlePredictor
from toolchain.board.rows import is_array_file
from toolchain.board.streaming import streamed
from toolchain.board.timeline import summary_of
from toolchain.board.video import CODECS, Video, VideoWriter

INTERRUPTED = 130  # the exit status after Ctrl-C
STDOUT = 1
STDERR = 2
LIVE_BLOCK = 4096  # the most bytes of live sound that are read at a time


class PredictorClass(Protocol):
    def __call__(self, model: str | None, unit: str | None) -> BundlePredictor: ...


def main(predictor_class: PredictorClass, folder: Path) -> int:
    """Runs the command line of the bundle in this folder, and returns its exit status."""
    kinds = kinds_in(folder)
    arguments = parser(kinds)
    options = arguments.parse_intermixed_args()
    if not (options.sources or options.text):
        arguments.error("name a SOURCE, or give a --text" if "text" in kinds else "name a SOURCE")
    try:
        with _own_stdout() as out:
            with _errors_about("the model"):
                predictor = predictor_class(options.model, options.unit)
            with predictor:
                _Command(predictor=predictor, options=options, out=out).run()
    except UsageError as error:
        arguments.error(str(error))
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # a reader such as `head` has had enough
        pass
    return 0


class _Command:
    """One call of predict.py."""

    def __init__(self, predictor: BundlePredictor, options: argparse.Namespace, out: TextIO) -> None:
        self._predictor = predictor
        self._options = options
        self._out = out
        texts = paired(options.text, options.pair)
        self._samples = samples_in(options.sources, texts, predictor.stages.front_ends)
        takes_only_images = all(each.kind == "image" for each in predictor.stages.front_ends)
        self._has_video = takes_only_images and any(map(is_moving, self._samples))
        self._is_live = predictor.takes_sound and STANDARD_INPUT in options.sources

    def run(self) -> None:
        self._check_options()
        if self._has_video:
            self._watch(self._samples[0])
        elif self._is_live:
            self._listen()
        elif self._predictor.takes_sound:
            for sample in self._samples:
                self._hear(sample)
        elif all(isinstance(each.given, str) and each.files and is_array_file(each.given) for each in self._samples):
            for sample in self._samples:
                self._go_through_rows(sample)
        else:
            self._answer_each()

    def _check_options(self) -> None:
        options = self._options
        if self._has_video and len(self._samples) > 1:
            raise UsageError("name one video or camera, or only images")
        if options.frames is not None and (options.frames < 1 or not self._has_video):
            raise UsageError("--frames takes 1 or more, for a video or a camera")
        if self._is_live and (len(options.sources) > 1 or options.text or options.draw):
            raise UsageError("live sound goes alone, to a model with one input, and is not drawn")
        if self._is_live != (options.rate is not None):
            raise UsageError("live sound needs both - and --rate. A file states its own rate")
        if not options.draw:
            return
        obstacle = self._predictor.why_not_drawn()
        if obstacle:
            raise UsageError(f"--draw: {obstacle}")
        noun = "video" if self._has_video else "image"
        if self._predictor.takes_sound:
            noun = "sound"
        if len(self._samples) > 1:
            raise UsageError(f"--draw takes one {noun}")
        if Path(options.draw).resolve() in [Path(each).resolve() for each in self._samples[0].files]:
            raise UsageError(f"--draw would write over the {noun}")
        if self._has_video and Path(options.draw).suffix.lower() not in CODECS:
            raise UsageError(f"for a video, the file of --draw ends in one of {', '.join(CODECS)}")

    def _answer_each(self) -> None:
        """Prints the answers for each sample. To a model with state, they are the frames of one stream."""
        with closing(self._stream([each.given for each in self._samples])) as found:
            for sample in self._samples:
                with _errors_about(sample.title):
                    answers = next(found)
                self._print(sample.title, sample.about, answers)
        self._draw(self._samples[0].given, answers)

    def _go_through_rows(self, sample: Sample) -> None:
        """Prints the answers for each sample in a file of arrays. To a model with state, the file is one stream."""
        with _errors_about(sample.title):
            rows = rows_in(sample.given, self._predictor.stages.front_ends)
            for row, answers in enumerate(self._stream(rows)):
                if len(rows) == 1:
                    self._print(sample.title, sample.about, answers)
                else:
                    self._print(f"{sample.title}, row {row}", {**sample.about, "row": row}, answers)
        self._draw(rows[-1], answers)

    def _hear(self, sample: Sample) -> None:
        """Prints the answers for a recording: in JSON for each window, and otherwise summed up."""
        with _errors_about(sample.title):
            spans: Iterable[Span] = self._stream(sample.given)
            if self._options.draw:
                spans = list(spans)
            if self._options.json:
                self._write(json.dumps({**sample.about, "answers": list(map(span_as_json, spans))}))
            else:
                lines = list(self._summary(spans))
                self._write("\n  ".join([sample.title, *lines]))
        self._draw(sample.given, spans)

    def _listen(self) -> None:
        """Prints the answers for live sound as they come: in JSON for each window, and otherwise each change."""
        with _errors_about("the live sound"), closing(self._stream(_live_sound())) as spans:
            lines: Iterable[str]
            if self._options.json:
                lines = (json.dumps({"sound": STANDARD_INPUT, "answers": [span_as_json(each)]}) for each in spans)
            else:
                lines = self._summary(spans)
            for line in lines:
                self._write(line)

    def _watch(self, sample: Sample) -> None:
        """Prints the answers for each frame of a video, or of one for each input, and then the speed."""
        stages = self._predictor.stages
        options = self._options
        count = 0
        with _errors_about(sample.title), ExitStack() as stack:
            stages.check_takes_files()
            videos = [Video(each) for each in sample.files]
            writer = stack.enter_context(closing(VideoWriter(options.draw, videos[0].rate))) if options.draw else None
            frames = islice(zip(*videos) if len(videos) > 1 else videos[0], options.frames)
            found = streamed(stages, frames, options.min_score, color="bgr", keeps_frames=bool(writer))
            stack.callback(found.close)
            started = perf_counter()
            try:
                for frame, answers in found:
                    self._print(f"{sample.title}, frame {count}", {"video": sample.title, "frame": count}, answers)
                    if writer:
                        with videos[0].stopwatch.timing("draw"):
                            writer.add(self._predictor.painted(frame, answers, color="bgr"))
                    count += 1
            finally:  # however it ends
                if count:
                    parts = {"read": 0.0, **stages.seconds(), **videos[0].stopwatch.seconds()}
                    cores = 1 if self._predictor.has_state else stages.cores
                    print(_speed(count, perf_counter() - started, parts, cores), file=sys.stderr)

    def _stream(self, source: Any) -> Any:
        return self._predictor.stream(source, self._options.min_score, rate=self._options.rate)

    def _summary(self, spans: Iterable[Span]) -> Iterator[str]:
        return summary_of(spans, task=self._predictor.entry.get("task"), is_live=self._is_live)

    def _draw(self, given: Any, answers: Any) -> None:
        if self._options.draw:
            with _errors_about(self._options.draw):
                self._predictor.draw(given, answers, self._options.draw)

    def _print(self, title: str, about: Mapping[str, object], answers: Sequence[Answer]) -> None:
        """Prints the answers for one sample or frame."""
        if self._options.quiet:
            return
        if self._options.json:
            self._write(json.dumps({**about, "answers": list(map(as_json, answers))}))
        else:
            lines = list(map(in_words, answers)) or ["nothing"]
            self._write("\n  ".join([title, *lines]))

    def _write(self, text: str) -> None:
        if not self._options.quiet:
            self._out.write(text + "\n")


def _live_sound() -> Iterator[Array]:
    """Yields the 16-bit samples on standard input as they come.

    It reads the descriptor itself: Python cannot end while another thread waits in `sys.stdin`.
    """
    rest = b""
    for block in iter(lambda: os.read(sys.stdin.fileno(), LIVE_BLOCK), b""):
        data = rest + block
        whole = len(data) // 2 * 2
        rest = data[whole:]
        yield np.frombuffer(data[:whole], "<i2")


def _speed(frames: int, seconds: float, parts: Mapping[str, float], cores: int) -> str:
    """Describes a video's speed. Its parts overlap, so they add up to more than a frame's share of the time."""
    times = ", ".join(f"{part} {1000 * taken / frames:.1f}" for part, taken in parts.items())
    return (
        f"{frames / seconds:.1f} frames per second: {frames:,} in {seconds:.1f} s, with up to {cores} in the network\n"
        f"Milliseconds for a frame: {times}"
    )


@contextmanager
def _own_stdout() -> Iterator[TextIO]:
    """Keeps stdout for the answers, which go out line by line. Rockchip's libraries log there, and get stderr."""
    is_taken = sys.stdout is not sys.__stdout__  # by a program that calls this one
    if is_taken:
        yield sys.stdout
        return
    with os.fdopen(os.dup(STDOUT), "w", buffering=1, encoding=sys.stdout.encoding, errors="backslashreplace") as out:
        os.dup2(STDERR, STDOUT)
        try:
            yield out
        finally:
            sys.stdout.flush()
            os.dup2(out.fileno(), STDOUT)


@contextmanager
def _errors_about(subject: str) -> Iterator[None]:
    """Ends the program on any error, with a line that names its subject."""
    try:
        yield
    except BrokenPipeError:
        raise
    except ImportError as error:
        raise SystemExit(f"predict.py cannot start: {error}. README.md says what it needs.") from None
    except Exception as error:  # vendors' errors share no base class
        raise SystemExit(f"error: {subject}: {error}") from None
