"""Which rewrites for speed are kept, by the real cost models and by made-up ones."""

import numpy as np
import pytest
from onnx import numpy_helper

from tests.kit.generator.sketch import Sketch
from tests.kit.speedups import shaped, silu
from toolchain.onnx_graph.index import Index, attribute, copy_of, names_of
from toolchain.onnx_graph.speedups.checking import differs
from toolchain.onnx_graph.speedups.search import sped_up
from toolchain.onnx_graph.speedups.trial import Load
from toolchain.quantize.workers.cost_model import cost_model_of
from toolchain.records.cost import WORK, LayerCost
from toolchain.targets.rknn.chips import CHIPS


def in_int8(pricing):
    model = cost_model_of(pricing)
    return lambda graph: model.layers(graph, {node.name for node in graph.node})


ROCKCHIP = in_int8(CHIPS["rk3588"].pricing)


@pytest.fixture(scope="module")
def detector():
    """The start of a small YOLO: a narrow stem, a block that splits and joins, and a depthwise layer."""
    g = Sketch(0, (1, 3, 192, 192))
    x = silu(g, g.conv("x", 16, 3, strides=[2, 2]))
    x = silu(g, g.conv(x, 64, 3, strides=[2, 2]))
    kept, worked = g.split(silu(g, g.conv(x)), [32, 32], axis=1)
    total = g.op("Add", worked, silu(g, g.conv(worked, side=3, group=32)))
    return shaped(g, silu(g, g.conv(g.op("Concat", kept, worked, total, axis=1), 64)))


def verbs(result):
    return [each.description.split()[0] for each in result.applied]


def test_a_rockchip_graph_gets_faster_by_what_is_claimed(detector):
    model, feed = detector
    untouched = copy_of(model)
    result = sped_up(model, ROCKCHIP)
    assert verbs(result)[:3] == ["pack", "make", "move"]
    assert {"Split", "Add"}.isdisjoint(node.op_type for node in result.model.graph.node)
    saved = Load.total(ROCKCHIP(model.graph)) - Load.total(ROCKCHIP(result.model.graph))
    assert sum(each.saved for each in result.applied) == pytest.approx(saved.cost)
    assert not differs(model, result.model, feed)
    assert model == untouched
    assert sped_up(model, ROCKCHIP) == result


def test_a_cpu_only_loses_copies(detector):
    assert verbs(sped_up(detector[0], in_int8(WORK))) == ["move", "compute"]


def test_every_layer_still_answers_to_its_name(detector):
    model, _ = detector
    names = {name for node in sped_up(model, ROCKCHIP).model.graph.node for name in names_of(node)}
    assert {node.name for node in model.graph.node if node.op_type == "Conv"} <= names


def test_a_protected_node_stays_as_it_is(detector):
    model, _ = detector
    for node in model.graph.node:
        assert node in sped_up(model, ROCKCHIP, protected={node.name}).model.graph.node


def test_a_rewrite_can_be_left_out_by_its_description(detector):
    model, _ = detector
    packing = sped_up(model, ROCKCHIP).applied[0]
    assert verbs(sped_up(model, ROCKCHIP, without={packing.description}))[:2] == ["make", "move"]


def test_a_gathered_image_is_known_to_hold_the_inputs_values():
    g = Sketch(0, (1, 3, 96, 96))
    x = g.op("Relu", g.conv("x", 64, 7, strides=[2, 2]))
    for _ in range(6):
        x = g.op("Relu", g.conv(x, side=1))
        x = g.op("Add", x, x)
    result = sped_up(shaped(g, x)[0], ROCKCHIP)
    assert result.sources == {result.model.graph.node[0].output[0]: "x"}


def test_a_graph_with_nothing_to_rewrite_is_neither_priced_nor_copied():
    g = Sketch(0, (1, 64, 8, 8))
    model, _ = shaped(g, g.op("Relu", g.conv("x", side=3)))
    assert sped_up(model, price=None).model is model


@pytest.mark.parametrize("count", ["cycles", "read_bytes"])
@pytest.mark.parametrize(
    ("dense_cost", "dense_count", "made_dense"),
    [(50, 100, 4), (100, 50, 0), (50, 108, 2), (50, 130, 0), (95, 102, 4), (95, 103, 0)],
)
def test_cycles_and_traffic_may_grow_only_a_little(count, dense_cost, dense_count, made_dense):
    """Each of four depthwise layers costs and counts 100, until it is made dense."""

    def price(graph):
        for node in graph.node:
            if node.op_type == "Conv":
                cost, counted = (dense_cost, dense_count) if attribute(node, "group") == 1 else (100, 100)
                yield LayerCost(name=node.name, operator="Conv", cost=cost, reason="", **{count: counted})

    g = Sketch(0, (1, 32, 4, 4))
    x = "x"
    for _ in range(4):
        x = g.op("Relu", g.conv(x, side=3, group=32))
    assert len(sped_up(shaped(g, x)[0], lambda graph: list(price(graph))).applied) == made_dense


def test_a_wrong_weight_is_noticed(detector):
    model, feed = detector
    spoilt = copy_of(model)
    weights = Index(spoilt.graph).constants[spoilt.graph.node[0].input[1]]
    weights.CopyFrom(numpy_helper.from_array(np.flip(numpy_helper.to_array(weights), axis=3), weights.name))
    assert differs(model, spoilt, feed)
