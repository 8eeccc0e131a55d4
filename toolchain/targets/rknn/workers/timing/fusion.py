"""Joins operations into layers, as the toolkit does."""

from collections import Counter
from dataclasses import dataclass, field

from toolchain.onnx_graph.index import Index, attribute
from toolchain.targets.rknn.rates import hardware
from toolchain.targets.rknn.workers.timing.operations import Operation, Shapes

WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")
AFFINE = ("Add", "Sub", "Mul", "Div", "BatchNormalization")
CLIPPING = ("Relu", "Clip", "LeakyRelu", "PRelu")
CURVES = ("Sigmoid", "HardSigmoid", "exSwish", "HardSwish", "exMish", "Tanh", "Softplus", "Elu")
ACTIVATIONS = (*CLIPPING, *CURVES)


@dataclass(eq=False)
class Fused:
    """An operation, and those after it that the same layer does."""

    first: Operation
    reads: list[str]
    result: str
    followers: list[str] = field(default_factory=list)


class Fusion:
    """The toolkit's rules for which operations one layer does."""

    def __init__(self, index: Index, shapes: Shapes) -> None:
        self._index = index
        self._shapes = shapes

    def layers_of(self, operations: list[Operation], outputs: list[str]) -> list[Fused]:
        """Returns the layers that these operations become, in the order in which they run."""
        readers = Counter(name for operation in operations for name in operation.reads)
        readers.update(outputs)
        layers: dict[Fused, None] = {}  # an ordered set
        open_ends: dict[str, Fused] = {}  # by their result, which has a single reader
        for operation in operations:
            before = (open_ends[name] for name in reversed(operation.reads) if name in open_ends)
            layer = next((each for each in before if self._takes(each, operation)), None)
            if layer is None:
                layer = Fused(first=operation, reads=list(operation.reads), result=operation.writes[0])
            else:
                _extend(layer, operation)
                del layers[layer]  # it now runs in the place of this operation, whose other operand it may need
            layers[layer] = None
            if readers[layer.result] == 1:
                open_ends[layer.result] = layer
        return list(layers)

    def has_weights(self, operation: Operation) -> bool:
        return operation.op in WEIGHTED and operation.node.input[1] in self._index.constants

    def is_depthwise(self, operation: Operation) -> bool:
        if operation.op not in ("Conv", "ConvTranspose"):
            return False
        channels, depth = self._shapes.declared(operation.node.input[1])[:2]
        return depth == 1 and 1 < channels == attribute(operation.node, "group", 1)

    def separate_groups(self, operation: Operation) -> int:
        """Counts the convolutions that a grouped one is split into. One whose groups are narrow is made dense."""
        if operation.op != "Conv":
            return 1
        depth = self._shapes.declared(operation.node.input[1])[1]
        value_bytes = 1 if operation.is_integer else 2
        if depth * value_bytes % hardware.ATOM_BYTES:
            return 1
        return int(attribute(operation.node, "group", 1))

    def _takes(self, layer: Fused, operation: Operation) -> bool:
        first = layer.first
        if first.is_integer != operation.is_integer:
            return False
        if self.has_weights(first):
            return self.separate_groups(first) == 1 and self._convolution_takes(layer, operation)
        if layer.followers:
            return False
        if _is_affine(first) and _is_affine(operation):  # together they are a batch normalization
            return self._is_by_channel(first)
        return (first.op, operation.op) in (("Add", "Relu"), ("Reshape", "Reshape"))

    def _convolution_takes(self, layer: Fused, operation: Operation) -> bool:
        if _is_affine(operation):  # it goes into the weights and the bias
            return not layer.followers
        if operation.op in ACTIVATIONS:
            return not layer.followers or (layer.followers == ["Add"] and operation.op == "Relu")
        if operation.op != "Add" or layer.followers not in ([], ["Relu"]) or self.is_depthwise(layer.first):
            return False
        left, right = (self._shapes.on_npu(name) for name in operation.reads)
        return sorted(left) == sorted(right)

    def _is_by_channel(self, operation: Operation) -> bool:
        constants = (name for name in operation.node.input if name in self._index.constants)
        return any(max(self._shapes.declared(name), default=1) > 1 for name in constants)


def _is_affine(operation: Operation) -> bool:
    return operation.op in AFFINE and len(operation.reads) == 1


def _extend(layer: Fused, operation: Operation) -> None:
    layer.reads += [name for name in operation.reads if name != layer.result]
    layer.result = operation.writes[0]
    if operation.op != "Reshape" and not _is_affine(operation):
        layer.followers.append(operation.op)
