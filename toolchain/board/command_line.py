"""The command line of a bundle's predict.py."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from time import perf_counter
from typing import TextIO

from toolchain.board.answers import Answer, as_json, in_words
from toolchain.board.interpreter import SHOWN
from toolchain.board.predictor import BundlePredictor
from toolchain.board.streaming import streamed
from toolchain.board.video import CODECS, Video, VideoWriter, is_video

INTERRUPTED = 130  # the exit status after Ctrl-C
STDOUT = 1
STDERR = 2


def main(predictor_class: Callable[..., BundlePredictor]) -> int:
    options = _options()
    try:
        with _own_stdout() as out:
            with _errors_about("the model"):
                predictor = predictor_class(options.model, options.unit)
            with predictor:
                run = _watch if is_video(options.sources[0]) else _look
                run(predictor, options, out)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # a reader such as `head` has had enough
        pass
    return 0


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Prints what a model of this bundle finds in images or in a video.")
    parser.add_argument(
        "sources", nargs="+", metavar="SOURCE", help="images; or one video, camera (0, /dev/video0) or URL (rtsp://...)"
    )
    parser.add_argument("--model", help="which model or pipeline, where the bundle has several")
    parser.add_argument("--unit", help="which accelerator or core, where there are several")
    parser.add_argument("--min-score", type=float, help=f"of an object; default: {SHOWN}, or a pipeline's own")
    parser.add_argument("--draw", metavar="FILE", help="write the answers on one image, or on a video")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each image or frame")
    parser.add_argument("--frames", type=int, metavar="N", help="stop a video after so many")
    parser.add_argument("--quiet", action="store_true", help="print no answers: of a video, only its speed")
    options = parser.parse_args()

    has_video = any(map(is_video, options.sources))
    if has_video and len(options.sources) > 1:
        parser.error("name one video or camera, or only images")
    if options.frames is not None and (options.frames < 1 or not has_video):
        parser.error("--frames takes 1 or more, for a video or a camera")
    if options.draw:
        if len(options.sources) > 1:
            parser.error("--draw takes one image")
        if Path(options.draw).resolve() == Path(options.sources[0]).resolve():
            parser.error(f"--draw would write over the {'video' if has_video else 'image'}")
        if has_video and Path(options.draw).suffix.lower() not in CODECS:
            parser.error(f"for a video, the file of --draw ends in one of {', '.join(CODECS)}")
    return options


def _look(predictor: BundlePredictor, options: argparse.Namespace, out: TextIO) -> None:
    """Prints the answers for each image."""
    with closing(predictor.stream(options.sources, options.min_score)) as found:
        for image in options.sources:
            with _errors_about(image):
                answers = next(found)
            out.write(_described(image, {"image": image}, answers, options))
    if options.draw:
        with _errors_about(options.draw):
            predictor.draw(options.sources[0], answers, options.draw)


def _watch(predictor: BundlePredictor, options: argparse.Namespace, out: TextIO) -> None:
    """Prints the answers for each frame of a video, and then its speed, however it ends."""
    (name,) = options.sources
    count = 0
    with _errors_about(name), ExitStack() as stack:
        predictor.stages.check_takes_files()
        video = Video(name)
        writer = stack.enter_context(closing(VideoWriter(options.draw, video.rate))) if options.draw else None
        frames = islice(video, options.frames)
        found = streamed(predictor.stages, frames, options.min_score, color="bgr", keeps_frames=bool(writer))
        stack.callback(found.close)
        started = perf_counter()
        try:
            for frame, answers in found:
                out.write(_described(f"{name}, frame {count}", {"video": name, "frame": count}, answers, options))
                if writer:
                    with video.stopwatch.timing("draw"):
                        writer.add(predictor.painted(frame, answers, color="bgr"))
                count += 1
        finally:
            if count:
                parts = {"read": 0.0, **predictor.stages.seconds(), **video.stopwatch.seconds()}
                print(_speed(count, perf_counter() - started, parts, predictor.stages.cores), file=sys.stderr)


def _described(title: str, about: Mapping[str, object], answers: Sequence[Answer], options: argparse.Namespace) -> str:
    """Gives the lines to print for one image or frame."""
    if options.quiet:
        return ""
    if options.json:
        return json.dumps({**about, "answers": list(map(as_json, answers))}) + "\n"
    return "\n  ".join([title, *(list(map(in_words, answers)) or ["nothing"])]) + "\n"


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
