"""What targets read from a quantized model, and the steps that edit one on its way to them."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kit import models
from toolchain.data.workers.tensor_file import write_tensors
from toolchain.engine.files import files_in
from toolchain.onnx_graph.activations import activations
from toolchain.onnx_graph.files import read_model
from toolchain.onnx_graph.index import Index, rename, with_shapes
from toolchain.onnx_graph.runtime import Session
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.encodings import Encodings
from toolchain.quantize.workers.exporting import Exportable
from toolchain.quantize.workers.qdq import write_qdq
from toolchain.quantize.workers.saving import save
from toolchain.quantize.workers.unpacking import unpack
from toolchain.records.contract import Contract, Input, Output
from toolchain.records.files import ModelFiles
from toolchain.records.scheme import CLAMPED, PORTABLE, Fusion
from toolchain.targets.float16.requests import Rescale
from toolchain.targets.float16.workers.overflow import rescale
from toolchain.targets.rknn.workers.ranges import Ranges
from toolchain.targets.workers.surgery import split_off
from toolchain.validate.requests import Enlarge
from toolchain.validate.workers.batching import enlarge

MAP = [1, 4, 6, 6]
SAMPLE = {"x": np.random.default_rng(0).random(MAP, np.float32)}
CONSTANTS = {
    "w": np.random.default_rng(1).normal(size=(4, 4, 1, 1)),
    "huge": 1000 * np.random.default_rng(2).normal(size=(4, 4, 1, 1)),
    "offset": np.random.default_rng(3).normal(size=(4, 1, 1)),
    "rows": [1, 4, 36],
    "map": MAP,
    "step": 0.01,
    "zero": np.uint8(3),
    "integers": np.arange(-8, 8, dtype=np.int8).reshape(4, 4, 1, 1),
    "centre": np.int8(0),
}
CONTRACT = Contract([Input("x", MAP, "float32", False)], [Output("y", MAP, "float32")])
FUSING = replace(
    PORTABLE,
    fusions=(CLAMPED, Fusion(first=("Sigmoid",), then=("SiLU",)), Fusion(first=("Conv",), then=("SiLU", "Add"))),
)


def graph(nodes):
    return with_shapes(models.graph(nodes, {"x": MAP}, {"y": MAP}, CONSTANTS))


NET = graph(
    [
        ("Conv", "x w", "a"),
        ("Relu", "a", "r"),
        ("Conv", "r w", "b"),
        ("Sigmoid", "b", "s"),
        ("Mul", "b s", "m"),
        ("Conv", "m w", "c"),
        ("Add", "c r", "d"),
        ("Add", "d offset", "y"),
    ]
)


def quantized(floats=NET, scheme=FUSING, float_nodes=()):
    (values,) = activations(floats, list(Index(floats.graph).producer), [SAMPLE])
    ranges = {name: (float(each.min()), float(each.max())) for name, each in (values | SAMPLE).items()}
    return Candidate(floats, Encodings.plain(floats.graph, ranges, scheme=scheme, float_nodes=float_nodes))


def run(model, sample=SAMPLE):
    return Session(model, optimize=False)(sample)["y"]


def stored(folder, candidate):
    (folder / "given").mkdir()
    (folder / "made").mkdir()
    save(folder / "given", candidate, CONTRACT)
    write_tensors(folder / "samples.bin", ["x"], 1, [SAMPLE])
    return ModelFiles(files_in(folder / "given"))


@pytest.mark.parametrize("scheme", [PORTABLE, FUSING])
@given(st.sets(st.sampled_from(["a_node", "b_node", "c_node"])))
def test_a_source_in_qdq_form_is_read_as_its_encodings_would_be(scheme, float_nodes):
    candidate = quantized(scheme=scheme, float_nodes=float_nodes)
    ours = Exportable(candidate.floats, candidate.encodings)
    source = Exportable(ours.qdq, scheme=scheme)
    assert [node.output for node in source.floats.graph.node] == [node.output for node in NET.graph.node]
    assert source.ranges == ours.ranges
    assert source.encodings.integer_nodes == ours.encodings.integer_nodes
    assert source.accumulated == ours.accumulated
    assert {name: grid.range for name, grid in source.constant_grids.items()} == {
        name: grid.range for name, grid in ours.constant_grids.items()
    }
    np.testing.assert_allclose(run(source.floats), run(ours.floats), atol=1e-5)


def test_a_source_that_was_taken_apart_can_be_exported_again():
    source = quantized(scheme=PORTABLE).quantized()
    candidate = unpack(source)
    rename(candidate.floats.graph, {each.name: f"{each.name}/float" for each in candidate.floats.graph.initializer})
    np.testing.assert_allclose(run(write_qdq(candidate.floats, candidate.encodings)), run(source), atol=1e-5)


def test_integers_that_a_source_moves_before_it_dequantizes_them_keep_their_grid():
    nodes = [
        ("QuantizeLinear", "x step zero", "q"),
        ("Transpose", "q", "t", {"perm": [0, 1, 3, 2]}),
        ("DequantizeLinear", "t step zero", "real"),
        ("DequantizeLinear", "integers step centre", "stored"),
        ("Transpose", "stored", "kernel", {"perm": [1, 0, 2, 3]}),
        ("Conv", "real kernel", "y"),
    ]
    source = Exportable(graph(nodes))
    assert [node.op_type for node in source.floats.graph.node] == ["Transpose", "Identity", "Conv"]
    assert source.ranges["real"] == pytest.approx((-0.03, 2.52))
    assert "y_node" in source.encodings.integer_nodes


def test_a_reader_that_fuses_less_gets_a_scale_on_every_other_tensor():
    model = Exportable(NET, quantized().encodings)
    assert model.fused == {"a", "b", "s", "c"}
    assert model.qdq_fusing((CLAMPED,)) == quantized(scheme=PORTABLE).quantized()


def test_a_part_keeps_its_encodings_and_the_tail_its_corrected_bias():
    candidate = quantized()
    corrected = replace(candidate.encodings.weights["c_node"], bias=np.full(4, 3, np.float32))
    model = Exportable(NET, candidate.with_weights({"c_node": corrected}).encodings)
    split = split_off(model.graph, None, {"c_node"})
    seam = Session(model.part(split.head).qdq, optimize=False)(SAMPLE)
    (whole,) = activations(with_shapes(model.qdq), list(seam), [SAMPLE])
    for name, values in seam.items():
        np.testing.assert_allclose(values, whole[name], atol=1e-6)
    np.testing.assert_allclose(run(model.with_own_constants(split.tail), seam), run(NET) + 3, atol=0.2)


def test_rockchips_table_clips_nothing_inside_a_layer_that_changes_its_result():
    candidate = quantized().with_ranges({"b": (-1, 1), "m": (-0.3, 5), "c": (-1, 1)})
    model = Exportable(NET, candidate.encodings)
    ranges = Ranges(model, {})
    assert ranges.find("m", measured=(-0.3, 90)) == model.ranges["m"]
    assert ranges.find("a", measured=(0, 1)) == model.ranges["r"]
    assert ranges.find("b", measured=(-90, 90)) == pytest.approx((-8, 5.75), abs=0.02)
    assert ranges.find("b", measured=(-2, 2)) == (-3, 3)
    assert ranges.find("c", measured=(-90, 90)) == (-135, 135)
    assert ranges.find("unknown", measured=(-1, 1)) is None


def test_scaling_down_for_float16_edits_the_encodings_too(tmp_path):
    nodes = [("Conv", "x huge", "c"), ("LpNormalization", "c", "n", {"axis": 1}), ("Conv", "n w", "y")]
    candidate = quantized(graph(nodes))
    request = Rescale(model=stored(tmp_path, candidate), scope="unquantized", calibration=tmp_path / "samples.bin")
    assert rescale(tmp_path / "made", request).startswith("some values")
    made = Exportable.read(ModelFiles(files_in(tmp_path / "made")))
    assert [node.op_type for node in made.graph.graph.node] == ["Conv", "Mul", "LpNormalization", "Conv"]
    assert made.encodings.integer_nodes == {"c_node", "y_node"}
    np.testing.assert_allclose(run(made.qdq), run(candidate.quantized()), atol=1e-6)
    np.testing.assert_array_equal(run(made.qdq), run(read_model(tmp_path / "made/model.onnx")))


def test_a_larger_batch_keeps_its_encodings(tmp_path):
    nodes = [("Conv", "x w", "c"), ("Reshape", "c rows", "r"), ("Tanh", "r", "t"), ("Reshape", "t map", "y")]
    candidate = quantized(graph(nodes))
    request = Enlarge(model=stored(tmp_path, candidate), samples=tmp_path / "samples.bin", name="net", batch=3)
    assert enlarge(tmp_path / "made", request) == "batch 3"
    made = Exportable.read(ModelFiles(files_in(tmp_path / "made")))
    assert Index(made.graph.graph).shape("t") == [3, 4, 36]
    larger = run(made.qdq, {"x": SAMPLE["x"].repeat(3, axis=0)})
    np.testing.assert_allclose(larger, run(candidate.quantized()).repeat(3, axis=0), atol=1e-6)
