"""How the quantizer treats recordings, and models with state."""

from dataclasses import replace

import numpy as np
import pytest

from kit import models, streams
from toolchain.data.workers.feed import Feed
from toolchain.data.workers.tensor_file import TensorFile, write_recordings
from toolchain.onnx_graph.files import outputs_of
from toolchain.onnx_graph.index import copy_of, with_shapes
from toolchain.onnx_graph.runtime import Session
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.encodings import Encodings
from toolchain.quantize.workers.learning.budget import Budget
from toolchain.quantize.workers.learning.settings import Settings, UnlearnableError
from toolchain.quantize.workers.observer import Observer
from toolchain.quantize.workers.recurrence import recurrence_nodes
from toolchain.quantize.workers.remedies.levels import levelled, levelled_layers
from toolchain.quantize.workers.runners import RowByRow, runner_for
from toolchain.quantize.workers.samples import split_samples
from toolchain.quantize.workers.statistics import gather
from toolchain.quantize.workers.storing import read_candidate, write_candidate
from toolchain.records.contract import Contract, Input
from toolchain.records.files import ENCODINGS, ModelFiles
from toolchain.records.state import State

MODEL = with_shapes(streams.integrator())
STATES = {"state": "next_state"}
CONTRACT = Contract(
    [
        Input("frame", streams.FRAME, "float32", False),
        Input("state", streams.FRAME, "float32", False, state=State(output="next_state")),
    ],
    outputs_of(MODEL.graph),
)


def stored(folder, recordings, groups=None):
    """Stores the recordings with the float model's state."""
    session = Session(MODEL)

    def rows(recording):
        state = np.zeros(streams.FRAME, np.float32)
        for frame in recording:
            row = {"frame": frame[None], "state": state}
            yield row
            state = session(row)["next_state"]

    path = folder / "samples.bin"
    write_recordings(path, ["frame", "state"], map(rows, recordings), groups=groups or range(len(recordings)))
    return path


def plain(model, rows, float_nodes=()):
    tensors = [*rows[0], *(name for node in model.graph.node for name in node.output)]
    ranges = {name: each.extremes for name, each in gather(model, tensors, rows, len(rows), histograms=()).items()}
    return Candidate(model, Encodings.plain(model.graph, ranges, float_nodes=float_nodes))


def error_of(runner, candidate, output):
    ours, theirs = (
        np.array([each[output] for each in runner.answers(model, None)])
        for model in (candidate.quantized(), copy_of(candidate.floats))
    )
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def test_errors_add_up_in_a_closed_loop_unless_the_state_stays_in_float(tmp_path):
    feed = Feed(stored(tmp_path, streams.recordings(3, 100)), CONTRACT)
    rows = list(feed)
    rounded = plain(MODEL, rows)
    spared = plain(MODEL, rows, recurrence_nodes(MODEL.graph, STATES))
    loop = runner_for(feed)
    assert list(loop.answers(copy_of(MODEL), None)[0]) == ["level"]
    assert error_of(loop, rounded, "level") > 2 * error_of(RowByRow(rows), rounded, "level")
    assert error_of(loop, spared, "level") < error_of(loop, rounded, "level") / 2
    assert spared.encodings.integer_nodes == {"heard_node", "level_node"}


def test_a_state_that_only_holds_earlier_frames_is_rounded_like_any_tensor():
    nodes = [("Concat", "earlier x", "both", {"axis": 1}), ("Gemm", "both w", "y"), ("Identity", "x", "later")]
    shapes = {"x": [1, 2], "earlier": [1, 2]}
    model = with_shapes(models.graph(nodes, shapes, {"y": [1, 4], "later": [1, 2]}, {"w": np.eye(4)}))
    assert not recurrence_nodes(model.graph, {"earlier": "later"})


def test_both_ends_of_a_rounded_state_have_one_grid_and_it_does_not_learn(tmp_path):
    candidate = plain(MODEL, list(Feed(stored(tmp_path, streams.recordings(1, 3)), CONTRACT)))
    assert candidate.encodings.grid_of("state").range != candidate.encodings.grid_of("next_state").range
    candidate = replace(candidate, encodings=replace(candidate.encodings, state_outputs=STATES))
    write_candidate(tmp_path / ENCODINGS, candidate, exact=False)
    encodings = read_candidate(ModelFiles({ENCODINGS: tmp_path / ENCODINGS})).encodings
    assert encodings.grid_of("state") is encodings.grid_of("next_state")
    with pytest.raises(UnlearnableError, match="carries state"):
        Budget.for_candidate(candidate, Settings())


def split(folder, recordings, groups=None, seed=0):
    path = stored(folder, recordings, groups)
    return split_samples(path, CONTRACT, seed, model=models.save(MODEL, folder / "model.onnx")), TensorFile(path)


@pytest.mark.parametrize("seed", range(3))
def test_whole_recordings_are_held_apart_with_their_copies(tmp_path, seed):
    samples, file = split(tmp_path, streams.recordings(32, 6), groups=[*range(16)] * 2, seed=seed)
    apart = {file.groups[row] for row in samples.apart.rows}
    assert len(apart) == 4 and len(samples.apart) == 4 * 2 * 6
    assert len(set(samples.evidence_of(samples.apart))) == 4
    for feed in (samples.fitting, samples.observed, samples.choosing(12)):
        assert apart.isdisjoint(file.groups[row] for row in feed.rows)


def test_one_long_recording_is_cut_into_stretches_and_judged_in_long_runs(tmp_path):
    samples, _ = split(tmp_path, streams.recordings(1, 600))
    assert samples.fitting.rows.isdisjoint(samples.apart.rows)
    assert len(samples.apart) == 150 and len(samples.apart.starts()) <= 3
    assert len(samples.choosing(2)) >= 50 * len(samples.choosing(2).starts())


@pytest.mark.parametrize(
    ("operator", "shape", "weights"), [("Gemm", [1, 16], (16, 4)), ("Conv", [1, 8, 6], (4, 8, 3))], ids=["dense", "1d"]
)
def test_a_layer_that_follows_the_level_is_as_exact_when_it_is_quiet(operator, shape, weights):
    random = np.random.default_rng(0)
    constants = {"w": random.normal(size=weights), "b": random.normal(size=4) / 1000}
    result = [1, 4] if operator == "Gemm" else [1, 4, 4]
    model = with_shapes(models.graph([(operator, "x w b", "y")], {"x": shape}, {"y": result}, constants))
    loud = [{"x": random.normal(size=shape).astype(np.float32)} for _ in range(24)]
    quiet = [{"x": row["x"] / 100} for row in loud]
    before = plain(model, loud + quiet)
    after = levelled("y_node", Observer(loud + quiet, {}), before)

    assert levelled_layers(after.floats) == ["y_node"] and after.encodings.integer_nodes == {"y_node"}
    for row in (loud[0], quiet[0], {"x": 0 * loud[0]["x"]}):
        assert Session(after.floats)(row)["y"] == pytest.approx(Session(model)(row)["y"], abs=1e-5)
    assert error_of(RowByRow(quiet), before, "y") > 0.3
    assert error_of(RowByRow(quiet), after, "y") < 0.03
