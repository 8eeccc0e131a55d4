"""Lets each channel of a squeeze-and-excite multiplier use the whole range from 0 to 1.

A multiplier often holds a channel near a small constant. That channel is then coarse in the multiplier, and far smaller
after the product than before it, so that no one divisor suits both tensors. A hard sigmoid is a straight line until it
saturates, so the layer before it can enlarge the channel, and the layer after the product can take that back.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from onnx import GraphProto, NodeProto

from toolchain.onnx_graph.index import Index, attribute
from toolchain.quantize.workers.layers import Layer, layers_of
from toolchain.quantize.workers.learning.distributions import Channels
from toolchain.quantize.workers.learning.scaling import Scaling

HEADROOM = 1.25  # beyond what the survey expects of unseen samples
SMALLEST_DIVISOR = 2.0**-5


def enlarged_excitations(graph: GraphProto, channels: Mapping[str, Channels]) -> Iterator[dict[str, Scaling]]:
    """Gives, for each hard sigmoid that allows it, the scalings of its input, of its result and of its product."""
    index = Index(graph)
    layers = layers_of(graph, index)
    for sigmoid in graph.node:
        product = _product_of(sigmoid, index, layers)
        if product is None:
            continue
        divisor = np.clip(HEADROOM * channels[sigmoid.output[0]].high, SMALLEST_DIVISOR, 1)
        zero_at = -attribute(sigmoid, "beta", 0.5) / attribute(sigmoid, "alpha", 0.2)
        proportional = Scaling(divisor=divisor, offset=np.zeros_like(divisor))
        yield {
            sigmoid.input[0]: Scaling(divisor=divisor, offset=zero_at * (1 - divisor)),
            sigmoid.output[0]: proportional,
            product.output[0]: proportional,
        }


def _product_of(sigmoid: NodeProto, index: Index, layers: Mapping[str, Layer]) -> NodeProto | None:
    """Finds what a hard sigmoid is multiplied by, if a layer writes its input and only layers read that product."""
    if sigmoid.op_type != "HardSigmoid" or attribute(sigmoid, "alpha", 0.2) <= 0:
        return None
    writer = index.producer.get(sigmoid.input[0])
    product = index.only_consumer(sigmoid.output[0])
    if writer is None or index.only_consumer(sigmoid.input[0]) is not sigmoid:
        return None
    if product is None or product.op_type != "Mul" or product.output[0] in index.outputs:
        return None
    if sigmoid.input[0].removesuffix("/true") in product.input or len(set(product.input)) < 2:
        return None  # a hard-swish, whole or split, or a square
    if index.shape(sigmoid.output[0]) != [*index.shape(product.output[0])[:2], 1, 1]:
        return None
    around = [writer, *index.consumers[product.output[0]]]
    if all(node.name in layers and layers[node.name].rescalable for node in around):
        return product
    return None
