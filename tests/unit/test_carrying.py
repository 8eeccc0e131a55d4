"""State is carried from run to run: by the board's code, along stored recordings, and on a device."""

import json
import tomllib
from pathlib import Path

import numpy as np
import onnx
import pytest

from kit import models, streams
from toolchain.board.agent import inference
from toolchain.board.fed_arrays import frames_in, steps_in
from toolchain.board.selftest import _answers
from toolchain.board.state import Carrier
from toolchain.data.pictures.workers.clips import in_clips
from toolchain.data.workers.tensor_file import TensorFile, write_recordings, write_tensors
from toolchain.errors import BuildError
from toolchain.kinds.base import reading_of
from toolchain.kinds.workers.reader import reader_for
from toolchain.onnx_graph.files import outputs_of, write_parts
from toolchain.onnx_graph.index import with_shapes
from toolchain.onnx_graph.runtime import Session
from toolchain.records.contract import Contract, Input
from toolchain.records.dataset import DatasetIndex, Sample
from toolchain.records.files import ModelFiles
from toolchain.records.state import State
from toolchain.sources.state_names import paired, uncarried
from toolchain.sources.workers.cutting import split
from toolchain.validate.requests import RunOnnx
from toolchain.validate.state.requests import AddState
from toolchain.validate.state.workers.float_state import add_state
from toolchain.validate.workers.gate import _refuse_borrowed_state
from toolchain.validate.workers.infer import run_onnx
from toolchain.validate.workers.running import by_name

COUNTER = {
    "inputs": [
        {"name": "step", "shape": [1], "dtype": "int32"},
        {"name": "total", "shape": [1], "dtype": "int32", "state": {"output": "next", "initial": [10]}},
    ],
    "outputs": [{"name": "next", "shape": [1], "dtype": "int32"}],
}
STEPS = [{"step": np.int32([step]), "total": np.int32([-99])} for step in range(1, 6)]


class Counter:
    """A runtime that adds its inputs, into an array that it uses again."""

    def __init__(self, *_):
        self._total = np.zeros(1, np.int32)

    def run(self, inputs):
        return [np.add(*inputs, out=self._total)]

    def describe(self):
        return {}

    def close(self):
        pass


def test_a_state_starts_afresh_with_each_recording_and_never_takes_the_stored_one():
    outputs = Carrier(COUNTER["inputs"]).along(by_name(Counter().run, COUNTER), STEPS, starts={0, 3})
    assert [each["next"].item() for each in outputs] == [11, 13, 16, 14, 19]


def test_the_self_test_carries_the_board_s_own_state():
    assert [each["next"].item() for each in _answers(Counter(), COUNTER, STEPS[:3])] == [11, 13, 16]


def test_a_recording_goes_on_in_a_device_s_next_job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    totals = []
    for first, rows, starts in ((0, STEPS[:2], [0]), (2, STEPS[2:], [2])):
        write_tensors(Path("samples.bin"), ["step", "total"], len(rows), rows)
        job = {"artifact": COUNTER, "unit": None, "first": first, "count": len(rows), "total": 5, "starts": starts}
        inference.infer(Counter, json.loads(json.dumps(job)))
        totals += [each["next"].item() for each in TensorFile(Path("outputs.bin"))]
    assert totals == [11, 13, 16, 20, 15]


@pytest.mark.parametrize("seed", range(3))
def test_ends_with_other_grids_and_layouts_are_converted(seed):
    first = np.random.default_rng(seed).integers(-20, 20, (1, 2, 3, 4)).astype(np.float32)
    state = {"output": "next", "initial": first.ravel().tolist()}
    taken = {"scale": 0.5, "zero_point": 3}
    given = {"scale": 0.25, "zero_point": -7}
    file_form = {"shape": [1, 3, 4, 2], "dtype": "int8"}
    entry = {
        "inputs": [{"name": "map", **file_form, "layout": "NHWC", "quantization": taken, "state": state}],
        "outputs": [{"name": "next", **file_form, "transpose": [0, 3, 1, 2], "quantization": given}],
    }

    def plus_one(inputs):
        real = (inputs[0].astype(float) - taken["zero_point"]) * taken["scale"] + 1
        return [(real / given["scale"] + given["zero_point"]).astype(np.int8)]

    *_, last = Carrier(entry["inputs"]).along(by_name(plus_one, entry), [{}] * 3, starts={0})
    assert np.array_equal(last["next"], first + 3)


def test_a_state_from_a_missing_tail_is_an_error():
    with pytest.raises(ValueError, match="comes from its tail"):
        Carrier(COUNTER["inputs"]).keep({"other": np.zeros(1)})


def stored(folder, recordings, *, cut=None, initial=None, samples=None):
    """Stores the integrator and these recordings, and gives the request that adds the state to them."""
    model = with_shapes(streams.integrator())
    head, tail = split(model, cut, ["next_state", "level"]) if cut else (model, None)
    state = State(output="next_state", initial=initial)
    inputs = [
        Input("frame", streams.FRAME, "float32", False),
        Input("state", streams.FRAME, "float32", False, state=state),
    ]
    write_parts(folder, head, tail, Contract(inputs, outputs_of(head.graph)))
    rows = ([{"frame": frame[None]} for frame in recording] for recording in recordings)
    write_recordings(folder / "fed.bin", ["frame"], rows, groups=range(len(recordings)))
    samples = samples or [Sample(name=str(at), file=str(at), sha256=str(at)) for at in range(len(recordings))]
    DatasetIndex(kind="arrays", samples=samples).save(folder)
    files = ModelFiles({path.name: path for path in folder.iterdir() if path.is_file()})
    return AddState(model=files, samples=folder / "fed.bin", index=folder / DatasetIndex.FILE, name="net")


