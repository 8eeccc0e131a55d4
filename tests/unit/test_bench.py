"""What `doit bench` plans, how it enlarges a batch, and what it times."""

import json
from pathlib import Path

import numpy as np
import pytest

from kit import models
from kit.bench import SECOND
from kit.sshd import table
from toolchain.board.agent import timing
from toolchain.data.workers.tensor_file import write_tensors
from toolchain.errors import BuildError
from toolchain.onnx_graph.runtime import Session
from toolchain.project_graph import ProjectGraph
from toolchain.records.contract import Contract, Input, Output
from toolchain.records.files import ModelFiles
from toolchain.targets.onnx.runtime import Runtime
from toolchain.validate.requests import Enlarge
from toolchain.validate.workers.batching import enlarge


def test_the_float_model_is_timed_whole_where_a_variant_is_cut_for_frigate(project):
    project.with_colours().edit('"classification"', '"detection"\ndecoder = "yolox"\nrelease.frigate = true')
    project.edit('["onnx"]', '["onnx", "rknn"]')
    cases = {each.setups[0].variant.name: each for each in ProjectGraph.load(project.root).benchmarks.cases.values()}
    assert cases["float"].setups[0].variant.model.name == "floats:net"


def test_toolkits_and_precisions_are_swept_on_their_board(project):
    project.with_colours().edit('["onnx"]', '["rknn"]').append(table("rock", address="ssh://rock", runs="rknn"))
    project.append('[bench.sweep.rknn]\ntoolkit = ["2.5.0", "2.3.2"]\nprecision = ["int8", "float16"]')
    cases = [each for each in ProjectGraph.load(project.root).benchmarks.cases.values() if each.setups[0].options]
    assert {(each.setups[0].options.toolkit, each.setups[0].options.precision): each.label for each in cases} == {
        ("2.3.2", None): "",
        ("2.3.2", "int8"): "precision=int8",
        ("2.3.2", "float16"): "precision=float16",
        ("2.5.0", "int8"): "toolkit=2.5.0 precision=int8",
        ("2.5.0", "float16"): "toolkit=2.5.0 precision=float16",
    }
    assert len(cases) == 5 and {each.setups[0].variant.evidence for each in cases} == {"device"}


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ('models = "nett"', "Did you mean 'net'"),
        ('devices = "hots"', "Did you mean 'host'"),
        ('variants = "onnx-int9"', "matches nothing"),
        ('sweep.onx.format = "qdq"', "Did you mean 'onnx'"),
        ('sweep.onnx.fromat = "qdq"', "bench.sweep.onnx: unknown key 'fromat'. Did you mean 'format'"),
        ('sweep.onnx.format = ["qdq", "zip"]', "bench.sweep.onnx: format: should be"),
        (f"sweep.onnx.format = {['qdq'] * 257}", "at most 256"),
        ('variants = "rknn"', "none of its `models`"),
        ("batches = 0", "greater than 0"),
        ("rounds = 1", "greater than or equal to 2"),
        ('history = "artifacts/runs.jsonl"', "may be deleted"),
        ('sharing.x.models = ["net", "three"]', "unknown model 'three'"),
        ('sharing.x = { models = ["net", "two"], devices = "far" }', "no variant in common"),
        ('sharing.x = { models = ["net", "two"], devices = ["far", "host"] }', "one process"),
    ],
)
def test_a_mistake_in_the_table_is_named(project, text, phrase):
    project.with_colours().append(f"[bench]\n{text}{SECOND}{table('far', address='ssh://far', runs='rknn')}")
    with pytest.raises(BuildError, match=r"models\.toml: .*bench") as caught:
        ProjectGraph.load(project.root)
    assert phrase in str(caught.value)


