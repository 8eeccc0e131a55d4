"""Pricing a graph with no compiler. The rows that are expected here are those of rknn-toolkit2's own tables."""

import numpy as np
import pytest

from kit import models
from kit.generator.networks import network
from toolchain.onnx_graph.index import with_shapes
from toolchain.quantize.workers.cost_model import cost_model_of
from toolchain.records.cost import WORK
from toolchain.targets.rknn.chips import CHIPS
from toolchain.targets.rknn.workers.timing.prediction import predict_layers

ROCKCHIP = CHIPS["rk3588"].pricing
MAP = (1, 32, 40, 40)
CONSTANTS = {
    "dense": np.zeros((32, 32, 1, 1)),
    "ones": np.zeros((32, 1, 1, 1)),
    "halves": np.zeros((32, 16, 3, 3)),
    "eighths": np.zeros((32, 4, 3, 3)),
    "matrix": np.zeros((32, 32)),
    "vector": np.zeros(32),
    "number": np.array(2.0),
    "in_groups": np.array([1, 2, 16, 40, 40]),
    "whole": np.array(MAP),
    "rows": np.array([100, 32]),
    "tokens": np.array([1, 100, 32]),
    "twice": np.array([1.0, 1, 2, 2]),
    "by_half": np.array([1.0, 1, 1.5, 1.5]),
    "none": np.zeros(0),
}
CONV = ("Conv", "x dense", "c")
SILU = [CONV, ("Sigmoid", "c", "s"), ("Mul", "c s", "y")]
OPENED_SILU = [CONV, ("Conv", "c ones", "t", {"group": 32}), ("Sigmoid", "t", "s"), ("Mul", "c s", "y")]


def graph_of(nodes, shape=MAP, constants=CONSTANTS, outputs=("y",)):
    return with_shapes(models.graph(nodes, {"x": shape}, dict.fromkeys(outputs), constants, opset=17)).graph


def integers(graph, but=()):
    return {node.name for node in graph.node if node.output[0] not in but}


def rows_of(graph, floats=()):
    layers = predict_layers(graph, integers(graph, but=floats))
    return " ".join(each.op + ("@CPU" if each.device == "CPU" else "") for each in layers)


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        (SILU, "ConvExSwish"),
        (OPENED_SILU, "Conv ConvSigmoid Mul"),
        ([CONV, ("HardSigmoid", "c", "s", {"alpha": 1 / 6}), ("Mul", "c s", "y")], "ConvHardSwish"),
        ([CONV, ("HardSigmoid", "c", "s"), ("Mul", "c s", "y")], "Conv HardSigmoid Mul"),
        ([CONV, ("Softplus", "c", "p"), ("Tanh", "p", "t"), ("Mul", "c t", "y")], "ConvExMish"),
        ([CONV, ("Sigmoid", "c", "s"), ("Mul", "x s", "y")], "ConvSigmoid Mul"),
        ([CONV, ("Add", "c x", "s"), ("Relu", "s", "y")], "ConvAddRelu"),
        ([CONV, ("Relu", "c", "r"), ("Add", "r x", "y")], "ConvReluAdd"),
        ([CONV, ("LeakyRelu", "c", "r"), ("Add", "r x", "y")], "ConvLeakyRelu Add"),
        ([CONV, ("Relu", "c", "r"), ("Mul", "r c", "y")], "Conv Relu Mul"),
        ([CONV, ("Mul", "c number", "m"), ("Relu", "m", "y")], "ConvRelu"),
        ([("Conv", "x ones", "c", {"group": 32}), ("Add", "c x", "y")], "Conv Add"),
        ([("Conv", "x halves", "c", {"group": 2}), ("Relu", "c", "y")], "Split Conv Conv Concat Relu"),
        ([("Conv", "x eighths", "c", {"group": 8}), ("Relu", "c", "y")], "ConvRelu"),
        ([("GlobalAveragePool", "x", "y")], "Conv Conv"),
        ([("MaxPool", "x", "y", {"kernel_shape": [7, 7]})], "MaxPool"),
        ([("MaxPool", "x", "y", {"kernel_shape": [9, 9]})], "MaxPool MaxPool MaxPool MaxPool"),
        ([("DepthToSpace", "x", "y", {"blocksize": 2})], "ConvTranspose"),
        ([("SpaceToDepth", "x", "y", {"blocksize": 2})], "SpaceToDepth@CPU"),
        ([("Resize", "x none twice", "y")], "Resize"),
        ([("Resize", "x none by_half", "y")], "Resize@CPU"),
        (
            [
                ("Reshape", "x in_groups", "g"),
                ("Transpose", "g", "t", {"perm": [0, 2, 1, 3, 4]}),
                ("Reshape", "t whole", "y"),
            ],
            "Conv",
        ),
    ],
)
def test_the_toolkits_layers_are_predicted(nodes, expected):
    assert rows_of(graph_of(nodes)) == expected


