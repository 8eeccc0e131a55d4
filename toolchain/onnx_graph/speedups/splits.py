"""Replaces a convolution whose result is only split by one convolution for each part. No part is then copied."""

from collections.abc import Iterator
from dataclasses import replace

from onnx import NodeProto

from toolchain.onnx_graph.speedups.channels import is_along_channels, is_by_value, maps_read
from toolchain.onnx_graph.speedups.convolution import Convolution, is_dense
from toolchain.onnx_graph.speedups.draft import Change, Draft

LONGEST_ACTIVATION = 6  # nodes


def split_layer(node: NodeProto, graph: Draft) -> Iterator[Change]:
    if not is_along_channels(node, "Split", graph) or not (steps := _layer_before(node, graph)):
        return
    whole = Convolution.of(steps[0], graph)
    change = Change(f"compute each part of {node.name} by itself", graph)
    start = 0
    for number, part in enumerate(node.output):
        taken = slice(start, start + graph.channels(part))
        start = taken.stop
        names = {step.output[0]: change.fresh(f"{step.output[0]}/part{number}") for step in steps[:-1]}
        change.sources |= {new: old for old, new in names.items()}
        names[node.input[0]] = part

        layer = replace(whole, weights=whole.weights[taken], bias=None if whole.bias is None else whole.bias[taken])
        made = [layer.add_to(change, steps[0].input[0], names[steps[0].output[0]], instead_of=steps[0])]
        for step in steps[1:]:
            inputs = [names.get(name) or _share(name, taken, change, graph) for name in step.input]
            made.append(change.redo(step, inputs, [names[step.output[0]]]))
        for each in made:
            change.rename(each, f"part{number}")
    yield change


def _layer_before(split: NodeProto, graph: Draft) -> list[NodeProto]:
    """The dense convolution and the nodes of its activation, in order, if only the Split needs them."""
    steps: dict[str, NodeProto] = {}
    waiting = [split.input[0]]
    while waiting:
        step = graph.producer.get(waiting.pop())
        if step is None or len(steps) > LONGEST_ACTIVATION:
            return []
        if is_by_value(step, graph):
            waiting += [name for name in maps_read(step, graph) if name not in steps]
        elif not is_dense(step, graph):
            return []
        steps[step.output[0]] = step

    readers = (reader for name in steps for reader in graph.consumers[name])
    is_private = all(reader is split or reader.output[0] in steps for reader in readers)
    if not is_private or sum(step.op_type == "Conv" for step in steps.values()) != 1:
        return []
    return [node for node in graph.nodes if node.output[0] in steps]


def _share(name: str, taken: slice, change: Change, graph: Draft) -> str:
    """A constant operand, for some of the channels."""
    values = graph.constant(name)
    if values is None or values.size == 1:
        return name
    return change.store(f"{name}/part", values[..., taken, :, :])
