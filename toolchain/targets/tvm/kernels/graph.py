"""From ONNX to a Relax module of fused kernels, not yet scheduled."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tvm
from onnx import ModelProto
from tvm import relax, tirx, topi
from tvm.relax import transform
from tvm.relax.frontend.onnx import from_onnx

from toolchain.targets.tvm.kernels.products import lower_convolution, lower_dense, static_shape
from toolchain.targets.tvm.kernels.vectors import Vectors

# Polynomials, good to float32's last digits. The C library's functions would be called for one value at a time.
CURVES: dict[str, Callable[[Any], Any]] = {
    "relax.sigmoid": lambda x: 1 / (1 + topi.fast_exp(topi.negative(x))),
    "relax.tanh": topi.fast_tanh,
    "relax.erf": topi.fast_erf,
}


def import_graph(model: ModelProto, precision: str) -> Any:
    """Channels last, with all constants folded."""
    module = from_onnx(model, keep_params_in_input=False)
    module = transform.DecomposeOpsForInference()(module)
    module = transform.ConvertLayout({"relax.nn.conv2d": ["NHWC", "HWIO"]})(module)
    if precision == "float16":
        module = transform.ToMixedPrecision(out_dtype="float32")(module)
    module["main"] = _ConstantFolder(module).visit_expr(module["main"])
    return transform.FoldConstant()(transform.DeadCodeElimination()(module))


def fuse_kernels(module: Any, vectors: Vectors) -> Any:
    ours = {
        "relax.nn.conv2d": partial(lower_convolution, vectors),
        "relax.matmul": partial(lower_dense, vectors),
        **{name: partial(_lower_curve, curve) for name, curve in CURVES.items()},
    }
    passes = [
        relax.backend.DispatchSampling(),
        relax.backend.DispatchSortScan(),
        transform.LegalizeOps(ours),
        transform.LegalizeOps(),  # what ours have declined
        transform.AnnotateTIROpPattern(),
        transform.FoldConstant(),
        transform.FuseOps(),
        transform.FuseTIR(),
    ]
    return tvm.transform.Sequential(passes)(module)


def kernels_of(module: Any) -> dict[str, Any]:
    found = {symbol.name_hint: each for symbol, each in module.functions_items() if isinstance(each, tirx.PrimFunc)}
    return dict(sorted(found.items()))


def _lower_curve(curve: Callable[[Any], Any], builder: Any, call: Any) -> Any:
    def apply(x: Any) -> Any:
        return topi.cast(curve(topi.cast(x, "float32")), "float16") if x.dtype == "float16" else curve(x)

    if str(call.ty.dtype) not in ("float16", "float32"):
        return call
    return builder.call_te(apply, call.args[0], primfunc_name_hint=call.op.name.removeprefix("relax."))


@relax.expr_functor.mutator
class _ConstantFolder(relax.PyExprMutator):  # type: ignore[misc]
    """Rearranges weights with numpy. TVM's own folding compiles a kernel for every shape."""

    def visit_call_(self, call: Any) -> Any:
        call = self.visit_expr_post_order(call)
        arguments = [self._constant(each) or each for each in call.args]
        name = getattr(call.op, "name", "")
        if arguments and isinstance(arguments[0], tvm.ir.GenericConst):
            value, dtype = arguments[0].value.numpy(), str(getattr(call.ty, "dtype", ""))
            if name == "relax.permute_dims":
                axes = call.attrs.axes
                return relax.const(np.ascontiguousarray(value.transpose(axes and list(axes))), dtype)
            if name == "relax.reshape" and static_shape(call):
                return relax.const(value.reshape(static_shape(call)), dtype)
            if name == "relax.astype" and dtype.startswith("float"):
                return relax.const(value, dtype)
        return relax.Call(call.op, arguments, call.attrs, call.ty_args)

    def _constant(self, argument: Any) -> Any:
        bound = self.lookup_binding(argument) if isinstance(argument, relax.Var) else None
        return bound if isinstance(bound, tvm.ir.GenericConst) else None