def enlarged(out, nodes, shape, constants=()):
    files = {"model.onnx": models.save(models.graph(nodes, {"x": [1, 2, 4]}, {"y": shape}, constants), Path("m.onnx"))}
    Contract([Input("x", [1, 2, 4], "float32", False)], [Output("y", shape, "float32")]).write(Path("c.json"))
    values = np.random.default_rng(0).random((3, 1, 2, 4), np.float32)
    write_tensors(Path("s.bin"), ["x"], 3, ({"x": each} for each in values))
    model = ModelFiles(files | {"contract.json": Path("c.json")})
    enlarge(out, Enlarge(model=model, samples=Path("s.bin"), name="net", batch=3))
    return values[:, 0], Contract.read(out / "contract.json")


def test_a_batch_that_is_written_into_a_reshape_is_enlarged(out, warnings):
    values, contract = enlarged(out, [("Reshape", "x shape", "y")], [1, 8], {"shape": [1, -1]})
    assert (contract.inputs[0].shape, contract.outputs[0].shape, warnings) == ([3, 2, 4], [3, 8], [])
    np.testing.assert_array_equal(Session(out / "model.onnx")({"x": values})["y"], values.reshape(3, 8))


@pytest.mark.parametrize(
    ("nodes", "shape"),
    [
        ([("Softmax", "x", "y", {"axis": 0})], [1, 2, 4]),
        ([("Transpose", "x", "y", {"perm": [1, 0, 2]})], [2, 1, 4]),
        ([("Flatten", "x", "y", {"axis": 0})], [1, 8]),
    ],
)
def test_a_graph_that_mixes_its_samples_stays_at_batch_1(out, warnings, nodes, shape):
    assert enlarged(out, nodes, shape)[1].inputs[0].shape == [1, 2, 4]
    assert (out / "model.onnx").read_bytes() == Path("m.onnx").read_bytes() and "queued" in warnings[0]


class Clocked:
    """A runtime whose every call takes a second of a clock that nothing else moves."""

    now = 0

    def __init__(self, *_):
        Clocked.now += 100

    def run(self, inputs):
        Clocked.now += 1
        return inputs

    def stream(self, inputs):
        held = None
        for each in inputs:
            if held:
                yield self.run(held)
            held = each
        yield self.run(held)

    def describe(self):
        return {}

    def close(self):
        pass


@pytest.mark.parametrize(("held", "sync", "pipelined"), [(1, [4] * 3, [5, 5, 5]), (4, [1] * 3, [2, 2, 2])])
def test_a_request_is_timed_whole_without_loading_or_warm_up(out, monkeypatch, held, sync, pipelined):
    monkeypatch.setattr(timing, "perf_counter", lambda: Clocked.now)
    monkeypatch.setattr(timing.gc, "disable", lambda: None)
    Path("model-0").mkdir()
    write_tensors(Path("model-0/samples.bin"), ["x"], 1, [{"x": np.ones((1, 2))}])
    artifact = {"inputs": [{"name": "x", "shape": [held, 2], "dtype": "float32"}]}
    job = timing.RoundJob(
        artifacts=[artifact],
        units=[None],
        batch=4,
        modes=["sync", "pipelined"],
        warmup=2,
        repetitions=3,
        profiled=False,
    )
    answer = timing.time_round(Clocked, job)
    ((_, load, _),) = answer["models"]
    assert [answer["modes"][mode]["seconds"] for mode in ("sync", "pipelined")] == [[sync], [pipelined]]
    assert (answer["modes"]["pipelined"]["wall"], load) == (12 / held, 100)


def test_onnxruntime_streams_in_order_and_refuses_a_missing_provider(tmp_path):
    models.save(models.graph([("Relu", "x", "y")], {"x": [1]}, {"y": [1]}), tmp_path / "m.onnx")
    artifact = json.loads('{"file": "m.onnx", "inputs": [{"name": "x"}], "outputs": [{"name": "y"}]}')
    artifact["runtime"] = {"session_config": {}}
    answers = Runtime(tmp_path, artifact).stream([np.full(1, number, np.float32)] for number in range(9))
    assert [each[0].item() for each in answers] == list(range(9))
    with pytest.warns(UserWarning), pytest.raises(RuntimeError, match="cannot use CUDAExecutionProvider"):
        Runtime(tmp_path, artifact, "CUDAExecutionProvider")
