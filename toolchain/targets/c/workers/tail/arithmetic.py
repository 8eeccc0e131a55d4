"""The operators that compute each value by itself. Integers and booleans are held as floats too."""

from functools import reduce

import numpy as np

from toolchain.targets.c.workers.syntax import literal
from toolchain.targets.c.workers.tail.node import Node, Translator
from toolchain.targets.c.workers.tail.program import View

# In C, of the inputs a, b and c, and of the attributes in DEFAULTS.
EXPRESSIONS = {
    "Abs": "fabsf({a})",
    "Add": "{a} + {b}",
    "And": "{a} != 0 && {b} != 0",
    "Atan": "atanf({a})",
    "Ceil": "ceilf({a})",
    "Cos": "cosf({a})",
    "Elu": "{a} < 0 ? {alpha} * expm1f({a}) : {a}",
    "Equal": "{a} == {b}",
    "Erf": "erff({a})",
    "Exp": "expf({a})",
    "Floor": "floorf({a})",
    "Greater": "{a} > {b}",
    "GreaterOrEqual": "{a} >= {b}",
    "HardSigmoid": "ek_clamp({alpha} * {a} + {beta}, 0, 1)",
    "HardSwish": "{a} * ek_clamp({a} / 6 + 0.5f, 0, 1)",
    "LeakyRelu": "{a} < 0 ? {alpha} * {a} : {a}",
    "Less": "{a} < {b}",
    "LessOrEqual": "{a} <= {b}",
    "Log": "logf({a})",
    "Mul": "{a} * {b}",
    "Neg": "-{a}",
    "Not": "{a} == 0",
    "Or": "{a} != 0 || {b} != 0",
    "Pow": "powf({a}, {b})",
    "PRelu": "{a} < 0 ? {b} * {a} : {a}",
    "Reciprocal": "1 / {a}",
    "Relu": "fmaxf({a}, 0)",
    "Round": "rintf({a})",
    "Sigmoid": "ek_sigmoid({a})",
    "Sign": "({a} > 0) - ({a} < 0)",
    "Sin": "sinf({a})",
    "Softplus": "fmaxf({a}, 0) + log1pf(expf(-fabsf({a})))",
    "Sqrt": "sqrtf({a})",
    "Sub": "{a} - {b}",
    "Tanh": "tanhf({a})",
    "Where": "{a} != 0 ? {b} : {c}",
}
DEFAULTS = {
    "Elu": {"alpha": 1.0},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "LeakyRelu": {"alpha": 0.01},
}
PAIRWISE = {"Max": "fmaxf({a}, {b})", "Min": "fminf({a}, {b})", "Sum": "{a} + {b}"}


def _by_expression(node: Node) -> View:
    operator = node.proto.op_type
    operands = dict(zip("abc", node.inputs(), strict=False))
    for name, default in DEFAULTS.get(operator, {}).items():
        operands[name] = node.program.constant(np.array(node.attribute(name, default)))
    return node.program.compute(EXPRESSIONS[operator], **operands)


def _pairwise(node: Node) -> View:
    expression = PAIRWISE[node.proto.op_type]
    return reduce(lambda a, b: node.program.compute(expression, a=a, b=b), node.inputs())


def _divide(node: Node) -> View:
    expression = "{a} / {b}" if node.gives.dtype.kind == "f" else "truncf({a} / {b})"
    return node.program.compute(expression, a=node.input(0), b=node.input(1))


def _remainder(node: Node) -> View:
    expression = "fmodf({a}, {b})" if node.attribute("fmod") else "{a} - {b} * floorf({a} / {b})"
    return node.program.compute(expression, a=node.input(0), b=node.input(1))


def _cast(node: Node) -> View:
    kind = node.gives.dtype.kind
    if kind == "f":
        return node.input(0)
    return node.program.compute("{x} != 0" if kind == "b" else "truncf({x})", x=node.input(0))


def _clip(node: Node) -> View:
    def limit(position: int, name: str, default: float) -> View:
        if node.has(position):
            return node.input(position)
        return node.program.constant(np.array(node.attribute(name, default)))

    low = limit(1, "min", -np.inf)
    high = limit(2, "max", np.inf)
    return node.program.compute("ek_clamp({x}, {low}, {high})", x=node.input(0), low=low, high=high)


def _gelu(node: Node) -> View:
    if node.attribute("approximate") == "tanh":
        curve = "tanhf(0.7978846f * ({x} + 0.044715f * {x} * {x} * {x}))"
    else:
        curve = "erff({x} * 0.70710678f)"
    return node.program.compute(f"{{x}} * (1 + {curve}) / 2", x=node.input(0))


def _quantize(node: Node) -> View:
    limits = np.iinfo(node.gives.dtype)
    rounded = "rintf({x} / {scale}) + {zero_point}"
    expression = f"ek_clamp({rounded}, {literal(float(limits.min))}, {literal(float(limits.max))})"
    return node.program.compute(expression, x=node.input(0), **_grid(node))


def _dequantize(node: Node) -> View:
    return node.program.compute("({x} - {zero_point}) * {scale}", x=node.input(0), **_grid(node))


def _grid(node: Node) -> dict[str, View]:
    """Returns the scale and the zero point of a QuantizeLinear or a DequantizeLinear."""
    node.require_usual(block_size=0)
    zero_point = node.input(2) if node.has(2) else node.program.constant(np.array(0))
    grid = {"scale": node.input(1), "zero_point": zero_point}
    return {name: _for_each_channel(node, each) for name, each in grid.items()}


def _batch_normalization(node: Node) -> View:
    x, *parameters = node.inputs()
    scale, bias, mean, variance = (_for_each_channel(node, each) for each in parameters)
    epsilon = literal(node.attribute("epsilon", 1e-5))
    expression = f"({{x}} - {{mean}}) / sqrtf({{variance}} + {epsilon}) * {{scale}} + {{bias}}"
    return node.program.compute(expression, x=x, mean=mean, variance=variance, scale=scale, bias=bias)


def _for_each_channel(node: Node, vector: View) -> View:
    """Lays a vector along the node's axis, so that it broadcasts."""
    if vector.places.size == 1:
        return node.program.reshaped(vector, ())
    later_axes = len(node.shape) - node.axis(default=1) - 1
    return vector.with_axes(*range(1, 1 + later_axes))


TRANSLATORS: dict[str, Translator] = {
    **dict.fromkeys(EXPRESSIONS, _by_expression),
    **dict.fromkeys(PAIRWISE, _pairwise),
    "BatchNormalization": _batch_normalization,
    "Cast": _cast,
    "Clip": _clip,
    "DequantizeLinear": _dequantize,
    "Div": _divide,
    "Gelu": _gelu,
    "Mod": _remainder,
    "QuantizeLinear": _quantize,
}
