"""The one graph that every target is given."""

import onnxslim
from onnx import ModelProto

from toolchain.graphs.index import with_shapes
from toolchain.graphs.naming import tidy_names
from toolchain.graphs.rewrites.affine import batch_norm_as_layer, fold_into_earlier_layer, fold_into_later_layer
from toolchain.graphs.rewrites.clips import join_bounds
from toolchain.graphs.rewrites.dense import float_dense, quantized_dense
from toolchain.graphs.rewrites.editor import Rewrite, rewritten
from toolchain.graphs.rewrites.focus import fold_focus
from toolchain.graphs.rewrites.hard_gates import hard_sigmoid, hard_swish
from toolchain.graphs.rewrites.leaks import leaky_relu
from toolchain.graphs.rewrites.means import global_mean
from toolchain.graphs.rewrites.pads import absorb_pad, state_pad
from toolchain.graphs.rewrites.resizes import join_repeats, state_resize
from toolchain.graphs.rewrites.shuffles import depth_first, recognise_shuffle
from toolchain.graphs.rewrites.softmaxes import unflatten_softmax
from toolchain.graphs.rewrites.strides import shorten_stride
from toolchain.graphs.rewrites.sums import drop_expand, sum_in_pairs
from toolchain.graphs.rewrites.transposes import cancel_transposes, skip_transposes
from toolchain.graphs.rewrites.windows import state_window
from toolchain.graphs.runtime import Tensors
from toolchain.graphs.static import made_static

# These come first, since shape inference can be trusted only after them.
SHAPES: list[Rewrite] = [state_window, state_resize, state_pad]
# Each stage runs to its end before the next, which would take its patterns apart.
STAGES: list[list[Rewrite]] = [
    [*SHAPES, join_bounds, sum_in_pairs, drop_expand, unflatten_softmax, recognise_shuffle, quantized_dense],
    [hard_swish, leaky_relu, float_dense],
    [hard_sigmoid, leaky_relu, skip_transposes, cancel_transposes, global_mean, join_repeats],
    [absorb_pad, fold_into_earlier_layer],
    [state_window, batch_norm_as_layer, fold_into_earlier_layer, fold_into_later_layer, depth_first, fold_focus],
    [shorten_stride],
]
# No compiler reads onnxslim's Gelu. The others mistake the axis that a constant applies to.
NOT_FUSED = ["FusionGelu", "FusionConvMul", "FusionConvTransposeMul", "FusionGemmMul", "FusionPadConv"]


def canonical(model: ModelProto, feed: Tensors) -> ModelProto:
    """`feed` is any input that the model runs on."""
    model = rewritten(made_static(model, feed), SHAPES)
    model = made_static(onnxslim.slim(model, skip_fusion_patterns=NOT_FUSED), feed)
    tidy_names(model.graph)  # before nodes merge, as one that has no name is named by its position
    for stage in STAGES:
        model = rewritten(model, stage)
    tidy_names(model.graph)
    return with_shapes(model)