def test_a_depthwise_transposed_convolution_takes_the_compilers_cycles():
    upsampling = ("ConvTranspose", "x kernel", "y", {"group": 128, "strides": [2, 2], "pads": [1, 1, 1, 1]})
    graph = graph_of([upsampling], shape=[1, 128, 8, 6], constants={"kernel": np.zeros((128, 1, 4, 4))})
    (layer,) = predict_layers(graph, integers(graph))
    assert layer.npu_cycles == 6144  # as toolkit 2.3.2 lists it


def test_a_transformers_idioms_are_single_layers_and_its_reshapes_are_none():
    nodes = [
        ("LayerNormalization", "x vector", "normal"),
        ("Reshape", "normal rows", "flat"),
        ("Gemm", "flat matrix", "dense_out"),
        ("Reshape", "dense_out tokens", "q"),
        ("Transpose", "q", "k", {"perm": [0, 2, 1]}),
        ("MatMul", "q k", "scores"),
        ("Mul", "scores number", "scaled"),
        ("Softmax", "scaled", "shares"),
        ("MatMul", "shares x", "mixed"),
        ("Div", "mixed number", "a"),
        ("Erf", "a", "b"),
        ("Add", "b number", "c"),
        ("Mul", "mixed c", "d"),
        ("Mul", "d number", "y"),
    ]
    assert rows_of(graph_of(nodes, shape=(1, 100, 32))) == "exNorm Conv exSDPAttention exGelu Reshape"


def test_a_tensor_is_converted_once_and_nothing_fuses_across_precisions():
    graph = graph_of([CONV, ("Conv", "c dense", "a"), ("Conv", "c dense", "b"), ("Add", "a b", "y")])
    assert rows_of(graph) == "Conv Conv ConvAdd"
    assert rows_of(graph, floats=("a", "b", "y")) == "Conv exDataConvert Conv ConvAdd"
    assert rows_of(graph, floats=("b",)) == "Conv exDataConvert Conv exDataConvert ConvAdd"


def test_an_output_is_written_even_if_a_layer_could_have_fused_it():
    assert rows_of(graph_of([CONV, ("Relu", "c", "y")], outputs=("c", "y"))) == "Conv Relu"


@pytest.mark.parametrize(
    ("data", "weights", "attributes", "is_integer", "cycles", "read_kb"),
    [
        ((1, 3, 224, 224), (64, 3, 7, 7), {"strides": [2, 2], "pads": [3] * 4}, True, 1229312, 196),
        ((1, 16, 104, 104), (16, 16, 1, 1), {}, True, 43264, 169),
        ((1, 256, 14, 14), (256, 256, 3, 3), {"pads": [1] * 4}, True, 119808, 627),
        ((1, 88, 32, 32), (88, 1, 3, 3), {"pads": [1] * 4, "group": 88}, True, 18432, 97),
        ((1, 32, 40, 40), (32, 32, 1, 1), {}, False, 6400, 102),
        ((1, 256, 14, 14), (256, 1, 3, 3), {"pads": [1] * 4, "group": 256}, False, 7488, 102),
        ((1, 32, 500), (64, 32, 5), {}, False, 9920, 51),
    ],
)
def test_a_convolutions_cycles_and_traffic_are_the_compilers(data, weights, attributes, is_integer, cycles, read_kb):
    graph = graph_of([("Conv", "x w", "y", attributes)], shape=data, constants={"w": np.zeros(weights)})
    layer = predict_layers(graph, integers(graph) if is_integer else set())[0]
    assert layer.npu_cycles == cycles
    assert layer.read_kb == pytest.approx(read_kb, abs=2)


