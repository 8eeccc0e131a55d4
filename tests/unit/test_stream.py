"""`model.stream`: every core busy, the order kept, the memory bounded, and a clean end however it comes."""

import itertools
import queue
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from kit.npu import CORES, Context, Npu, rknn_bundle
from kit.plain_bundle import plain_bundle, said_by
from toolchain.board.bundles import load
from toolchain.board.decoding import Settings, as_decoder
from toolchain.targets.tflite.interpreter import LiteRuntime

PATIENCE = 30  # seconds after which a wait has failed. No test's result depends on how long anything takes
AHEAD = 7  # frames that a stream on three cores may read beyond those that it has answered


def frame(number):
    return np.full((6, 8, 3), [number % 256, 0, 255], np.uint8)


def number_of(answers):
    return round(float(answers[0]["values"][0]))


def mean(inputs):
    return [inputs[0].mean((1, 2))]


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """Opens a model that gives each colour's mean on this NPU. No thread of its may outlive the test."""
    before = set(threading.enumerate())

    def open_on(npu, unit=None, **fields):
        for name, module in npu.modules.items():
            monkeypatch.setitem(sys.modules, name, module)
        return load(rknn_bundle(tmp_path / "bundle", npu.chip, **fields), unit=unit)

    yield open_on
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize(("chip", "masks"), [("rk3588", [0, 2, 4]), ("rk3576", [0, 2]), ("rk3566", [0])])
def test_every_core_of_the_chip_works_at_once(opened, chip, masks):
    together = threading.Barrier(CORES[chip], timeout=PATIENCE)

    def work(inputs):
        if inputs[0].flat[0] < CORES[chip]:
            together.wait()
        return mean(inputs)

    npu = Npu(chip, seconds=0.002, work=work)
    with opened(npu) as model:
        assert list(map(number_of, model.stream(map(frame, range(30))))) == list(range(30))
        assert (npu.most_busy, sorted(npu.masks)) == (CORES[chip], masks)
    assert npu.masks == []


def test_frames_one_at_a_time_take_one_context(opened):
    npu = Npu(seconds=0.002)
    model = opened(npu)
    assert [number_of(model(frame(number))) for number in range(5)] == list(range(5))
    assert npu.masks == [0]
    model.close()


def test_a_chosen_unit_is_the_only_one_used(opened):
    npu = Npu(seconds=0.002)
    assert len(list(opened(npu, unit="2").stream(map(frame, range(9))))) == 9
    assert (npu.masks, npu.most_busy) == ([4], 1)


def test_the_host_reads_and_decodes_while_the_only_core_works(opened):
    second_runs = threading.Event()
    first_is_answered = threading.Event()
    third_is_prepared = threading.Event()
    first_runs = threading.Event()

    def frames():
        yield frame(0)
        assert first_runs.wait(PATIENCE)
        yield frame(1)
        assert second_runs.wait(PATIENCE)
        yield frame(2)
        third_is_prepared.set()

    def work(inputs):
        first_runs.set()
        if inputs[0].flat[0] == 1:
            second_runs.set()
            assert first_is_answered.wait(PATIENCE)
            assert third_is_prepared.wait(PATIENCE)
        return mean(inputs)

    numbers = []
    for answers in opened(Npu("rk3566", work=work)).stream(frames()):
        numbers.append(number_of(answers))
        first_is_answered.set()
    assert numbers == [0, 1, 2]


def test_the_order_is_kept_though_later_frames_end_first(opened):
    def work(inputs):
        time.sleep(0.004 * (2 - int(inputs[0].flat[0]) % 3))
        return mean(inputs)

    assert list(map(number_of, opened(Npu(work=work)).stream(map(frame, range(60))))) == list(range(60))


def test_no_answer_waits_for_a_later_frame(opened):
    camera = queue.Queue()
    stream = opened(Npu()).stream(frame(each) for each in iter(lambda: camera.get(timeout=PATIENCE), None))
    for number in range(5):
        camera.put(number)
        assert number_of(next(stream)) == number
    camera.put(None)
    assert list(stream) == []