def levels_by_hand(recordings, initial=0.0):
    session = Session(streams.integrator())

    def run(frame, state):
        return session({"frame": frame, "state": state}).values()

    return np.concatenate([streams.by_hand(run, each, initial) for each in recordings])


@pytest.mark.parametrize("cut", [None, ["heard", "kept"]], ids=["whole", "state from the tail"])
def test_the_stored_state_and_the_reference_are_those_of_a_stream(tmp_path, out, cut):
    recordings = streams.recordings(2, 6)
    request = stored(tmp_path, recordings, cut=cut, initial=(0.5,))
    add_state(out, request)
    wanted = levels_by_hand(recordings, initial=0.5)
    whole = Session(streams.integrator())
    assert np.array([whole(row)["level"] for row in TensorFile(out / "samples.bin")]) == pytest.approx(wanted, abs=1e-5)

    files = request.model
    samples = out / "samples.bin"
    run_onnx(out, RunOnnx(model=files.onnx, contract=files[Contract.FILE], samples=samples, read_with=files))
    outputs = TensorFile(out / "outputs.bin")
    finish = Session(onnx.load(files.tail)) if cut else dict
    assert np.array([finish(row)["level"] for row in outputs]) == pytest.approx(wanted, abs=1e-5)
    _refuse_borrowed_state(files.contract, outputs)


def test_outputs_that_no_carrier_made_are_not_judged(tmp_path, out):
    write_tensors(out / "outputs.bin", ["level"], 1, [{"level": np.zeros(3)}])
    with pytest.raises(BuildError, match="does not carry state"):
        _refuse_borrowed_state(
            stored(tmp_path, streams.recordings(1, 2)).model.contract, TensorFile(out / "outputs.bin")
        )


def test_a_state_is_no_answer_even_if_it_is_the_first_output(tmp_path):
    reader = reader_for(stored(tmp_path, streams.recordings(1, 2)).model.contract, {}, reading_of("classification"))
    outputs = {"next_state": np.zeros(8), "level": np.ones(3)}
    assert list(reader.kept(outputs)) == ["level"]
    assert reader.decode(outputs) is outputs["level"]


def test_recordings_of_one_step_are_refused(tmp_path, out):
    with pytest.raises(BuildError, match="every recording has one step"):
        add_state(out, stored(tmp_path, streams.recordings(6, 1)))


def test_a_state_that_overflows_is_refused_by_name(tmp_path, out):
    request = stored(tmp_path, streams.recordings(1, 9))
    models.save(streams.integrator(keeping=1e9), tmp_path / "model.onnx")
    with pytest.raises(BuildError, match="state 'state' holds NaN or infinity after"):
        add_state(out, request)


def test_state_runs_through_the_frames_of_a_clip_in_the_order_of_their_numbers(tmp_path, out):
    names = ["a/frame10.png", "b/1.png", "a/frame9.png", "b/2.png", "a/Frame11.png"]
    index = in_clips(DatasetIndex(kind="images", samples=[Sample(name=each, file=each, sha256=each) for each in names]))
    assert [each.name for each in index.samples] == ["a/frame9.png", "a/frame10.png", "a/Frame11.png", *names[1::2]]
    assert len({each.group for each in index.samples}) == 2

    add_state(out, stored(tmp_path, streams.recordings(5, 1), samples=index.samples))
    rows = TensorFile(out / "samples.bin")
    assert rows.starts == {0, 3}
    assert [row["state"].any() for row in rows] == [False, True, True, False, True]


@pytest.mark.parametrize(
    ("saved", "taken", "steps"),
    [
        ((5, 8), [1, 8], 5),
        ((1, 5, 8), [1, 1, 8], 5),
        ((8, 8), [1, 8], 8),
        ((5,), [1, 1], 5),
        ((8,), [1, 8], 1),
        ((5, 3, 4), [1, 3, 4], 5),
        ((8, 5), [1, 8], None),
    ],
)
def test_the_steps_of_an_array_lie_along_its_first_long_axis(saved, taken, steps):
    values = np.arange(np.prod(saved)).reshape(saved)
    found = steps_in(values, taken, channels_last=False)
    if steps is None:
        assert found is None
    else:
        assert np.array_equal(found, values.reshape([steps, *taken]))


@pytest.mark.parametrize(
    ("saved", "is_gray", "frames"),
    [((5, 9, 9, 3), False, 5), ((1, 9, 9, 3), False, 1), ((5, 9, 9), True, 5), ((9, 9, 3), True, 1)],
)
def test_an_array_may_hold_the_frames_of_a_clip(saved, is_gray, frames):
    assert len(frames_in(np.zeros(saved, np.uint8), is_gray=is_gray)) == frames


@pytest.mark.parametrize(
    "pairs",
    [
        {"h0": "hn", "c0": "cn"},
        {"r1i": "r1o", "r2i": "r2o"},
        {"state_in_1": "state_out_1", "state_in_2": "state_out_2"},
    ],
)
def test_states_of_one_shape_are_paired_by_their_names(pairs):
    assert paired(dict.fromkeys(pairs, tuple(reversed(pairs.values())))) == pairs


def test_the_refusal_has_lines_that_toml_reads():
    error = uncarried("vad", {"serving/h:0": "hn"}, sign="which no file feeds")
    lines = str(error).partition("models.toml:\n")[2]
    assert tomllib.loads(lines) == {"models": {"vad": {"feed": {"serving/h:0": {"from": "hn"}}}}}