@pytest.mark.parametrize(("chip", "saving"), [("rk3588", 1), ("rk3566", 2)])
def test_only_a_narrow_npu_is_faster_for_16_channels_than_for_32(chip, saving):
    def cycles(channels):
        graph = graph_of([("Conv", "x w", "y")], constants={"w": np.zeros((channels, 32, 5, 5))})
        return cost_model_of(CHIPS[chip].pricing).layers(graph, integers(graph))[0].cycles

    assert cycles(32) == saving * cycles(16)


@pytest.mark.parametrize(("shape", "megabytes"), [((1, 2210, 2), 38), ((1, 2208, 2), 0), ((1, 99, 768), 0)])
def test_joining_anchors_unevenly_reads_a_huge_matrix(shape, megabytes):
    concat = predict_layers(graph_of([("Concat", "x x", "y", {"axis": 1})], shape=shape), set())[0]
    assert concat.read_kb / 1024 == pytest.approx(megabytes, abs=1)


def test_weights_that_are_stored_as_integers_are_weights_too():
    constants = {"stored": np.zeros((32, 32, 1, 1), np.int8), "scale": np.array(0.5)}
    nodes = [("DequantizeLinear", "stored scale", "dense"), CONV, ("Relu", "c", "y")]
    assert rows_of(graph_of(nodes, constants=constants)) == "ConvRelu"


@pytest.mark.parametrize("pricing", [ROCKCHIP, WORK])
def test_float_and_an_opened_gate_cost_more_than_plain_integers(pricing):
    def total(graph, floats=()):
        return sum(each.cost for each in cost_model_of(pricing).layers(graph, integers(graph, but=floats)))

    fused = graph_of(SILU)
    assert total(graph_of(OPENED_SILU)) > total(fused)
    assert total(fused, floats=("c", "s", "y")) > total(fused)
    assert total(fused, floats=("s", "y")) > total(fused)


@pytest.mark.parametrize("seed", range(30))
def test_any_graph_has_a_price_in_any_mix_of_precisions_and_even_without_shapes(seed):
    graph = with_shapes(network(seed)).graph
    random = np.random.default_rng(seed)
    some = {node.name for node in graph.node if random.random() < 0.5}
    for _ in range(2):
        for integer_nodes in (set(), some, integers(graph)):
            costs = [each.cost for each in cost_model_of(ROCKCHIP).layers(graph, integer_nodes)]
            assert costs and all(0 < cost < 100 for cost in costs)
        del graph.value_info[:]


@pytest.mark.parametrize("pricing", [ROCKCHIP, WORK])
def test_the_host_pays_for_each_node_but_a_reshape(pricing):
    on_host = cost_model_of(pricing).on_host
    assert on_host(graph_of([("Reshape", "x in_groups", "y")])) == 0
    assert on_host(graph_of(OPENED_SILU)) > on_host(graph_of(SILU)) > 0


def test_work_counts_multiply_adds_values_and_each_conversion():
    layers = cost_model_of(WORK).layers(graph_of([CONV, ("Conv", "c dense", "y")]), {"c_node"})
    values = 32 * 40 * 40
    expected = [("Conv", (32 + 16) * values), ("Convert", 16 * values), ("Conv", 2 * (32 + 16) * values)]
    assert [(each.operator, each.cost) for each in layers] == expected
