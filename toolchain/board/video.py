"""Reads frames from a video, a camera or a network stream, and writes them to a video, through OpenCV."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from toolchain.board.arrays import Array
from toolchain.board.own_decoder import absolute
from toolchain.board.stopwatch import Stopwatch

SUFFIX = re.compile(r"(?i)\.(3gp|avi|flv|h26[45]|hevc|m2?ts|m4v|mjpe?g|mkv|mov|mp4|mpe?g|ogv|ts|webm|wmv|y4m)")
CAMERA = re.compile(r"[0-9]{1,3}|/dev/(video|v4l/).+")
NETWORK_STREAM = re.compile(r"\w+://.+")
GSTREAMER = re.compile(r".+!\s*appsink\b.*")
CODECS = {".mp4": "mp4v", ".m4v": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}  # that OpenCV's wheels have
USUAL_RATE = 30.0  # frames per second, where a source states none
MOST_RATE = 1000  # a stream may state its clock's 90,000 instead


def is_video(name: str) -> bool:
    """Tells whether this names a video, a camera or a stream, and not an image."""
    return _is_camera(name) or _is_address(name) or bool(SUFFIX.fullmatch(Path(name).suffix))


class Video:
    """The frames of a file, a camera's number or device, a URL or a GStreamer pipeline. They are in BGR."""

    def __init__(self, source: int | str | os.PathLike[str]) -> None:
        import cv2

        self.name = str(source) if isinstance(source, int) else os.fspath(source)
        self.stopwatch = Stopwatch()
        self._is_camera = isinstance(source, int) or _is_camera(self.name)
        if self._is_camera:
            self._capture = cv2.VideoCapture(self.name if self.name.startswith("/") else int(self.name))
            problem = "the camera does not open. Check that it is there and free, and that you may read /dev/video*"
        elif _is_address(self.name):
            self._capture = cv2.VideoCapture(self.name)
            problem = "OpenCV cannot open the stream"
        elif absolute(self.name).exists():
            self._capture = cv2.VideoCapture(str(absolute(self.name)))
            problem = "OpenCV cannot read it as a video"
        else:
            raise FileNotFoundError(f"there is no video {self.name}")
        if not self._capture.isOpened():
            raise OSError(problem)
        rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.rate = rate if 0 < rate <= MOST_RATE else USUAL_RATE

    def __iter__(self) -> Iterator[Array]:
        """Yields each frame once. The thread that reads also releases the source, so never in the middle of a read."""
        count = 0
        try:
            while True:
                with self.stopwatch.timing("read"):
                    is_read, frame = self._capture.read()
                if not is_read:
                    break
                count += 1
                yield frame
        finally:
            self._capture.release()
        if self._is_camera:
            raise OSError(f"the camera stopped after {count:,} frames")
        if not count:
            raise OSError("OpenCV finds no frame in it that it can decode")


class VideoWriter:
    """A video that is being written. Every picture is brought to the size of the first."""

    def __init__(self, path: str | os.PathLike[str], rate: float) -> None:
        self._path = absolute(path)
        self._rate = rate
        self._writer: Any = None
        self._size = (0, 0)

    def add(self, rgb: Array) -> None:
        """Appends a picture. The first one opens the file."""
        import cv2

        size = (rgb.shape[1], rgb.shape[0])
        if self._writer is None:
            codec = cv2.VideoWriter.fourcc(*CODECS[self._path.suffix.lower()])
            self._writer = cv2.VideoWriter(str(self._path), codec, self._rate, size)
            self._size = size
        if not self._writer.isOpened():
            raise OSError(f"OpenCV cannot write {self._path}")
        if size != self._size:
            rgb = cv2.resize(rgb, self._size, interpolation=cv2.INTER_AREA)
        self._writer.write(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.release()


def _is_camera(name: str) -> bool:
    return bool(CAMERA.fullmatch(name)) and not absolute(name).is_file()


def _is_address(name: str) -> bool:
    return bool(NETWORK_STREAM.fullmatch(name) or GSTREAMER.fullmatch(name))
