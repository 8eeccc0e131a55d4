import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def graph(nodes, inputs, outputs, constants=(), opset=13, dtype=TensorProto.FLOAT):
    """Nodes are (op, inputs, output, attributes), and take their output's name with `_node` added."""
    made = [
        helper.make_node(op, reads.split(), writes.split(), f"{writes.split()[0]}_node", **(rest[0] if rest else {}))
        for op, reads, writes, *rest in nodes
    ]
    values = [
        [helper.make_tensor_value_info(name, dtype, shape) for name, shape in side.items()]
        for side in (inputs, outputs)
    ]
    kind = helper.tensor_dtype_to_np_dtype(dtype)
    arrays = {name: np.asarray(value) for name, value in dict(constants).items()}
    tensors = [
        numpy_helper.from_array(a.astype(kind) if a.dtype.kind == "f" else a, name) for name, a in arrays.items()
    ]
    model = helper.make_model(helper.make_graph(made, "test", *values, tensors))
    model.ir_version = 8
    model.opset_import[0].version = opset
    return model


def classifier(shape=(1, 3, 32, 32), *, seed=0, channels_last=False, opset=13, dtype=TensorProto.FLOAT):
    """Names the strongest colour, through a residual block with some noise in its weights."""
    random = np.random.default_rng(seed)
    first = random.normal(0, 0.02, (8, 3, 3, 3))
    last = random.normal(0, 0.02, (3, 8))
    first[:3, :, 1, 1] += np.eye(3)
    last[:, :3] += 4 * np.eye(3)
    constants = {"w1": first, "b1": random.normal(0, 0.01, 8), "w2": random.normal(0, 0.02, (8, 8, 3, 3)), "w3": last}
    nodes = [
        ("Conv", f"{'moved' if channels_last else 'image'} w1 b1", "conv1", {"pads": [1] * 4}),
        ("Relu", "conv1", "relu1"),
        ("Conv", "relu1 w2", "conv2", {"pads": [1] * 4}),
        ("Add", "conv2 relu1", "sum"),
        ("Relu", "sum", "relu2"),
        ("GlobalAveragePool", "relu2", "pooled"),
        ("Flatten", "pooled", "flat"),
        ("Gemm", "flat w3 b3", "logits", {"transB": 1}),
    ]
    moving = [("Transpose", "image", "moved", {"perm": [0, 3, 1, 2]})] if channels_last else []
    return graph(
        moving + nodes, {"image": shape}, {"logits": [shape[0], 3]}, constants | {"b3": np.zeros(3)}, opset, dtype
    )


def boxes_and_scores():
    """One output joins coordinates up to 640 with scores up to 1, which int8 cannot hold together."""
    random = np.random.default_rng(0)
    constants = {"wb": random.uniform(0, 400, (4, 3, 4, 4)) / 16, "ws": random.normal(0, 0.3, (2, 3, 4, 4))}
    nodes = [
        ("Conv", "image wb", "boxes", {"strides": [4, 4]}),
        ("Conv", "image ws", "raw", {"strides": [4, 4]}),
        ("Sigmoid", "raw", "scores"),
        ("Concat", "boxes scores", "joined", {"axis": 1}),
    ]
    return graph(nodes, {"image": [1, 3, 32, 32]}, {"joined": [1, 6, 8, 8]}, constants)


def save(model, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, **options)
    return path


def lopsided(activation="Relu"):
    """Names the strongest colour. One useless channel is a thousand times wider than those that carry the colours."""
    first = np.zeros((4, 3, 1, 1))
    depthwise = np.ones((4, 1, 1, 1))
    first[:3, :, 0, 0] = np.eye(3)
    first[3] = 1000
    depthwise[3] = 0.0001
    gate = [("Sigmoid", "wide", "gate"), ("Mul", "wide gate", "active")]
    nodes = [
        ("Conv", "image first", "wide"),
        *(gate if activation == "SiLU" else [(activation, "wide", "active")]),
        ("Conv", "active depthwise", "even", {"group": 4}),
        ("Conv", "even mix", "mixed", {"pads": [1] * 4}),
        ("GlobalAveragePool", "mixed", "pooled"),
        ("Flatten", "pooled", "flat"),
        ("Gemm", "flat last", "logits"),
    ]
    mix = np.zeros((16, 4, 3, 3))
    mix[:3, :3, 1, 1] = np.eye(3)
    constants = {"first": first, "depthwise": depthwise, "mix": mix, "last": 8 * np.eye(16, 3)}
    return graph(nodes, {"image": [1, 3, 32, 32]}, {"logits": [1, 3]}, constants, opset=14)
