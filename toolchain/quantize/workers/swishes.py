"""SiLU and hard-swish, x * sigmoid(x), through which no channel can be rescaled until they are split.

In a split swish, the sigmoid reads x through a depthwise 1 x 1 convolution. That can give each channel its true size
back, while the product passes the rescaled values on.
"""

from collections.abc import Collection, Iterator

import numpy as np
from onnx import GraphProto, NodeProto, helper, numpy_helper

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import Index, attribute, copy_of, replace_all, with_shapes
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.grids import Range

SIGMOIDS = ("Sigmoid", "HardSigmoid")
REACH = {"Sigmoid": 8.0, "Gelu": 4.0}  # below minus this they give next to nothing
SILU_FLOOR = -6.0  # below this it gives less than a step of any usual grid
UNBOUNDED = (-np.inf, np.inf)


def swish_inputs(graph: GraphProto) -> list[str]:
    """Names each feature map that goes from a convolution into a swish that is not split."""
    index = Index(graph)
    results = (node.output[0] for node in graph.node if node.op_type == "Conv")
    return [x for x in results if len(index.shape(x)) == 4 and _sigmoid_of(x, index) is not None]


def split_swishes(graph: GraphProto) -> list[str]:
    """Names the input of each swish that is split."""
    return [node.input[0] for node in graph.node if node.op_type == "Conv" and node.name == f"{node.input[0]}/restore"]


def live_span(name: str, index: Index) -> Range:
    """Gives the range beyond which a tensor's readers give the same, whatever its value."""
    sigmoid = _sigmoid_of(name, index)
    if sigmoid is not None:
        floor, _ = _unsaturated(sigmoid)
        return floor, np.inf
    reader = index.only_consumer(name)
    while reader is not None and reader.op_type == "Reshape":
        reader = index.only_consumer(reader.output[0])
    if reader is not None and reader.op_type == "Gelu":
        return -REACH["Gelu"], np.inf
    if reader is not None and reader.op_type in SIGMOIDS:
        return _unsaturated(reader)
    return UNBOUNDED


def live_ends(name: str, index: Index) -> tuple[Array, Array]:
    """Gives the ends of what matters in each channel. Before a split swish, they depend on its size and its sign."""
    restore = index.producer.get(f"{name}/true")
    if restore is None:
        low, high = live_span(name, index)
        sigmoid = _sigmoid_of(name, index)
        if sigmoid is not None and sigmoid.op_type == "Sigmoid":
            low = SILU_FLOOR
        return np.array([low], np.float32), np.array([high], np.float32)
    divisors = index.constant(restore.input[1])
    assert divisors is not None
    floor, _ = live_span(restore.output[0], index)
    stored_floor = floor / divisors.ravel()
    is_mirrored = divisors.ravel() < 0
    return np.where(is_mirrored, -np.inf, stored_floor), np.where(is_mirrored, stored_floor, np.inf)


def within(span: Range, bounds: Range) -> Range:
    """Gives the part of a range that lies within the bounds."""
    return max(span[0], bounds[0]), min(span[1], bounds[1])


def with_split_swishes(candidate: Candidate, tensors: Collection[str]) -> Candidate:
    """Splits the swishes that read these tensors. The graph computes the same, and its channels can be rescaled."""
    model = copy_of(candidate.floats)
    index = Index(candidate.floats.graph)
    encodings = candidate.encodings
    float_nodes = set(encodings.float_nodes)
    ranges: dict[str, Range] = {}
    replacements: dict[str, list[NodeProto]] = {}
    for x in tensors:
        sigmoid = _sigmoid_of(x, index)
        assert sigmoid is not None
        channels = index.shape(x)[1] or 1
        ones = np.ones((channels, 1, 1, 1), np.float32)
        model.graph.initializer.append(numpy_helper.from_array(ones, f"{x}/ones"))
        replacements[sigmoid.name] = list(_split_nodes(sigmoid, x, channels))
        whole = encodings.grids[x].range if x in encodings.grids else UNBOUNDED
        ranges[f"{x}/true"] = within(whole, _unsaturated(sigmoid))
        ranges[_multiplier_name(x)] = (0.0, 1.0)
        if sigmoid.name not in encodings.integer_nodes:
            float_nodes.update(node.name for node in replacements[sigmoid.name])
    nodes = candidate.floats.graph.node
    replace_all(model.graph.node, [made for node in nodes for made in replacements.get(node.name, [node])])
    return candidate.with_graph(with_shapes(model)).with_ranges(ranges).with_float_nodes(float_nodes)


def _split_nodes(sigmoid: NodeProto, x: str, channels: int) -> Iterator[NodeProto]:
    """Makes the nodes that take the place of a swish's sigmoid, or of a whole HardSwish."""
    true = f"{x}/true"
    yield helper.make_node("Conv", [x, f"{x}/ones"], [true], name=f"{x}/restore", group=channels, kernel_shape=[1, 1])
    if sigmoid.op_type == "HardSwish":
        multiplier = _multiplier_name(x)
        yield helper.make_node("HardSigmoid", [true], [multiplier], name=multiplier, alpha=1 / 6)
        yield helper.make_node("Mul", [x, multiplier], sigmoid.output, name=sigmoid.name, doc_string=sigmoid.doc_string)
    else:
        moved = NodeProto()
        moved.CopyFrom(sigmoid)
        moved.input[0] = true
        yield moved


def _multiplier_name(x: str) -> str:
    return f"{x}/gate"  # part of the built files' bytes


def _sigmoid_of(x: str, index: Index) -> NodeProto | None:
    """Finds the sigmoid of the swish that alone reads x. For a HardSwish, that is the node itself."""
    if x in index.outputs:
        return None
    readers = sorted(index.consumers[x], key=lambda node: node.op_type == "Mul")
    operators = [node.op_type for node in readers]
    if operators == ["HardSwish"]:
        return readers[0]
    if len(operators) == 2 and operators[0] in SIGMOIDS and operators[1] == "Mul":
        sigmoid, product = readers
        return sigmoid if index.only_consumer(sigmoid.output[0]) is product else None
    return None


def _unsaturated(sigmoid: NodeProto) -> Range:
    """Gives the inputs between which a sigmoid's result changes."""
    if sigmoid.op_type == "Sigmoid":
        return -REACH["Sigmoid"], REACH["Sigmoid"]
    alpha = 1 / 6 if sigmoid.op_type == "HardSwish" else attribute(sigmoid, "alpha", 0.2)
    beta = attribute(sigmoid, "beta", 0.5)
    if alpha <= 0:
        return UNBOUNDED
    return -beta / alpha, (1 - beta) / alpha
