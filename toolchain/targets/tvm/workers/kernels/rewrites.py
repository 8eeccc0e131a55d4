"""Changes to a Relax graph that leave what it computes as it is, or nearly."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tvm
from tvm import relax, tirx
from tvm.relax import op

from toolchain.board.arrays import Array

PRODUCTS = {"relax.nn.conv2d": op.nn.conv2d, "relax.matmul": op.matmul}


def _dequantized(attributes: Any, values: Array, scale: Array, zero: Array) -> Array:
    along = [-1 if axis == attributes.axis % values.ndim else 1 for axis in range(values.ndim)]
    return (values.astype(np.int64) - zero.reshape(along)).astype(np.float32) * scale.reshape(along)


# How numpy computes each operator on constants. The caller then gives the result the operator's shape and type.
FOLDS: dict[str, Callable[..., Array]] = {
    **dict.fromkeys(("relax.astype", "relax.expand_dims", "relax.reshape"), lambda _, values: values),
    "relax.permute_dims": lambda attributes, values: values.transpose(attributes.axes and list(attributes.axes)),
    "relax.dequantize": _dequantized,
}


def static_shape(expression: Any) -> list[int] | None:
    """Returns an expression's shape, or None unless all of it is known."""
    shape = getattr(expression.ty, "shape", None)
    sizes = getattr(shape, "values", None)
    if sizes is None or not all(isinstance(size, tirx.IntImm) for size in sizes):
        return None
    return [int(size) for size in sizes or ()]


def constant(expression: Any) -> Array | None:
    return expression.value.numpy() if isinstance(expression, tvm.ir.GenericConst) else None


@relax.expr_functor.mutator
class AsConv2d(relax.PyExprMutator):  # type: ignore[misc]
    """Brings the other kinds of convolution to the one that has a schedule."""

    def visit_call_(self, call: Any) -> Any:
        call = self.visit_expr_post_order(call)
        if _name(call) == "relax.nn.conv1d":
            return _from_one_dimension(call)
        if _name(call) == "relax.nn.conv2d_transpose":
            return _from_transposed(self.builder_.normalize(call))
        return call


@relax.expr_functor.mutator
class InFloat16(relax.PyExprMutator):  # type: ignore[misc]
    """Holds both operands of every product in float16. Sums, and all other arithmetic, stay in float32.

    TVM's ToMixedPrecision fails on Clip, Pad and HardSigmoid, and so on most models made for the edge.
    """

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self._halves: dict[Any, Any] = {}

    def visit_call_(self, call: Any) -> Any:
        if _name(call) not in PRODUCTS or str(call.ty.dtype) != "float32":
            return self.visit_expr_post_order(call)
        for each in call.args:
            if each not in self._halves:
                self._halves[each] = self.builder_.emit(op.astype(self.visit_expr(each), "float16"))
        keys = ("strides", "padding", "dilation", "groups", "data_layout", "kernel_layout", "out_layout")
        settings = {key: getattr(call.attrs, key) for key in keys if hasattr(call.attrs, key)}
        return PRODUCTS[_name(call)](*(self._halves[each] for each in call.args), **settings, out_dtype="float32")

    def visit_dataflow_var_(self, variable: Any) -> Any:
        """Makes later readers take the float16 copy too, so that the float32 one never reaches memory."""
        if variable in self._halves:
            return self.builder_.emit(op.astype(self._halves[variable], "float32"))
        renamed = self.get_var_remap(variable)
        return variable if renamed is None else renamed


@relax.expr_functor.mutator
class WeightsFolded(relax.PyExprMutator):  # type: ignore[misc]
    """Rearranges weights with numpy. TVM's own folding compiles a kernel for every shape."""

    def visit_call_(self, call: Any) -> Any:
        shape = static_shape(call)
        dtype = str(getattr(call.ty, "dtype", ""))
        call = self.visit_expr_post_order(call)
        arguments = [self._resolved(each) for each in call.args]
        if _name(call) in FOLDS and shape and dtype.startswith("float"):
            values = [constant(each) for each in arguments if not isinstance(each, relax.ShapeExpr)]
            if all(each is not None for each in values):
                folded = FOLDS[_name(call)](call.attrs, *values)
                return relax.const(np.ascontiguousarray(folded).reshape(shape), dtype)
        return relax.Call(call.op, arguments, call.attrs, call.ty_args)

    def _resolved(self, argument: Any) -> Any:
        bound = self.lookup_binding(argument) if isinstance(argument, relax.Var) else None
        return bound if isinstance(bound, tvm.ir.GenericConst) else argument


def _name(call: Any) -> str:
    return getattr(call.op, "name", "")


def _from_one_dimension(call: Any) -> Any:
    """Rewrites a 1-D convolution as a 2-D one over a single row."""
    image, weights = (op.expand_dims(each, 2) for each in call.args)
    given = call.attrs
    left, right = given.padding
    flat = op.nn.conv2d(image, weights, (1, *given.strides), (0, left, 0, right), (1, *given.dilation), given.groups)
    return op.squeeze(flat, 2)


def _from_transposed(call: Any) -> Any:
    """Rewrites a transposed convolution as a plain one.

    Each place within a stride has weights of its own: those become channels, which are then interleaved.
    """
    given = call.attrs
    weights = constant(call.args[1])
    before = static_shape(call.args[0])
    after = static_shape(call)
    if weights is None or not (before and after) or given.groups > 1 or set(given.dilation) != {1}:
        return call
    down, across = given.strides
    top, left = given.padding[:2]
    batch, channels, height, width = after

    whole = np.pad(weights, [(0, 0), (0, 0), (0, -weights.shape[2] % down), (0, -weights.shape[3] % across)])
    tall = whole.shape[2] // down
    wide = whole.shape[3] // across
    by_place = whole.reshape(-1, channels, tall, down, wide, across).transpose(3, 5, 1, 0, 2, 4)
    kernel = np.ascontiguousarray(by_place[..., ::-1, ::-1]).reshape(down * across * channels, -1, tall, wide)

    rows = max(before[2], math.ceil((top + height) / down))
    columns = max(before[3], math.ceil((left + width) / across))
    padding = (tall - 1, wide - 1, rows - before[2], columns - before[3])
    places = op.nn.conv2d(call.args[0], relax.const(kernel, str(kernel.dtype)), padding=padding)
    places = op.reshape(places, (batch, down, across, channels, rows, columns))
    image = op.reshape(op.permute_dims(places, (0, 3, 4, 1, 5, 2)), (batch, channels, rows * down, columns * across))
    return op.strided_slice(image, [2, 3], [top, left], [top + height, left + width])
