"""Replaces a convolution whose result is only split by one convolution for each part. No part is then copied."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from onnx import NodeProto

from toolchain.onnx_graph.speedups.channels import is_along_channels, layer_behind, redo_elementwise
from toolchain.onnx_graph.speedups.convolution import Convolution, is_dense
from toolchain.onnx_graph.speedups.draft import Change, Draft


def split_layer(node: NodeProto, graph: Draft) -> Iterator[Change]:
    """Proposes a convolution and an activation for each output of this Split."""
    if not is_along_channels(node, "Split", graph) or graph.only_consumer(node.input[0]) is None:
        return
    steps = layer_behind(node.input[0], graph)
    if not steps or not is_dense(steps[0], graph):
        return
    whole = Convolution.from_node(steps[0], graph)
    change = Change(f"compute each part of {node.name} by itself", graph)
    start = 0
    for number, part in enumerate(node.output):
        taken = start + np.arange(graph.channels(part))
        start += len(taken)
        names = {step.output[0]: change.fresh(f"{step.output[0]}/part{number}") for step in steps[:-1]}
        change.sources |= {new: old for old, new in names.items()}
        names[node.input[0]] = part

        bias = None if whole.bias is None else whole.bias[taken]
        layer = replace(whole, weights=whole.weights[taken], bias=bias)
        made = [layer.add_to(change, steps[0].input[0], names[steps[0].output[0]], instead_of=steps[0])]
        made += [redo_elementwise(step, maps=names, order=taken, change=change, graph=graph) for step in steps[1:]]
        for each in made:
            change.rename(each, f"part{number}")
    yield change
