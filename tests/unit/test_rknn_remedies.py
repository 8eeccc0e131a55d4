"""What the compiling step does with the toolkit's answers. A function plays the toolkit."""

import importlib
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

from kit import models
from toolchain.onnx_graph.activations import activations
from toolchain.onnx_graph.index import Index, with_shapes
from toolchain.onnx_graph.runtime import Session
from toolchain.quantize.workers.encodings import Encodings
from toolchain.quantize.workers.exporting import Exportable
from toolchain.records.contract import Contract
from toolchain.targets.rknn.chips import CHIPS
from toolchain.targets.rknn.rates.layer import Layer
from toolchain.targets.rknn.workers.kernels import unrunnable_layers
from toolchain.targets.rknn.workers.layers import Table
from toolchain.targets.rknn.workers.network import Network
from toolchain.targets.workers.parity import Divergence

WORKERS = "toolchain.targets.rknn.workers"
MAP = [1, 4, 6, 6]
SAMPLE = {"x": np.random.default_rng(0).random(MAP, np.float32)}
CONSTANTS = {
    "w": np.random.default_rng(1).normal(size=(4, 4, 1, 1)),
    "one": [1.0],
    "halves": [2, 2, 6, 6],
    "table": [1, 4, 36],
    "at": [[0]],
    "fixed": np.ones(MAP),
}
STEM = [("Conv", "x w", "c"), ("Sigmoid", "c", "s")]


def graph(nodes, shape=MAP):
    return with_shapes(models.graph(STEM + nodes, {"x": MAP}, {"y": shape}, CONSTANTS))


def on_cpu(model, *operators):
    nodes = [node for node in model.graph.node if node.op_type in operators]
    return Table([Layer(node.op_type, "INT8", "CPU", f"{node.op_type}:{node.name}", 0, 0) for node in nodes], None)


# Each verdict is that of librknnmrt 2.3.2 on such a graph, compiled for the rv1106.
@pytest.mark.parametrize(
    ("nodes", "shape", "refused"),
    [
        ([("Exp", "c", "y")], MAP, []),
        ([("Div", "c s", "y")], MAP, []),
        ([("Exp", "c", "e"), ("Conv", "e w", "q"), ("Div", "e q", "y")], MAP, []),
        ([("Exp", "c", "e"), ("Div", "e s", "y")], MAP, ["Div"]),
        ([("Exp", "c", "e"), ("Div", "s e", "y")], MAP, ["Div"]),
        ([("Div", "one s", "y")], MAP, ["Div"]),
        ([("Reshape", "c halves", "r"), ("Sigmoid", "r", "q"), ("Div", "r q", "y")], [2, 2, 6, 6], ["Div"]),
        ([("Reshape", "c table", "r"), ("Sigmoid", "r", "q"), ("Div", "r q", "y")], [1, 4, 36], ["Div"]),
        ([("ScatterND", "c at s", "y")], MAP, []),
        ([("ScatterND", "c at fixed", "y")], MAP, ["ScatterND"]),
        ([("Gather", "c at", "y", {"axis": 3})], [1, 4, 6, 1, 1], ["Gather"]),
    ],
)
def test_what_the_small_runtime_runs(nodes, shape, refused):
    model = graph(nodes, shape)
    table = on_cpu(model, "Exp", "Div", "ScatterND", "Gather")
    model = Exportable(model)
    assert [layer.op for layer in unrunnable_layers(table, model, CHIPS["rv1106"], ())] == refused
    assert not unrunnable_layers(table, model, CHIPS["rv1106"], refused)
    assert not unrunnable_layers(table, model, CHIPS["rk3588"], ())


@pytest.fixture
def workers(monkeypatch):
    """The workers that import the toolkit, which is not in this environment."""
    before = set(sys.modules)
    for name in ("rknn", "rknn.api", "ruamel", "ruamel.yaml"):
        monkeypatch.setitem(sys.modules, name, MagicMock())
    modules = {name: importlib.import_module(f"{WORKERS}.{name}") for name in ("attempts", "fitting", "compiler")}
    yield SimpleNamespace(**modules)
    for name in set(sys.modules) - before:
        if name.startswith(WORKERS):
            del sys.modules[name]


def fitted(workers, monkeypatch, nodes, chip):
    """Fits an int8 graph with a toolkit that gets the Tanh wrong unless that is in float."""
    floats = graph(nodes)
    (values,) = activations(floats, list(Index(floats.graph).producer), [SAMPLE])
    ranges = {name: (float(each.min()), float(each.max())) for name, each in (values | SAMPLE).items()}

    def toolkit(network, approach, checked):
        is_there = any(node.name == "t_node" for node in network.graph.graph.node)
        is_wrong = checked and is_there and "t_node" not in approach.float_nodes
        divergence = Divergence("t_node", "Tanh", "'t' is off by 1") if is_wrong else None
        return workers.attempts.Compiled(
            approach=approach,
            content=b"",
            table=Table([], None),
            printed_table="",
            matching=None,
            fused={},
            divergence=divergence,
        )

    monkeypatch.setattr(workers.attempts, "_compile", toolkit)
    monkeypatch.setattr(workers.attempts, "rewrites_of", lambda *_: [])
    monkeypatch.setattr(workers.attempts, "attempt", lambda work: work())
    network = Network(
        model=Exportable(floats, Encodings.plain(floats.graph, ranges)), whole=Contract([], []), chip=chip
    )
    request = SimpleNamespace(routes=["qdq", "hybrid"], cpu_operators=(), all_int8=False)
    return workers.fitting.fit(network, None, request)


LATE = [("Tanh", "s", "t"), ("Add", "t c", "y")]
EARLY = [("Tanh", "s", "t"), ("Conv", "t w", "y")]


def test_a_node_that_is_built_wrongly_goes_to_float(workers, monkeypatch, out):
    result = fitted(workers, monkeypatch, EARLY, "rk3588")
    assert result.build.miscompiled is None
    assert result.build.product.compiled.approach.float_nodes == ["t_node"]
    assert result.tail is None


def test_or_to_the_host_on_a_chip_without_float(workers, monkeypatch, out):
    result = fitted(workers, monkeypatch, LATE, "rv1106")
    assert result.build.miscompiled is None
    assert "t_node" in [node.name for node in result.tail.graph.node]


def test_or_else_the_gate_is_told_the_node_and_the_cut(workers, monkeypatch, out):
    result = fitted(workers, monkeypatch, EARLY, "rv1106")
    reason = workers.compiler._miscompiled(result, "rv1106")
    assert "the node 't_node' (Tanh)" in reason
    assert 'cut = ["s"]' in reason
    assert "float16" not in reason


def test_the_toolkits_own_quantizers_get_a_detector_without_its_decoding(workers):
    whole = graph([("Conv", "s w", "d"), ("Mul", "d fixed", "y")])
    network = Network(model=Exportable(whole), whole=Contract([], []), chip="rk3588")
    network, tail = workers.compiler._without_decoding(network, None)
    assert [each.name for each in network.graph.graph.output] == ["d"]
    np.testing.assert_allclose(Session(tail)(Session(network.graph)(SAMPLE))["y"], Session(whole)(SAMPLE)["y"])
