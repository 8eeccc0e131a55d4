"""Says which ONNX nodes have a full-integer form in TFLite."""

from onnx import NodeProto

from toolchain.board.arrays import Array
from toolchain.onnx_graph.index import Index, attribute
from toolchain.targets.tflite.workers.conversion.sampling import is_nearest, runs_of, sampled_at, tflite_sampling

MOST_SLICES = 64  # to spell a gathering with, for which an Edge TPU has no operator
MOST_AXES = 6  # that TFLite's kernels take
ON_ACTIVATIONS = {"Add", "Sub", "Mul", "Max", "Min", "Concat", "MatMul"}  # the others take one, and then constants
WINDOWED = {"Conv", "ConvTranspose", "MaxPool", "AveragePool"}
SUPPORTED = {
    *ON_ACTIVATIONS,
    *WINDOWED,
    "Gemm",
    "Div",
    "Neg",
    "BatchNormalization",
    "Softmax",
    "Relu",
    "Clip",
    "LeakyRelu",
    "PRelu",
    "Sigmoid",
    "Tanh",
    "HardSigmoid",
    "HardSwish",
    "GlobalAveragePool",
    "GlobalMaxPool",
    "ReduceMean",
    "ReduceSum",
    "ReduceMax",
    "ReduceMin",
    "Identity",
    "Reshape",
    "Flatten",
    "Squeeze",
    "Unsqueeze",
    "Transpose",
    "Slice",
    "Split",
    "Gather",
    "Pad",
    "Resize",
    "SpaceToDepth",
    "DepthToSpace",
}


def is_supported(node: NodeProto, index: Index) -> bool:
    op = node.op_type
    written = node.output[0]
    if op not in SUPPORTED or None in index.shape(written) or written not in index.values:
        return False
    if any(len(index.shape(name)) > MOST_AXES for name in (written, *node.input)):
        return False
    computed = [position for position, name in enumerate(node.input) if name and name not in index.constants]
    has_usual_operands = bool(computed) if op in ON_ACTIVATIONS else computed == [0]
    if not has_usual_operands or not index.is_float(written):
        return False
    if not all(index.is_float(node.input[position]) for position in computed):
        return False
    return _has_usual_settings(node, index)


def _has_usual_settings(node: NodeProto, index: Index) -> bool:
    op = node.op_type
    before = index.shape(node.input[0])
    if op in WINDOWED:
        is_dilated_pool = op.endswith("Pool") and max(attribute(node, "dilations", [1])) > 1
        return len(before) in (3, 4) and len(node.output) == 1 and not is_dilated_pool
    if op == "Resize":
        if tflite_sampling(node, index) is not None:
            return True
        positions = sampled_at(node, index) if is_nearest(node) else None
        return positions is not None and all(map(_is_sliced, positions))
    if op == "Gather":
        picked = index.constant(node.input[1])
        return picked is not None and _is_sliced(picked.ravel())
    if op == "Slice":
        steps = index.constant(node.input[4]) if len(node.input) > 4 else None
        return steps is None or bool(steps.min() > 0)
    if op == "MatMul":
        return min(len(index.shape(name)) for name in node.input) > 1 and node.input[0] not in index.constants
    if op == "Gemm":
        return not attribute(node, "transA")
    return True


def _is_sliced(positions: Array) -> bool:
    return len(runs_of(positions)) <= MOST_SLICES
