"""A graph that is being drawn. It can run itself, so each block knows the shape and the size of what it is given."""

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

from toolchain.onnx_graph.index import prune
from toolchain.onnx_graph.runtime import Session


class Sketch:
    def __init__(self, seed, shape, opset=17):
        self.dice = np.random.default_rng(seed)
        self.opset = opset
        self.nodes = []
        self.constants = []
        self._values = {}
        self.feed = {"x": self.dice.random(shape, np.float32)}

    def pick(self, *choices):
        return choices[self.dice.integers(len(choices))]

    def maybe(self, chance=0.5):
        return self.dice.random() < chance

    def op(self, kind, *inputs, outputs=1, **attributes):
        """Adds a node, and gives its output. An input that is not a name becomes a constant."""
        name = f"{kind}_{len(self.nodes)}"
        results = [f"{name}:{position}" for position in range(outputs)]
        self.nodes.append(helper.make_node(kind, list(map(self._named, inputs)), results, name, **attributes))
        return results[0] if outputs == 1 else results

    def either_way(self, kind, a, b):
        return self.op(kind, *self.pick((a, b), (b, a)))

    def along(self, kind, x, axes, **attributes):
        """For operators whose axes became an input at some opset."""
        since = 13 if kind in ("ReduceSum", "Squeeze", "Unsqueeze") else 18
        return (
            self.op(kind, x, axes, **attributes) if self.opset >= since else self.op(kind, x, axes=axes, **attributes)
        )

    def split(self, x, sizes, axis):
        if self.opset < 13:
            return self.op("Split", x, split=sizes, axis=axis, outputs=len(sizes))
        return self.op("Split", x, sizes, axis=axis, outputs=len(sizes))

    def transpose(self, x, *order):
        return self.op("Transpose", x, perm=order)

    def weights(self, x, shape, inputs):
        """Such that a layer which sums this many values of `x` gives values of about 1."""
        size = np.sqrt(np.mean(np.square(self.value(x)))) or 1
        return self.dice.normal(0, 1 / (size * inputs**0.5), shape)

    def bias(self, *shape):
        return self.dice.normal(0, 0.2, shape)

    def gain(self, *shape):
        return self.dice.uniform(0.6, 1.5, shape)

    def conv(self, x, channels=None, side=1, group=1, **attributes):
        """It keeps the size of the image, unless `attributes` say otherwise."""
        before = self.shape(x)[1]
        kernel = [side] * 2 if isinstance(side, int) else side
        channels = channels or before
        weights = self.weights(x, (channels, before // group, *kernel), before // group * np.prod(kernel))
        if "auto_pad" not in attributes:
            attributes.setdefault("pads", [each // 2 for each in kernel] * 2)
        bias = [self.bias(channels)] if self.maybe(0.8) else []
        return self.op("Conv", x, weights, *bias, group=group, kernel_shape=self.pick(kernel, None), **attributes)

    def value(self, name):
        if name not in self._values:
            model = self._model([ValueInfoProto(name=name)])
            self._values[name] = Session(model, optimize=False)(self.feed)[name]
        return self._values[name]

    def shape(self, name):
        return list(self.value(name).shape)

    def model(self, *outputs):
        return self._model(
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, self.shape(name)) for name in outputs]
        )

    def _model(self, outputs):
        inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, self.feed["x"].shape)]
        graph = helper.make_graph(self.nodes, "generated", inputs, outputs, self.constants)
        prune(graph)
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", self.opset)])

    def _named(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, f"k{len(self.constants)}"))
        return self.constants[-1].name
