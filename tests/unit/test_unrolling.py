"""An LSTM or a GRU becomes dense layers for a chip that has only integers."""

import numpy as np
import pytest

from kit.generator.sketch import Sketch
from toolchain.onnx_graph.index import Index, copy_of, with_shapes
from toolchain.onnx_graph.rewrites.recurrent import MOST_STEPS, unrolled
from toolchain.onnx_graph.runtime import Session
from toolchain.quantize.workers.selection import int8_nodes
from toolchain.targets.tflite.workers.conversion.support import is_supported

SIZE = 6


def recurrent(g, op, **attributes):
    parts = 4 if op == "LSTM" else 3
    first = g.op("Slice", "x", [0], [1], [0])
    initial = [g.pick("", first, np.zeros(g.shape(first))) for _ in range(parts - 2)]
    weights = [g.dice.normal(0, 0.6, (1, parts * SIZE, SIZE)) for _ in range(2)]
    bias = g.bias(1, 2 * parts * SIZE) if g.maybe(0.8) else ""
    return g.model(*g.op(op, "x", *weights, bias, "", *initial, hidden_size=SIZE, outputs=parts - 1, **attributes))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("op", "attributes"), [("LSTM", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1})])
def test_the_unrolled_layer_is_equal_and_has_a_full_integer_form(op, attributes, seed):
    g = Sketch(seed, (1 + seed % 3, 1 + seed // 4, SIZE))
    source = recurrent(g, op, **attributes)
    result = unrolled(with_shapes(copy_of(source)))
    for name, found in Session(result)(g.feed).items():
        np.testing.assert_allclose(found, g.value(name), atol=1e-5, strict=True)
    index = Index(result.graph)
    assert all(is_supported(node, index) for node in result.graph.node)
    assert int8_nodes(result.graph, index, set()) == {node.name for node in result.graph.node}


@pytest.mark.parametrize(
    ("steps", "attributes"), [(MOST_STEPS + 1, {}), (2, {"direction": "reverse"}), (2, {"clip": 1.0})]
)
def test_any_other_layer_stays(steps, attributes):
    source = recurrent(Sketch(0, (steps, 1, SIZE)), "LSTM", **attributes)
    assert "LSTM" in [node.op_type for node in unrolled(with_shapes(source)).graph.node]
