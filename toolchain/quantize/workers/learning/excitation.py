"""Lets each channel of a squeeze-and-excite gate use the whole range from 0 to 1.

Such a gate often holds a channel near a small constant. That channel is then coarse in the gate, and far smaller after
the product than before it, so that no one share suits both tensors. A hard sigmoid is a straight line until it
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
SMALLEST_SHARE = 2.0**-5


def enlarged_gates(graph: GraphProto, channels: Mapping[str, Channels]) -> Iterator[dict[str, Scaling]]:
    """Gives, for each gate that allows it, the scalings of its input, of itself and of its product."""
    index = Index(graph)
    layers = layers_of(graph, index)
    for gate in graph.node:
        product = _product_of(gate, index, layers)
        if product is None:
            continue
        share = np.clip(HEADROOM * channels[gate.output[0]].high, SMALLEST_SHARE, 1)
        closed_at = -attribute(gate, "beta", 0.5) / attribute(gate, "alpha", 0.2)
        proportional = Scaling(share=share, offset=np.zeros_like(share))
        yield {
            gate.input[0]: Scaling(share=share, offset=closed_at * (1 - share)),
            gate.output[0]: proportional,
            product.output[0]: proportional,
        }


def _product_of(gate: NodeProto, index: Index, layers: Mapping[str, Layer]) -> NodeProto | None:
    """Finds what a hard sigmoid is multiplied by, if a layer writes its input and only layers read that product."""
    if gate.op_type != "HardSigmoid" or attribute(gate, "alpha", 0.2) <= 0:
        return None
    writer = index.producer.get(gate.input[0])
    product = index.only_consumer(gate.output[0])
    if writer is None or index.only_consumer(gate.input[0]) is not gate:
        return None
    if product is None or product.op_type != "Mul" or product.output[0] in index.outputs:
        return None
    if gate.input[0].removesuffix("/true") in product.input or len(set(product.input)) < 2:
        return None  # a hard-swish, open or closed, or a square
    if index.shape(gate.output[0]) != [*index.shape(product.output[0])[:2], 1, 1]:
        return None
    around = [writer, *index.consumers[product.output[0]]]
    if all(node.name in layers and layers[node.name].rescalable for node in around):
        return product
    return None
