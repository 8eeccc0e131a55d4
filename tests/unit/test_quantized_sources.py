"""Quantized graphs as exporters write them, and as onnxruntime needs them."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

from kit import models
from kit.generator.sketch import Sketch
from kit.rewrites import only, operators, rewritten
from toolchain.board.steps import Tail
from toolchain.errors import BuildError
from toolchain.onnx_graph.index import Index, copy_of, with_shapes
from toolchain.onnx_graph.rewrites.clips import add_lower_bounds
from toolchain.onnx_graph.runtime import Session
from toolchain.onnx_graph.unsigned import prevent_saturation
from toolchain.records.source import Signature
from toolchain.release.workers.tail import tail_steps
from toolchain.sources.requests import Import
from toolchain.sources.shapes import Shapes
from toolchain.sources.workers.cutting import split, split_off_head
from toolchain.sources.workers.importer import import_model


def rounded(g, x, scale, zero_point, bounds=(), **more):
    x = g.op("QuantizeLinear", x, scale, zero_point, **more)
    if bounds:
        x = g.op("Clip", x, *(np.array(bound, zero_point.dtype) for bound in bounds))
    return g.op("DequantizeLinear", x, scale, zero_point, **more)


def stored(g, shape, axis=0, dtype=np.int8):
    integers = g.dice.integers(-127, 128, shape).astype(dtype)
    scale = g.gain(shape[axis or 0]) / 500 if axis is not None else np.array(0.002)
    return g.op("DequantizeLinear", integers, scale, np.zeros(scale.shape, dtype), axis=axis)


def imported(out, model):
    files = {"m.onnx": models.save(model, out.parent / "m.onnx")}
    import_model(out, Import(model=files, main="m.onnx", shapes=Shapes()))
    return onnx.load(out / "model.onnx")


@pytest.mark.parametrize(
    ("zero_point", "bounds", "clips"),
    [(np.uint8(0), (0, 127), 1), (np.int8(3), (-8, 7), 1), (np.uint8(9), (20,), 1), (np.uint8(9), (0, 255), 0)],
)
def test_a_clip_of_integers_becomes_a_clamp_before_the_rounding(zero_point, bounds, clips):
    g = Sketch(0, (1, 3, 8, 8))
    graph = rewritten(g, rounded(g, "x", 0.02, zero_point, bounds))
    assert [node.op_type for node in graph.node] == ["Clip"] * clips + ["QuantizeLinear", "DequantizeLinear"]


@pytest.mark.parametrize("seed", range(12))
def test_batch_norm_folds_into_a_layer_with_quantized_weights(seed):
    g = Sketch(seed, (1, 4, 6, 6))
    op = ("Conv", "ConvTranspose", "Gemm")[seed % 3]
    x = rounded(g, "x", 0.05, np.uint8(128))
    axis = g.pick(int(op == "ConvTranspose"), None)
    bias = g.pick([], [g.bias(5)], [g.op("DequantizeLinear", g.dice.integers(-99, 99, 5, np.int32), 0.01)])
    if op == "Gemm":
        x = g.op(op, g.op("Flatten", x), stored(g, (5, 144), axis), *bias, transB=1)
    else:
        x = g.op(op, x, stored(g, (5, 4, 3, 3) if op == "Conv" else (4, 5, 3, 3), axis), *bias)
    gain = g.gain(5) * g.dice.choice([1, -1], 5)
    if g.maybe():  # as PyTorch undoes the gain that it rounded the weights with
        x = g.op("Div", x, gain.reshape([5] if op == "Gemm" else [5, 1, 1]))
    x = g.op("BatchNormalization", x, gain * [1, 1, 1, 1, 0], g.bias(5), g.bias(5), g.gain(5))

    graph = rewritten(g, g.op("Relu", x))
    assert operators(graph).keys() - {"Flatten", "Reshape"} == {"QuantizeLinear", "DequantizeLinear", op, "Relu"}
    index = Index(graph)
    assert index.constant(index.producer[only(graph, op).input[1]].input[1]).min() > 0


@pytest.mark.parametrize("domain", ["", "com.microsoft"])
@pytest.mark.parametrize("weights", [np.int8, np.int16])
def test_a_graph_with_16_bit_activations_is_imported_as_a_float_one(out, domain, weights):
    g = Sketch(0, (1, 3, 8, 8), 17 if domain else 21)
    x = g.op("Conv", rounded(g, "x", 1 / 65535, np.uint16(0)), stored(g, (4, 3, 3, 3), dtype=weights))
    y = rounded(g, x, 1e-4, np.uint16(0))  # whose range does the work of a ReLU
    source = g._model([helper.make_tensor_value_info(y, TensorProto.FLOAT, [1, 4, 6, 6])])
    source.ir_version = 10
    source.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    for node in source.graph.node:
        node.domain = domain if node.op_type.endswith("Linear") else ""

    model = imported(out, source)
    assert not Signature.read(out / Signature.FILE).quantized
    np.testing.assert_allclose(Session(model)(g.feed)[y], Session(source, optimize=False)(g.feed)[y], atol=2e-4)


def test_activations_of_four_bits_are_refused_by_name(out):
    nodes = [
        ("QuantizeLinear", "x scale", "q", {"output_dtype": TensorProto.UINT4}),
        ("DequantizeLinear", "q scale", "y"),
    ]
    source = models.graph(nodes, {"x": [1, 8]}, {"y": [1, 8]}, {"scale": 0.1}, opset=21)
    source.ir_version = 10
    with pytest.raises(BuildError, match="'y_node' reads uint4 activations"):
        imported(out, source)


def test_a_cast_like_is_a_constant_or_a_cast():
    g = Sketch(0, (1, 2, 4, 4), 18)
    x = g.op("Tanh", "x")
    x = g.op("Resize", x, "", g.op("CastLike", [1, 1, 2, 2], x))
    x = g.op("Mul", g.op("CastLike", g.op("Greater", x, 0.0), x), g.op("CastLike", np.int64(2), x))
    assert operators(rewritten(g, x)) == {"Tanh": 1, "Resize": 1, "Greater": 1, "Cast": 1, "Mul": 1}


@pytest.mark.parametrize("lowest", ["", -3.4e38])
def test_a_clip_gets_a_lower_bound(lowest):
    g = Sketch(0, (1, 9))
    model = g.model(g.op("Clip", "x", lowest, 0.5), g.op("Clip", "x", 0.2))
    expected = Session(model)(g.feed)
    add_lower_bounds(model, -1000)
    assert [Index(model.graph).constant(node.input[1]) for node in model.graph.node] == [-1000, np.float32(0.2)]
    np.testing.assert_equal(Session(model)(g.feed), expected)


def bright_layers(g, activations, largest=127):
    """With large weights of one sign, whose products with bright pixels saturate in pairs."""
    zero_point = activations(np.iinfo(activations).min)
    x = g.op("QuantizeLinear", "x", 1 / 255, zero_point)
    x = g.op("DequantizeLinear", g.transpose(x, 0, 1, 3, 2), 1 / 255, zero_point)
    weights = g.op("DequantizeLinear", g.dice.integers(largest - 20, largest + 1, (16, 16, 1, 1), np.int8), 0.001)
    x = rounded(g, g.op("Conv", x, weights), 0.008, zero_point)
    x = rounded(g, g.op("Reshape", x, [16, 16]), 0.008, zero_point)
    weights = g.dice.integers(largest - 20, largest + 1, (16, 8), np.int8)
    weights = g.op("DequantizeLinear", weights, np.full(8, 0.001), np.zeros(8, np.int8), axis=1)
    return rounded(g, g.op("MatMul", x, weights), 0.012, zero_point)


@pytest.mark.parametrize("activations", [np.uint8, np.int8])
def test_int8_is_exact_in_a_session_with_no_options(activations):
    g = Sketch(0, (1, 16, 4, 4))
    y = bright_layers(g, activations)
    model = g.model(y)
    prevent_saturation(model.graph)

    onnx.checker.check_model(model, full_check=True)
    assert TensorProto.INT8 not in {each.data_type for each in model.graph.initializer}
    np.testing.assert_array_equal(Session(model, optimize=False)(g.feed)[y], g.value(y))
    (plain,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, g.feed)
    np.testing.assert_allclose(plain, g.value(y), atol=0.0121)  # one step


def test_seven_bit_weights_keep_the_fast_kernels():
    g = Sketch(0, (1, 16, 4, 4))
    model = g.model(bright_layers(g, np.int8, largest=63))
    before = copy_of(model)
    prevent_saturation(model.graph)
    assert model == before


def test_the_layers_of_a_tail_cannot_saturate_either():
    g = Sketch(0, (1, 16, 4, 4))
    y = bright_layers(g, np.uint8)
    model = with_shapes(g.model(y))
    head, tail = split(model, [only(model.graph, "MatMul").input[0]], [y])
    assert TensorProto.INT8 not in {each.data_type for each in tail.graph.initializer}
    found = Session(tail, plain=True)(Session(head, optimize=False)(g.feed))
    np.testing.assert_allclose(found[y], g.value(y), atol=0.0121)


def picking_model(seed):
    """Looks offsets up where a heatmap is highest. Its integers go through a transpose, as tf2onnx writes it."""
    g = Sketch(seed, (1, 4, 6, 6))
    dtype = g.pick(np.int8, np.uint8)
    x = rounded(g, "x", 0.004, np.uint8(0))
    heat = g.op("Conv", x, stored(g, (1, 4, 1, 1)))
    heat = rounded(g, g.op("Relu", heat) if g.maybe() else heat, 0.003, dtype(5))
    offsets = g.op("QuantizeLinear", g.op("Conv", x, stored(g, (2, 4, 1, 1))), 0.003, dtype(9))
    offsets = g.op("Reshape", g.op("Transpose", offsets, perm=[0, 2, 3, 1]), [36, 2])
    peak = g.op("ArgMax", g.op("Reshape", heat, [36]), axis=0)
    picked = g.op("DequantizeLinear", g.op("Gather", offsets, peak), 0.003, dtype(9))
    scales = np.array([0.01, 0.02], np.float32)
    return g, rounded(g, g.op("Mul", picked, 3.0), scales, np.array([3, 100], dtype), axis=1)


@pytest.mark.parametrize("seed", range(8))
def test_a_head_that_picks_moves_to_the_host_behind_the_rounding_of_its_layers(seed, tmp_path):
    g, y = picking_model(seed)
    model = with_shapes(g.model(y))
    assert split_off_head(model, "model")[1] is None

    body, tail = split_off_head(model, "auto")
    writers = [Index(body.graph).producer[each.name].op_type for each in body.graph.output]
    assert writers == ["DequantizeLinear"] * 2
    assert operators(body.graph).keys() <= {"Conv", "Relu", "QuantizeLinear", "DequantizeLinear"}
    handed_over = Session(body, optimize=False)(g.feed)
    on_the_board = Tail(json.loads(tail_steps(models.save(tail, tmp_path / "tail.onnx"), [handed_over])))
    np.testing.assert_array_equal(on_the_board(handed_over)[y], g.value(y))


def test_a_map_of_classes_stays_on_the_chip():
    g = Sketch(0, (1, 4, 6, 6))
    classes = g.op("ArgMax", g.op("Mul", g.conv("x"), 2.0), axis=1)
    assert split_off_head(with_shapes(g.model(g.op("Cast", classes, to=TensorProto.FLOAT))), "auto")[1] is None


@pytest.mark.parametrize("is_joined", [False, True])
def test_bytes_that_are_moved_on_their_way_out_become_real_values(is_joined, tmp_path):
    g = Sketch(0, (1, 4, 6, 6))
    x = rounded(g, "x", 0.004, np.uint8(0))
    maps = [g.op("QuantizeLinear", g.op("Conv", x, stored(g, (2, 4, 1, 1))), 0.01, np.uint8(128)) for _ in range(2)]
    y = g.op("Transpose", g.op("Concat", *maps, axis=1) if is_joined else maps[0], perm=[0, 2, 3, 1])
    model = g.model(y)
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.UINT8
    (out := tmp_path / "out").mkdir()
    found = Session(imported(out, model), optimize=False)(g.feed)[y]
    np.testing.assert_allclose(found, (g.value(y) - 128.0) * 0.01, atol=1e-6)
