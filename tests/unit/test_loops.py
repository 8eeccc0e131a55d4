"""Loops that always run the same few times are unrolled, and others are left alone."""

import numpy as np
import onnx.parser
import pytest

from toolchain.onnx_graph.loops import MOST_ITERATIONS, with_loops_unrolled
from toolchain.onnx_graph.runtime import Session

RECURRENCE = """
<ir_version: 8, opset_import: ["" : 17]>
model (float[1, 2] first) => (float[1, 2] last, float[?, 1, 2] every) <int64 limit = {{{limit}}}, bool yes = {{1}}> {{
    last, every = Loop(limit, yes, first) <
        body = body (int64 step, bool going, float[1, 2] state) => (bool again, float[1, 2] next, float[1, 2] seen)
        <float[2, 2] weights = {{0.5, -1.0, 1.0, 0.25}}, int64 two = {{2}}, float least = {{-9.0}}> {{
            product = MatMul(state, weights)
            time = Cast<to = 1>(step)
            shifted = Add(product, time)
            next = Tanh(shifted)
            seen = Identity(product)
            total = ReduceSum<keepdims = 0>(next)
            again = {condition}
        }}
    >
}}
"""


@pytest.mark.parametrize(
    ("limit", "condition", "copies"),
    [
        (1, "Identity(going)", 1),
        (4, "Identity(going)", 4),
        (99, "Less(step, two)", 3),
        (4, "Greater(total, least)", 0),
        (MOST_ITERATIONS + 1, "Identity(going)", 0),
    ],
)
def test_a_loop_is_unrolled_if_its_count_is_fixed_and_small(limit, condition, copies):
    model = onnx.parser.parse_model(RECURRENCE.format(limit=limit, condition=condition))
    unrolled = with_loops_unrolled(model, {"first": np.float32([[1, 2]])})
    operators = [node.op_type for node in unrolled.graph.node]
    assert operators.count("MatMul") == copies
    assert ("Loop" in operators) == (copies == 0)

    other = {"first": np.float32([[-0.5, 0.3]])}
    found = Session(unrolled)(other)
    for name, expected in Session(model)(other).items():
        np.testing.assert_allclose(found[name], expected, atol=1e-6, strict=True)
