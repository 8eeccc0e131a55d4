"""Outputs that join unlike values, such as boxes up to 640 and scores up to 1, cannot share one scale."""

from collections.abc import Mapping
from dataclasses import replace

from onnx import ModelProto, NodeProto

from toolchain.graphs.index import Index, copy_of, reads, replace_all, with_shapes
from toolchain.quantize.qdq import Range
from toolchain.quantize.recovery.candidate import Candidate
from toolchain.sources.cutting import split

ARRANGING = ("Concat", "Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Identity")
UNLIKE = 3  # times the range


def mixed_joins(model: ModelProto, ranges: Mapping[str, Range]) -> list[NodeProto]:
    """The nodes that only arrange values into an output, for each output whose parts are unlike."""
    index, found = Index(model.graph), []
    for output in model.graph.output:
        nodes, spans, waiting = [], [], [output.name]
        while waiting:
            name = waiting.pop()
            node = index.producer.get(name)
            if node is not None and node.op_type in ARRANGING and len(index.consumers[name]) <= (name != output.name):
                nodes.append(node)
                waiting += node.input if node.op_type == "Concat" else node.input[:1]
            elif name in ranges:
                spans.append(ranges[name][1] - ranges[name][0])
        if spans and max(spans) > UNLIKE * min(spans):
            found += nodes
    return found


def split_before(candidate: Candidate, joins: list[NodeProto]) -> Candidate:
    """The parts become outputs, each with its own scale, and the host joins them in the tail."""
    index, inside = Index(candidate.floats.graph), {name for node in joins for name in node.output}
    read = [name for node in reversed(joins) for name in reads(node) if name in index.producer and name not in inside]
    outputs = [each.name for each in candidate.floats.graph.output]
    seam = dict.fromkeys([*read, *(name for name in outputs if name not in inside)])
    head, tail = split(candidate.floats, list(seam), outputs)
    if candidate.tail:
        later = copy_of(candidate.tail).graph
        known = {tensor.name for tensor in tail.graph.initializer}
        tail.graph.initializer.extend(tensor for tensor in later.initializer if tensor.name not in known)
        tail.graph.node.extend(later.node)
        replace_all(tail.graph.output, later.output)
    return replace(candidate, floats=with_shapes(head), tail=tail)
