"""Predicts the layer table that the compiler would print for a graph on the RK3588."""

import math
from collections.abc import Set
from dataclasses import dataclass, field

from onnx import GraphProto

from toolchain.onnx_graph.index import Index, attribute
from toolchain.targets.rknn.workers.layers import Layer, Shape
from toolchain.targets.rknn.workers.timing import hardware
from toolchain.targets.rknn.workers.timing.formula import CONVERSION

RESHAPING = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity")
CLAMPS = ("Relu", "Clip", "LeakyRelu", "PRelu")
CURVES = ("Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Mish", "Softplus", "Elu")
GATED = {"Sigmoid": "ExSwish", "HardSigmoid": "HardSwish"}  # what x * gate(x) is called


@dataclass
class Draft:
    op: str
    name: str
    is_integer: bool
    reads: list[str]
    inputs: list[Shape]
    result: Shape
    weights: Shape | None = None
    device: str = "NPU"
    fused: list[str] = field(default_factory=list)


def predict_layers(graph: GraphProto, integer_nodes: Set[str]) -> list[Layer]:
    index = Index(graph)
    made: dict[str, Draft] = {}
    drafts = []
    done = set()

    def shape(name: str) -> Shape:
        sizes = tuple(size or 1 for size in index.shape(name))
        if len(sizes) == 4:
            return sizes
        if len(sizes) == 3 and sizes[1] >= 16:
            return (sizes[0], sizes[2], 1, sizes[1])
        if len(sizes) == 3:
            return (sizes[0], sizes[1], 1, sizes[2])
        if len(sizes) > 4:
            return (math.prod(sizes[:-3]), *sizes[-3:])
        return (*(1, 1, *sizes)[-2:], 1, 1)

    for node in graph.node:
        if node.name in done:
            continue
        op = node.op_type
        is_integer = node.name in integer_nodes
        reads = [name for name in node.input if name and name not in index.constants]
        output = node.output[0]
        product = index.only_consumer(output)
        if op in GATED and product and product.op_type == "Mul" and reads[0] in product.input:
            op = GATED[op]
            done.add(product.name)
            output = product.output[0]
        host = None
        for name in reversed(reads):
            draft = made.get(name)
            readers = len(index.consumers[name]) - (output != node.output[0])
            if not draft or not draft.weights or draft.is_integer != is_integer or readers > 1 or name in index.outputs:
                continue
            if op in (*CLAMPS, *CURVES, "ExSwish") and (not draft.fused or (draft.fused == ["Add"] and op == "Relu")):
                host = draft
            if op == "Add" and len(reads) == 2 and draft.fused in ([], ["Relu"]) and shape(reads[0]) == shape(reads[1]):
                host = draft
                other = reads[reads[0] == name]
                draft.reads.append(other)
                draft.inputs.append(shape(other))
            if host:
                break
        if host:
            host.fused.append(op)
            made[output] = host
            continue
        draft = Draft(op, node.name, is_integer, reads, [shape(name) for name in reads], shape(output))
        if op in ("Conv", "ConvTranspose", "Gemm", "MatMul") and node.input[1] in index.constants:
            draft.op = "Conv"
            weights = shape(node.input[1]) if op.startswith("Conv") else (1, 1, 1, 1)
            channels = draft.result[1]
            if op == "Conv" and channels > 1 and attribute(node, "group", 1) == channels:
                draft.weights = (1, channels, *weights[2:])
            else:
                draft.weights = (channels, draft.inputs[0][1], *weights[2:])
        if op in ("Softmax", "LayerNormalization", "Gelu"):
            draft.op = {"Softmax": "exSoftmax13", "LayerNormalization": "exNorm", "Gelu": "exGelu"}[op]
        drafts.append(draft)
        for name in (output, *node.output[1:]):
            made[name] = draft

    layers = []
    converted = set()
    for draft in drafts:
        for name in draft.reads:
            if name in made and made[name].is_integer != draft.is_integer and name not in converted:
                converted.add(name)
                layers.append(_layer(Draft(CONVERSION, name, not draft.is_integer, [], [shape(name)], shape(name))))
        layers.append(_layer(draft))
    return layers


def _layer(draft: Draft) -> Layer:
    value_bytes = 1 if draft.is_integer else 2
    read = sum(hardware.stored_bytes(each, value_bytes) for each in draft.inputs)
    inputs = list(draft.inputs)
    cycles = 0
    if draft.weights:
        inputs.insert(1, draft.weights)
        read += math.prod(draft.weights) * value_bytes
        cycles = hardware.convolution_cycles(draft.weights, draft.result, value_bytes)
    moved = read + hardware.stored_bytes(draft.result, value_bytes)
    op = draft.op + "".join(draft.fused)
    return Layer(
        op=op,
        dtype="INT8" if draft.is_integer else "FLOAT16",
        device=draft.device,
        name=f"{op}:{draft.name}",
        cycles=cycles and max(cycles, round(moved / hardware.BYTES_PER_MEMORY_CYCLE)),
        npu_cycles=cycles,
        inputs=tuple(inputs),
        result=draft.result,
        read_kb=read / 1024,
    )