def test_an_endless_source_is_read_only_a_few_frames_ahead_of_a_slow_consumer(opened):
    read = []
    frames = (frame(read.append(number) or number) for number in itertools.count())
    for taken, _ in enumerate(opened(Npu()).stream(frames), 1):
        time.sleep(0.01)
        assert len(read) <= taken + AHEAD
        if taken == 20:
            break
    assert len(read) <= 20 + AHEAD
    assert next(frames)[0, 0, 0] == len(read) - 1  # no thread is left in the source


def test_a_camera_may_reuse_its_buffer(opened):
    def camera():
        buffer = np.empty((4, 4, 3), np.uint8)  # of the input's own size, so that nothing needs resizing
        for number in range(40):
            buffer[:] = [255, 0, number]
            yield buffer

    model = opened(Npu(seconds=0.002))
    assert list(map(number_of, model.stream(camera(), color="bgr"))) == list(range(40))
    pairs = list(model.stream_with_frames(camera(), color="bgr"))
    assert [(kept[0, 0, 2], number_of(answers)) for kept, answers in pairs] == [(each, each) for each in range(40)]


def test_after_a_break_the_model_goes_on(opened):
    npu = Npu(seconds=0.005)
    model = opened(npu)
    for _ in model.stream(map(frame, itertools.count())):
        break
    assert npu.runs <= 1 + AHEAD
    assert number_of(model(frame(200))) == 200
    assert list(map(number_of, model.stream([frame(7), frame(8)]))) == [7, 8]
    model.close()
    with pytest.raises(RuntimeError, match="the model is closed"):
        model(frame(1))


@pytest.mark.parametrize("place", ["source", "frame", "network"])
def test_an_error_comes_after_the_answers_before_it(opened, place):
    def frames():
        yield from map(frame, range(5))
        if place == "source":
            raise ValueError("uint8 is all gone")
        yield frame(5).astype(float if place == "frame" else np.uint8)
        yield from map(frame, itertools.count(6))

    def work(inputs):
        if inputs[0].flat[0] == 5:
            raise ValueError("uint8 is too few")
        return mean(inputs)

    numbers = []
    with pytest.raises(ValueError, match="uint8"):
        numbers.extend(map(number_of, opened(Npu(seconds=0.002, work=work)).stream(frames())))
    assert numbers == list(range(5))


def test_closing_the_model_under_a_stream_frees_no_context_in_use(opened):
    npu = Npu(seconds=0.01)
    model = opened(npu)
    stream = model.stream(map(frame, itertools.count()))
    next(stream)
    model.close()
    assert npu.masks == []
    with pytest.raises(RuntimeError, match="the model is closed"):
        list(stream)


def test_the_windows_of_one_line_are_spread_over_the_cores(opened):
    together = threading.Barrier(3, timeout=PATIENCE)
    npu = Npu(work=lambda inputs: (together.wait(), mean(inputs))[1])
    model = opened(npu, image={"width": 16, "resize": "line", "overlap": 8}).stages
    line = np.repeat(np.uint8([10, 20, 30, 40]), 8)[None, :, None].repeat(4, 0).repeat(3, 2)
    outputs = model.infer(model.prepare(model.read(line)))
    assert [each["y"][0, 0] for each in outputs] == [15, 25, 35]


@pytest.mark.parametrize("frames", [frame(1), frame(1)[..., 0], object()])
def test_what_is_no_series_of_frames_is_refused(opened, frames):
    with pytest.raises((ValueError, TypeError), match="a stream takes"):
        next(opened(Npu()).stream(frames))


KEEPS_A_BUFFER = """
import time, numpy
KEPT = numpy.zeros(3)
def decode(outputs, width, height):
    KEPT[:] = outputs["y"][0]
    time.sleep(0.002)
    return KEPT
"""


@pytest.mark.parametrize("data", [{}, {"table.txt": "1"}])
def test_a_users_decoder_need_not_know_of_threads(opened, data):
    here = Path.cwd()

    def frames():
        for number in range(20):
            time.sleep(0.001)
            assert Path.cwd() == here
            yield frame(number)

    model = opened(Npu(), code={"mine.py": KEEPS_A_BUFFER, **data})
    found = [(each, Path.cwd()) for each in model.stream(frames())]
    assert [(number_of(each), folder) for each, folder in found] == [(each, here) for each in range(20)]


