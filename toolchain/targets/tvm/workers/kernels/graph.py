"""Converts an ONNX model to a Relax module of fused kernels, which are not yet scheduled."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import tvm
from onnx import ModelProto
from tvm import relax, tirx, topi
from tvm.relax import transform
from tvm.relax.frontend.onnx import from_onnx

from toolchain.targets.tvm.workers.kernels.products import lower_convolution, lower_matmul
from toolchain.targets.tvm.workers.kernels.rewrites import AsConv2d, InFloat16, WeightsFolded
from toolchain.targets.tvm.workers.kernels.vectors import Vectors

# Polynomials, good to float32's last digits. The C library's functions would be called for one value at a time.
FAST_ACTIVATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "relax.sigmoid": lambda x, _: 1 / (1 + topi.fast_exp(topi.negative(x))),
    "relax.tanh": lambda x, _: topi.fast_tanh(x),
    "relax.erf": lambda x, _: topi.fast_erf(x),
    "relax.nn.gelu": lambda x, _: x * (0.5 + 0.5 * topi.fast_erf(x * math.sqrt(0.5))),
    "relax.nn.softmax": lambda x, attributes: topi.nn.fast_softmax(x, attributes.axis),
}


def import_graph(model: ModelProto, precision: str) -> Any:
    """Converts an ONNX model to a Relax module with channels last, and all constants folded."""
    module = from_onnx(model, keep_params_in_input=False)
    module = transform.DecomposeOpsForInference()(module)
    module = _rewritten(module, AsConv2d)
    module = transform.ConvertLayout({"relax.nn.conv2d": ["NHWC", "HWIO"]})(module)
    if precision == "float16":
        module = _rewritten(module, InFloat16)
    module = _rewritten(module, WeightsFolded)
    module = transform.DeadCodeElimination()(module)
    return transform.FoldConstant()(module)


def fuse_kernels(module: Any, vectors: Vectors) -> Any:
    """Lowers each operator to a kernel, with our own products and activations, and fuses neighbouring kernels."""
    ours = {
        "relax.nn.conv2d": partial(lower_convolution, vectors),
        "relax.matmul": partial(lower_matmul, vectors),
        **{name: partial(_lower_activation, function) for name, function in FAST_ACTIVATIONS.items()},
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
    """Returns the kernels that are made of loops. Others, such as a sort, only call TVM's runtime."""
    found = {
        symbol.name_hint: function
        for symbol, function in module.functions_items()
        if isinstance(function, tirx.PrimFunc) and _has_loops(function)
    }
    return dict(sorted(found.items()))


def _has_loops(function: Any) -> bool:
    return isinstance(function.body, tvm.s_tir.SBlockRealize) and function.body.block.name_hint == "root"


def _rewritten(module: Any, rewrite: Any) -> Any:
    module["main"] = rewrite(module).visit_expr(module["main"])
    return module


def _lower_activation(function: Callable[[Any, Any], Any], builder: Any, call: Any) -> Any:
    if str(call.ty.dtype) != "float32":
        return call
    name = call.op.name.rpartition(".")[2]
    return builder.call_te(lambda x: function(x, call.attrs), call.args[0], primfunc_name_hint=name)
