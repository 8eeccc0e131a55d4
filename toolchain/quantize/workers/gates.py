"""SiLU and hard-swish, x * gate(x), which let no channel be rescaled until they are opened.

An opened gate reads x through a depthwise 1 x 1 convolution, which can give each channel its true size back.
"""

from collections.abc import Collection, Iterator

import numpy as np
from onnx import GraphProto, NodeProto, helper, numpy_helper

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import Index, attribute, copy_of, replace_all, with_shapes
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.grids import Range

GATES = ("Sigmoid", "HardSigmoid")
REACH = {"Sigmoid": 8.0, "Gelu": 4.0}  # below minus this they are nothing
SILU_FLOOR = -6.0  # below this it gives less than a step of any usual grid
UNBOUNDED = (-np.inf, np.inf)


def gated_tensors(graph: GraphProto) -> list[str]:
    """Each x that only its gate keeps from being rescaled."""
    index = Index(graph)
    made = (node.output[0] for node in graph.node if node.op_type == "Conv")
    return [x for x in made if len(index.shape(x)) == 4 and _gate_of(x, index) is not None]


def opened_gates(graph: GraphProto) -> list[str]:
    """Each x whose gate is open."""
    return [node.input[0] for node in graph.node if node.op_type == "Conv" and node.name == f"{node.input[0]}/restore"]


def live_span(name: str, index: Index) -> Range:
    """Beyond this, the tensor's readers give the same whatever its value."""
    if (gate := _gate_of(name, index)) is not None:
        return _unsaturated(gate)[0], np.inf
    reader = index.only_consumer(name)
    while reader is not None and reader.op_type == "Reshape":
        reader = index.only_consumer(reader.output[0])
    if reader is not None and reader.op_type == "Gelu":
        return -REACH["Gelu"], np.inf
    return _unsaturated(reader) if reader is not None and reader.op_type in GATES else UNBOUNDED


def live_ends(name: str, index: Index) -> tuple[Array, Array]:
    """Gives the ends of what matters in each channel. Before an opened gate, they depend on its size and its sign."""
    restore = index.producer.get(f"{name}/true")
    if restore is None:
        low, high = live_span(name, index)
        gate = _gate_of(name, index)
        if gate is not None and gate.op_type == "Sigmoid":
            low = SILU_FLOOR
        return np.array([low], np.float32), np.array([high], np.float32)
    shares = index.constant(restore.input[1])
    assert shares is not None
    shut_at = live_span(restore.output[0], index)[0] / shares.ravel()
    is_mirrored = shares.ravel() < 0
    return np.where(is_mirrored, -np.inf, shut_at), np.where(is_mirrored, shut_at, np.inf)


def within(span: Range, bounds: Range) -> Range:
    return max(span[0], bounds[0]), min(span[1], bounds[1])


def opened(candidate: Candidate, tensors: Collection[str]) -> Candidate:
    """Opens the gates of these tensors. The graph computes the same, and its channels can then be rescaled."""
    model = copy_of(candidate.floats)
    index = Index(candidate.floats.graph)
    encodings = candidate.encodings
    float_nodes = set(encodings.float_nodes)
    ranges: dict[str, Range] = {}
    replacements: dict[str, list[NodeProto]] = {}
    for x in tensors:
        gate = _gate_of(x, index)
        channels = index.shape(x)[1] or 1
        assert gate is not None
        model.graph.initializer.append(numpy_helper.from_array(np.ones((channels, 1, 1, 1), np.float32), f"{x}/ones"))
        replacements[gate.name] = list(_opening(gate, x, channels))
        whole = encodings.grids[x].range if x in encodings.grids else UNBOUNDED
        ranges |= {f"{x}/true": within(whole, _unsaturated(gate)), f"{x}/gate": (0.0, 1.0)}
        if gate.name not in encodings.integer_nodes:
            float_nodes.update(node.name for node in replacements[gate.name])
    nodes = candidate.floats.graph.node
    replace_all(model.graph.node, [made for node in nodes for made in replacements.get(node.name, [node])])
    return candidate.with_graph(with_shapes(model)).with_ranges(ranges).with_float_nodes(float_nodes)


def _opening(gate: NodeProto, x: str, channels: int) -> Iterator[NodeProto]:
    yield helper.make_node("Conv", [x, f"{x}/ones"], [f"{x}/true"], f"{x}/restore", group=channels, kernel_shape=[1, 1])
    if gate.op_type == "HardSwish":
        yield helper.make_node("HardSigmoid", [f"{x}/true"], [f"{x}/gate"], f"{x}/gate", alpha=1 / 6)
        yield helper.make_node("Mul", [x, f"{x}/gate"], gate.output, gate.name, gate.doc_string)
    else:
        moved = NodeProto()
        moved.CopyFrom(gate)
        moved.input[0] = f"{x}/true"
        yield moved


def _gate_of(x: str, index: Index) -> NodeProto | None:
    readers = sorted(index.consumers[x], key=lambda node: node.op_type == "Mul")
    kinds = [] if x in index.outputs else [node.op_type for node in readers]
    if kinds == ["HardSwish"]:
        return readers[0]
    if len(kinds) == 2 and kinds[0] in GATES and kinds[1] == "Mul":
        return readers[0] if index.only_consumer(readers[0].output[0]) is readers[1] else None
    return None


def _unsaturated(gate: NodeProto) -> Range:
    if gate.op_type == "Sigmoid":
        return -REACH["Sigmoid"], REACH["Sigmoid"]
    alpha = 1 / 6 if gate.op_type == "HardSwish" else attribute(gate, "alpha", 0.2)
    beta = attribute(gate, "beta", 0.5)
    return (-beta / alpha, (1 - beta) / alpha) if alpha > 0 else UNBOUNDED
