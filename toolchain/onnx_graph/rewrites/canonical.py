"""Lists the rewrites that make the one graph that every target is given, and applies them in order."""

import onnxslim
from onnx import ModelProto

from toolchain.board.arrays import Tensors
from toolchain.onnx_graph.index import with_shapes
from toolchain.onnx_graph.masks import soften_masks
from toolchain.onnx_graph.naming import tidy_names
from toolchain.onnx_graph.rewrites.affine import batch_norm_as_layer, fold_into_earlier_layer, fold_into_later_layer
from toolchain.onnx_graph.rewrites.casts import cast_like_as_cast
from toolchain.onnx_graph.rewrites.clips import join_bounds
from toolchain.onnx_graph.rewrites.dense import float_dense, quantized_dense
from toolchain.onnx_graph.rewrites.editor import Rewrite, rewritten
from toolchain.onnx_graph.rewrites.fake_quantization import clamp_before_rounding, fold_into_quantized_layer
from toolchain.onnx_graph.rewrites.filled_masks import with_masks_added
from toolchain.onnx_graph.rewrites.focus import fold_focus
from toolchain.onnx_graph.rewrites.fourier import add_stft_axis
from toolchain.onnx_graph.rewrites.gathers import gather_as_reshape
from toolchain.onnx_graph.rewrites.hard_activations import hard_sigmoid, hard_swish
from toolchain.onnx_graph.rewrites.leaks import leaky_relu
from toolchain.onnx_graph.rewrites.means import global_mean
from toolchain.onnx_graph.rewrites.pads import absorb_pad, spell_out_pad
from toolchain.onnx_graph.rewrites.resizes import join_repeats, spell_out_resize
from toolchain.onnx_graph.rewrites.shuffles import depth_first, recognise_shuffle
from toolchain.onnx_graph.rewrites.softmaxes import unflatten_softmax
from toolchain.onnx_graph.rewrites.sums import drop_expand, sum_in_pairs
from toolchain.onnx_graph.rewrites.transposes import cancel_transposes, skip_transposes
from toolchain.onnx_graph.rewrites.windows import spell_out_window
from toolchain.onnx_graph.static import made_static

# These come first, since shape inference can be trusted only after them.
SHAPES: list[Rewrite] = [spell_out_window, spell_out_resize, spell_out_pad, add_stft_axis]
# Each stage runs to its end before the next, which would take its patterns apart.
STAGES: list[list[Rewrite]] = [
    [*SHAPES, join_bounds, sum_in_pairs, drop_expand, unflatten_softmax, recognise_shuffle, quantized_dense],
    [hard_swish, leaky_relu, float_dense, gather_as_reshape],
    [hard_sigmoid, leaky_relu, skip_transposes, cancel_transposes, global_mean, join_repeats],
    [absorb_pad, fold_into_earlier_layer, fold_into_quantized_layer],
    [spell_out_window, batch_norm_as_layer, fold_into_earlier_layer, fold_into_later_layer, depth_first, fold_focus],
]
# onnxslim's fusions that are skipped: no compiler reads its Gelu, and the others mistake a constant's axis.
NOT_FUSED = ["FusionGelu", "FusionConvMul", "FusionConvTransposeMul", "FusionGemmMul", "FusionPadConv"]


def canonical(model: ModelProto, feed: Tensors) -> ModelProto:
    """Rewrites a model into its canonical form. `feed` is any input that the model runs on."""
    model = rewritten(made_static(model, feed), [*SHAPES, cast_like_as_cast, clamp_before_rounding])
    model = made_static(onnxslim.slim(model, skip_fusion_patterns=NOT_FUSED), feed)
    soften_masks(model.graph)
    tidy_names(model.graph)  # This comes before nodes merge, since an unnamed node is named by its position.
    model = with_masks_added(model)
    for stage in STAGES:
        model = rewritten(model, stage)
    tidy_names(model.graph)
    return with_shapes(model)
