"""Encodings: where a scheme rounds, that they are stored whole, and that a trial reruns only what has changed."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from kit import models
from toolchain.onnx_graph.activations import activations
from toolchain.onnx_graph.index import Index, copy_of, with_shapes
from toolchain.onnx_graph.rerunning import Rerunner, narrow_places
from toolchain.onnx_graph.runtime import Session
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.encodings import Encodings
from toolchain.quantize.workers.grids import Grid
from toolchain.quantize.workers.layers import rescaled, set_operands
from toolchain.quantize.workers.storing import read_candidate, write_candidate
from toolchain.quantize.workers.weights import Weights
from toolchain.records.files import ENCODINGS, ModelFiles
from toolchain.records.scheme import CLAMPED, PORTABLE, Fusion

SHAPE = [1, 4, 6, 6]
SAMPLES = [{"x": np.random.default_rng(seed).normal(size=SHAPE).astype(np.float32)} for seed in range(3)]
FUSING = replace(
    PORTABLE,
    fusions=(
        CLAMPED,
        Fusion(first=("Sigmoid",), then=("SiLU",)),
        Fusion(first=("Conv",), then=("SiLU", "Add"), grouped=False),
    ),
)
SCHEMES = [
    PORTABLE,
    FUSING,
    replace(PORTABLE, symmetric=True, per_channel=False),
    replace(PORTABLE, wide_ops=("Add",)),
    replace(PORTABLE, joined_scale_ops=("Concat",)),
]


def candidate_of(scheme=PORTABLE, seed=0):
    random = np.random.default_rng(seed)
    constants = {name: random.normal(0, 0.5, (4, 4, 1, 1)) for name in ("first", "shared")}
    constants |= {"depthwise": random.normal(size=(4, 1, 1, 1)), "bias": random.normal(size=4)}
    constants["last"] = random.normal(size=(4, 8, 1, 1))
    nodes = [
        ("Conv", "x first bias", "dense"),
        ("Sigmoid", "dense", "gate"),
        ("Mul", "dense gate", "silu"),
        ("Conv", "silu depthwise", "grouped", {"group": 4}),
        ("Sigmoid", "grouped", "second_gate"),
        ("Mul", "second_gate grouped", "second_silu"),
        ("Conv", "second_silu shared", "left"),
        ("Conv", "silu shared", "right"),
        ("Add", "left right", "sum"),
        ("Relu", "sum", "active"),
        ("Concat", "active silu", "both", {"axis": 1}),
        ("Conv", "both last", "y"),
    ]
    model = with_shapes(models.graph(nodes, {"x": SHAPE}, {"y": SHAPE}, constants))
    seen = list(activations(model, [node.output[0] for node in model.graph.node], SAMPLES))
    ranges = {
        name: (min(each[name].min() for each in seen), max(each[name].max() for each in seen)) for name in seen[0]
    }
    return Candidate(model, Encodings.plain(model.graph, ranges, scheme=scheme))


@pytest.mark.parametrize(
    ("scheme", "unrounded"),
    [
        (replace(PORTABLE, fusions=()), set()),
        (PORTABLE, {"sum"}),
        (FUSING, {"sum", "dense", "gate", "second_gate", "left"}),
    ],
)
def test_a_scheme_says_what_fuses(scheme, unrounded):
    candidate = candidate_of(scheme)
    assert candidate.touched_by_integers() - candidate.encodings.rounded.keys() == unrounded
    quantizing = {node.output[0] for node in candidate.quantized().graph.node if node.op_type == "QuantizeLinear"}
    assert quantizing == {f"{name}/int8" for name in candidate.encodings.rounded}


def test_a_scheme_says_which_tensors_share_a_grid_and_which_are_wide():
    joined = candidate_of(replace(PORTABLE, joined_scale_ops=("Concat",))).encodings
    assert joined.grid_of("active") is joined.grid_of("silu") is joined.grid_of("both")
    assert joined.grid_of("right").range != joined.grid_of("both").range
    wide = candidate_of(replace(PORTABLE, wide_ops=("Relu",))).encodings
    assert {name for name in wide.rounded if wide.grid_of(name).bits == 16} == {"active"}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_scheme_exports_a_graph_that_computes_about_the_same(scheme):
    candidate = candidate_of(scheme)
    onnx.checker.check_model(candidate.quantized(), full_check=True)
    expected = Session(candidate.floats)(SAMPLES[0])["y"]
    assert np.linalg.norm(Session(candidate.quantized())(SAMPLES[0])["y"] - expected) < 0.08 * np.linalg.norm(expected)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize(("seed", "scheme"), list(enumerate(SCHEMES)))
def test_stored_encodings_export_the_same_bytes(tmp_path, seed, scheme, exact):
    candidate = candidate_of(scheme, seed).leaving_in_float("y_node")
    write_candidate(tmp_path / ENCODINGS, candidate, exact=exact)
    again = read_candidate(ModelFiles({ENCODINGS: tmp_path / ENCODINGS}))
    assert again.quantized().SerializeToString() == candidate.quantized().SerializeToString()
    assert (again.floats == candidate.floats) == exact


def test_the_export_has_the_very_scales_and_integers_that_it_was_given():
    candidate = candidate_of()
    grid = Grid(scale=np.full(4, 0.1, np.float32), zero_point=np.zeros(4, np.int8), axis=0)
    kernel = grid.rounded(Index(candidate.floats.graph).constant("first"))
    assert np.abs(kernel.integers).max() < 127
    index = Index(candidate.with_weights({"dense_node": Weights(kernel=kernel)}).quantized().graph)
    np.testing.assert_array_equal(index.constant("dense_node/operand1/int"), kernel.integers)
    np.testing.assert_array_equal(index.constant("dense_node/operand1/scale"), grid.scale)


def test_an_edit_rounds_again_only_the_layers_that_it_changes():
    before = candidate_of()
    after = before.with_graph(rescaled(before.floats, {"left": np.full(4, 0.5)}))
    weights = before.encodings.weights
    assert [name for name, each in after.encodings.weights.items() if each is not weights[name]] == ["left_node"]


@pytest.mark.parametrize("seed", range(6))
def test_a_rerun_gives_the_outputs_of_a_whole_run_for_less(seed):
    random = np.random.default_rng(seed)
    floats = candidate_of(seed=seed).floats
    runner = Rerunner(SAMPLES)
    runner.outputs(copy_of(floats), narrow_places(floats.graph))
    layers = [node for node in floats.graph.node if node.op_type == "Conv"]
    for layer in [layers[place] for place in random.permutation(len(layers))]:
        changed = copy_of(floats)
        set_operands(changed.graph, {(layer.name, 1): random.normal(size=Index(floats.graph).shape(layer.input[1]))})
        expected = [Session(changed)(sample)["y"] for sample in SAMPLES]
        before = runner.nodes_run
        np.testing.assert_allclose([each["y"] for each in runner.outputs(changed, ())], expected, atol=1e-5)
        assert (runner.nodes_run - before < len(floats.graph.node)) == (layer.name != "dense_node")
    before = runner.nodes_run
    runner.outputs(copy_of(floats), ())
    assert runner.nodes_run == before
