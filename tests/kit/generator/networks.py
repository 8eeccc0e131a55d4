"""A whole small network for each seed."""

from contextlib import suppress

import numpy as np
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from kit.generator import curves, heads, layers, movements
from kit.generator.sketch import Sketch

OPSETS = (11, 12, 13, 14, 17, 17, 18, 19)
SIZES = ((16, 16), (16, 24), (15, 19), (20, 14))
SMALLEST, LARGEST = 4, 32  # sides of an image that a block is given
BLOCKS = (
    *(layers.convolution, layers.pool, layers.resize, curves.activation) * 2,
    *(layers.transposed_convolution, layers.pad, layers.long_stride, layers.line_convolution),
    *(curves.leaky, curves.clip, curves.hard_sigmoid, curves.hard_swish),
    *(curves.constants, curves.batch_norm, curves.normalisation),
    *(movements.pixel_shuffle, movements.pixel_unshuffle, movements.repeat, movements.channel_shuffle),
    *(movements.split_and_join, movements.pyramid, movements.residual, movements.excitation),
    *(movements.crop, movements.channels_last, movements.attention),
)
HEADS = (
    *(heads.feature_map, heads.classifier) * 3,
    *(heads.mask, heads.sequence, heads.anchors, heads.yolo, heads.exponential_boxes),
)


def network(seed):
    """A model that takes an image from 0 to 1. Its description names the blocks that it is made of."""
    for attempt in range(5):
        # onnxruntime refuses to load some graphs in which a shape is not the one that it infers.
        with suppress(Fail):
            return _drawn([seed, 0, attempt] if attempt else [seed])
    raise AssertionError(f"The seed {seed} gives no graph that onnxruntime runs.")


def _drawn(seed):
    dice = np.random.default_rng([*seed, 1])
    size = SIZES[dice.integers(len(SIZES))]
    last = dice.random() < 0.25
    g = Sketch(seed, [1, *size, 3] if last else [1, 3, *size], int(dice.choice(OPSETS)))
    x = g.transpose("x", 0, 3, 1, 2) if last else "x"
    x = g.op("Mul", g.op("Sub", x, 0.5), 2.0) if g.maybe(0.3) else x
    x = g.conv(x, 8, 3)
    used = []
    for _ in range(g.pick(2, 3, 4)):
        used.append(g.pick(*BLOCKS))
        x = _resized_to_fit(g, used[-1](g, x))
    used.append(g.pick(*HEADS))
    model = g.model(*used[-1](g, x))
    model.doc_string = " ".join(block.__name__ for block in used)
    return model


def _resized_to_fit(g, x):
    while max(g.shape(x)[2:]) > LARGEST:
        x = g.conv(x, 8, 3, strides=[1 + (side > LARGEST) for side in g.shape(x)[2:]])
    if min(g.shape(x)[2:]) < SMALLEST:
        x = g.op("ConvTranspose", x, g.weights(x, (g.shape(x)[1], 8, 4, 4), g.shape(x)[1]), strides=[4, 4])
    return x