def test_the_gate_keeps_each_answer_of_a_decoder_that_reuses_its_array():
    kept = np.zeros(1)
    decode = as_decoder(lambda outputs, width, height: np.add(outputs["y"], 0, out=kept))
    assert np.ravel([decode({"y": np.array([each])}, 4, 4, Settings()) for each in (1, 2)]).tolist() == [1, 2]


REUSES_ITS_OUTPUT = """
import numpy
class Runtime:
    def __init__(self, folder, artifact, unit=None):
        self._output = numpy.zeros((1, 3), "float32")

    def run(self, inputs):
        self._output[:] = inputs[0].mean((1, 2))
        return [self._output]
"""


def test_a_plugins_runtime_may_reuse_its_outputs(tmp_path):
    (plain_bundle(tmp_path) / "_code/toolchain/runtime.py").write_text(REUSES_ITS_OUTPUT)
    model = load(tmp_path)
    found = [model(frame(0)), *model.stream(map(frame, range(1, 9)))]
    assert list(map(number_of, found)) == list(range(9))


def test_a_further_core_that_does_not_open_is_named_with_the_cure(opened, monkeypatch):
    model = opened(Npu(seconds=0.01))
    monkeypatch.setattr(Context, "init_runtime", lambda self, core_mask: -1)
    with pytest.raises(RuntimeError, match=r"a further copy of the model did not open on [12]\b.* name one `unit`"):
        list(model.stream(map(frame, range(200))))


def test_what_a_failed_read_leaves_is_no_image(opened):
    with pytest.raises(TypeError, match="an image is a file's name or a numpy array, and not NoneType"):
        opened(Npu())(None)


ENDLESS = """
import itertools, threading, time
sys.path.insert(0, "b")
from predict import load
def camera():
    yield numpy.zeros((4, 4, 3), "uint8")
    time.sleep(600)
"""


def test_ctrl_c_ends_a_program_whose_camera_is_stuck(tmp_path):
    plain_bundle(tmp_path / "b")
    program = f"import sys, numpy\n{ENDLESS}for _ in load('b').stream(camera()): print('first', flush=True)"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-I", "-c", program],
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **pipes,
    ) as process:
        assert process.stdout.readline() == "first\n"
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=PATIENCE)[1].endswith("KeyboardInterrupt\n")


def test_a_program_may_end_in_the_middle_of_a_stream_or_stream_after_its_main_thread(tmp_path):
    plain_bundle(tmp_path / "b")
    program = f"""{ENDLESS}
frames = itertools.repeat(numpy.zeros((4, 4, 3), "uint8"))
kept = load("b").stream(frames)
next(kept)
def later():
    threading.main_thread().join()
    print(len(list(load("b").stream(itertools.islice(frames, 9)))))
threading.Thread(target=later).start()
"""
    assert said_by(program, tmp_path) == ["9"]


@pytest.mark.parametrize(
    ("segments", "unit", "in_flight", "others"),
    [
        (1, None, 1, []),
        (1, "usb:0, usb:1,pci:0", 1, ["usb:1", "pci:0"]),
        (2, "pci:0", 1, []),
        (2, "pci:0,pci:1", 2, []),
        (2, "pci:0,pci:1,pci:2,pci:3", 2, ["pci:2,pci:3"]),
    ],
)
def test_edge_tpus_take_a_segment_each_and_further_ones_a_frame_each(tmp_path, segments, unit, in_flight, others):
    class Empty:
        allocate_tensors = get_input_details = get_output_details = staticmethod(list)

    class Runtime(LiteRuntime):
        def _interpreter(self, path, unit):
            return Empty()

    runtime = Runtime(tmp_path, {"segments": ["part.tflite"] * segments}, unit)
    assert (runtime.in_flight, runtime.other_units) == (in_flight, others)
