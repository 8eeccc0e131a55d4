"""A streaming model is not judged on samples that all have one state."""

import numpy as np
import pytest

from kit import models
from toolchain.data.workers.tensor_file import write_tensors
from toolchain.engine.files import files_in
from toolchain.errors import BuildError
from toolchain.records.files import ModelFiles
from toolchain.sources.requests import Import
from toolchain.sources.shapes import Shapes
from toolchain.sources.workers.importer import import_model
from toolchain.validate.state.requests import CheckState
from toolchain.validate.state.workers.evident import check_state

STATE = [1, 1, 4]
RANDOM = np.random.default_rng(0)


def cell(state, following, recurrent=False):
    constants = {"w": RANDOM.normal(size=(1, 12, 4)), "r": RANDOM.normal(size=(1, 12, 4))}
    if recurrent:
        nodes = [("GRU", f"frame w r - - {state}", f"all {following}", {"hidden_size": 4})]
    else:
        nodes = [("Add", f"frame {state}", "sum"), ("Tanh", "sum", following)]
    nodes.append(("ReduceMax", following, "speech"))
    model = models.graph(nodes, {"frame": STATE, state: STATE}, {"speech": [1, 1, 1], following: STATE}, constants)
    inputs = model.graph.node[0].input
    inputs[:] = [name.strip("-") for name in inputs]
    return model


def check(out, model, values, outputs=()):
    source = {"m.onnx": models.save(model, out.parent / "m.onnx")}
    import_model(out, Import(model=source, main="m.onnx", shapes=Shapes(), outputs=outputs))
    names = [each.name for each in model.graph.input]
    frames = RANDOM.normal(size=(len(values), *STATE)).astype(np.float32)
    records = (
        {"frame": frame, names[1]: np.full(STATE, value, "f")} for frame, value in zip(frames, values, strict=True)
    )
    write_tensors(out / "samples.bin", names, len(values), records)
    return check_state(out, CheckState(model=ModelFiles(files_in(out)), samples=out / "samples.bin", name="vad"))


@pytest.mark.parametrize(
    ("state", "following", "value", "recurrent"),
    [
        ("state", "stateN", 1, False),
        ("h0", "hn", 1, False),
        ("r1i", "r1o", 1, False),
        ("c_in", "new_c", 1, False),
        ("input_2", "Identity_1", 0, False),
        ("input_2", "Identity_1", 1, True),
    ],
)
def test_one_state_in_every_sample_is_refused_by_name(out, state, following, value, recurrent):
    with pytest.raises(BuildError, match=f"its output '{following}' is the next value of its input '{state}'"):
        check(out, cell(state, following, recurrent), [value] * 5)


def test_states_from_a_stream_are_accepted(out):
    assert check(out, cell("state", "stateN"), [0, 0.3, 0.5]).startswith("no state")


def test_a_state_that_is_not_given_out_is_accepted(out):
    assert check(out, cell("state", "stateN"), [0] * 3, outputs=("speech",)).startswith("no state")


def test_a_constant_that_is_no_state_is_accepted(out):
    assert check(out, cell("anchors", "boxes"), [0.5] * 3).startswith("no state")
