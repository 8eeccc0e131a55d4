"""predict.py and `model.stream` on a video and a camera."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from kit.plain_bundle import plain_bundle
from toolchain.board.bundles import load

REDS = range(0, 240, 20)


def frames():
    return [np.full((48, 64, 3), [0, 0, red], np.uint8) for red in REDS]


@pytest.fixture
def clip(out):
    writer = cv2.VideoWriter("clip.AVI", cv2.VideoWriter.fourcc(*"MJPG"), 12, (64, 48))
    for each in frames():
        writer.write(each)
    writer.release()
    return "clip.AVI"


@pytest.fixture
def predict(tmp_path, monkeypatch, capsys):
    """Runs predict.py, and gives its exit status or message, and what it printed to each stream."""
    script = plain_bundle(tmp_path / "bundle") / "predict.py"

    def run(*words):
        monkeypatch.setattr(sys, "argv", [str(script), *words])
        with pytest.raises(SystemExit) as ended:
            runpy.run_path(str(script), run_name="__main__")
        return ended.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def camera(monkeypatch):
    """OpenCV's capture of a camera that is unplugged after a few frames. It notes what happens to it."""
    events = []

    class Capture:
        def __init__(self, source):
            self._frames = iter(frames())
            self._is_there = source in (0, "/dev/video0")
            events.append(source)

        def isOpened(self):  # noqa: N802
            return self._is_there

        def get(self, key):
            return 0.0

        def read(self):
            frame = next(self._frames, None)
            return frame is not None, frame

        def release(self):
            events.append("released")

    monkeypatch.setattr(cv2, "VideoCapture", Capture)
    return events


def test_a_video_gives_a_line_for_each_frame_and_then_its_speed(predict, clip):
    status, printed, notes = predict(clip, "--json")
    lines = list(map(json.loads, printed.splitlines()))
    assert (status, [(each["video"], each["frame"]) for each in lines]) == (0, [(clip, each) for each in range(12)])
    assert [each["answers"][0]["values"][0] for each in lines] == pytest.approx(list(REDS), abs=3)
    assert re.fullmatch(
        r"[\d.]+ frames per second: 12 in [\d.]+ s, with up to 1 in the network\n"
        r"Milliseconds for a frame: read [\d.]+, prepare [\d.]+, network [\d.]+, decode [\d.]+\n",
        notes,
    )


@pytest.mark.parametrize("name", ["drawn.mp4", "drawn.avi"])
def test_a_video_is_drawn_as_a_video(predict, clip, name):
    status, printed, notes = predict(clip, "--draw", name, "--frames", "5", "--quiet")
    assert (status, printed) == (0, "") and ": 5 in " in notes and ", draw " in notes
    drawn = cv2.VideoCapture(name)
    assert drawn.get(cv2.CAP_PROP_FPS) == 12
    reds = [drawn.read()[1][20, 20, 2] for _ in range(5)]
    assert reds == pytest.approx(list(REDS[:5]), abs=8)
    assert not drawn.read()[0]


def test_a_program_streams_a_video_by_its_name(tmp_path, clip):
    found = load(plain_bundle(tmp_path / "bundle")).stream(clip)
    assert [answers[0]["values"][0] for answers in found] == pytest.approx(list(REDS), abs=3)


@pytest.mark.parametrize(("name", "source"), [("0", 0), ("/dev/video0", "/dev/video0")])
def test_a_camera_is_opened_by_its_number_or_its_device_and_released(predict, camera, name, source):
    status, printed, _ = predict(name, "--frames", "2")
    assert (status, camera) == (0, [source, "released"])
    assert printed.startswith(f"{name}, frame 0\n  ") and printed.count(", frame ") == 2


def test_a_camera_that_is_missing_or_lost_is_an_error(predict, camera):
    assert predict("1")[0].startswith("error: 1: the camera does not open")
    status, printed, notes = predict("0")
    assert status == "error: 0: the camera stopped after 12 frames"
    assert printed.count(", frame ") == 12 and "frames per second" in notes


def test_ctrl_c_gives_the_speed_so_far_and_a_whole_video(predict, camera, out, monkeypatch):
    write = sys.stdout.write

    def interrupted(text):
        if "frame 3" in text:
            raise KeyboardInterrupt
        write(text)

    monkeypatch.setattr(sys.stdout, "write", interrupted)
    status, _, notes = predict("0", "--draw", "drawn.mp4")
    assert status == 130 and "frames per second: 3 in " in notes
    assert b"moov" in Path("drawn.mp4").read_bytes()  # its index, which is written last


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("gone.mp4", "there is no video gone.mp4"),
        ("text.mp4", "error: text.mp4: OpenCV cannot read it as a video"),
        ("clip.AVI a.png", "name one video or camera, or only images"),
        ("clip.AVI --draw clip.AVI", "would write over the video"),
        ("clip.AVI --draw out.jpg", "ends in one of .mp4"),
        ("clip.AVI --draw gone/out.mp4", "OpenCV cannot write"),
        ("clip.AVI --frames 0", "--frames takes 1 or more"),
    ],
)
def test_mistakes_are_named(predict, clip, words, message):
    Path("text.mp4").write_text("no video")
    status, _, notes = predict(*words.split())
    assert status and message in f"{status} {notes}"


def test_of_several_images_the_one_at_fault_is_named(predict, out):
    cv2.imwrite("a.png", frames()[1])
    status, printed, _ = predict("a.png", "a.png", "gone.png", "a.png")
    assert status.startswith("error: gone.png: ") and printed.count("a.png\n") == 2


def test_what_a_runtime_logs_stays_out_of_the_json(tmp_path, clip):
    bundle = plain_bundle(tmp_path / "bundle", gain="print('from Python') or __import__('os').write(1, b'from C')")
    ended = subprocess.run([sys.executable, bundle / "predict.py", clip, "--json"], capture_output=True, check=True)
    assert [json.loads(line)["frame"] for line in ended.stdout.splitlines()] == list(range(12))
    assert b"from Python" in ended.stderr and b"from C" in ended.stderr


def test_minus_one_is_any_camera(tmp_path, camera):
    with pytest.raises(OSError, match="the camera does not open"):
        next(load(plain_bundle(tmp_path / "bundle")).stream(-1))
    assert camera == [-1]


def test_a_model_that_was_judged_on_a_loaders_pixels_takes_no_video(predict, clip, tmp_path):
    bundle = plain_bundle(tmp_path / "other", judged_on="pixels")
    with pytest.raises(ValueError, match="the array that the loader returns"):
        next(load(bundle).stream(clip))
    assert len(list(load(bundle).stream(frames()))) == len(REDS)
    (tmp_path / "bundle/manifest.json").write_bytes((bundle / "manifest.json").read_bytes())
    assert predict(clip)[0].endswith("the array that the loader returns")
