"""Which ONNX nodes have a full-integer form in TFLite."""

from onnx import NodeProto

from toolchain.graphs.index import Index, attribute

ON_ACTIVATIONS = {"Add", "Sub", "Mul", "Max", "Min", "Concat", "MatMul"}  # the others take one, and then constants
WINDOWED = {"Conv", "ConvTranspose", "MaxPool", "AveragePool"}
SUPPORTED = {
    *ON_ACTIVATIONS,
    *WINDOWED,
    *("Gemm", "Div", "Neg", "BatchNormalization", "Softmax", "QuantizeLinear", "DequantizeLinear"),
    *("Relu", "Clip", "LeakyRelu", "PRelu", "Sigmoid", "Tanh", "HardSigmoid", "HardSwish"),
    *("GlobalAveragePool", "GlobalMaxPool", "ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin"),
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split", "Gather", "Pad"),
    *("Resize", "SpaceToDepth", "DepthToSpace"),
}


def is_supported(node: NodeProto, index: Index) -> bool:
    op, written = node.op_type, node.output[0]
    if op not in SUPPORTED or None in index.shape(written) or written not in index.values:
        return False
    if op in ("QuantizeLinear", "DequantizeLinear"):
        return _is_in_a_pair(node, index) and index.shape(node.input[1]) in ([], [1])
    computed = [position for position, name in enumerate(node.input) if name and name not in index.constants]
    if not index.is_float(written) or not (computed == [0] or (computed and op in ON_ACTIVATIONS)):
        return False
    if not all(index.is_float(node.input[position]) for position in computed):
        return False
    return _has_usual_settings(node, index)


def resize_settings(node: NodeProto, index: Index) -> dict[str, bool] | None:
    """How TensorFlow must place its samples to match this node."""
    before, after = index.shape(node.input[0]), index.shape(node.output[0])
    placing = attribute(node, "coordinate_transformation_mode", b"half_pixel").decode().removeprefix("pytorch_")
    if attribute(node, "mode", b"nearest") == b"nearest":
        rounding = attribute(node, "nearest_mode", b"round_prefer_floor").decode()
        whole = all(new and old and new % old == 0 for old, new in zip(before, after, strict=True))
        repeats = whole and placing == "half_pixel" and rounding.startswith("round")
        placing = {
            ("asymmetric", "floor"): "asymmetric",
            ("tf_half_pixel_for_nn", "floor"): "half_pixel",
            ("half_pixel", "round_prefer_ceil"): "half_pixel",
            ("align_corners", "round_prefer_ceil"): "align_corners",
        }.get(("asymmetric", "floor") if repeats else (placing, rounding), "")
    elif attribute(node, "mode") != b"linear" or attribute(node, "antialias"):
        return None
    if placing not in ("asymmetric", "half_pixel", "align_corners"):
        return None
    return {"align_corners": placing == "align_corners", "half_pixel_centers": placing == "half_pixel"}


def _is_in_a_pair(node: NodeProto, index: Index) -> bool:
    if node.op_type == "QuantizeLinear":
        return {reader.op_type for reader in index.consumers[node.output[0]]} == {"DequantizeLinear"}
    return node.input[0] in index.producer


def _has_usual_settings(node: NodeProto, index: Index) -> bool:
    op, before, after = node.op_type, index.shape(node.input[0]), index.shape(node.output[0])
    if op in WINDOWED:
        dilated = max(attribute(node, "dilations", [1])) > 1
        if op == "ConvTranspose":
            return len(before) == 4 and attribute(node, "group", 1) == 1 and not dilated
        return len(before) in (3, 4) and len(node.output) == 1 and (op == "Conv" or not dilated)
    if op == "Resize":
        spatial = len(before) == 4 and before[0] == after[0] and (before[1] == after[1] or before[3] == after[3])
        return spatial and resize_settings(node, index) is not None
    if op == "Pad":
        pads = index.constant(node.input[1])
        return bool(attribute(node, "mode", b"constant") == b"constant" and pads is not None and pads.min() >= 0)
    if op == "Slice":
        steps = index.constant(node.input[4]) if len(node.input) > 4 else None
        return steps is None or bool(steps.min() > 0)
    usual: dict[str, bool] = {
        "MatMul": min(len(index.shape(name)) for name in node.input) > 1 and node.input[0] not in index.constants,
        "Gemm": not attribute(node, "transA"),
        "Gather": index.shape(node.input[-1]) in ([], [1]),
        "DepthToSpace": attribute(node, "mode", b"DCR") == b"DCR",
    }
    return usual.get(op, True)
