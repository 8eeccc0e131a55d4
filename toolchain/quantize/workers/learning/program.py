"""Runs an ONNX graph in PyTorch, so that it can be differentiated."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
from onnx import ModelProto, NodeProto, numpy_helper
from torch import Tensor
from torch.nn import functional

from toolchain.board.arrays import Array
from toolchain.onnx_graph.channels import channel_axes
from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.learning.operators import Function, function_of
from toolchain.quantize.workers.learning.settings import UnlearnableError

Values = dict[str, Tensor]

TOLERANCE = 2e-3  # of a tensor's length


@dataclass(frozen=True)
class Step:
    """A node, and the function that computes it."""

    node: NodeProto
    function: Function


class Program:
    """A graph as a list of PyTorch functions. A subclass may change what they read and what they write."""

    def __init__(self, model: ModelProto) -> None:
        index = Index(model.graph)
        self.constants = {name: torch.tensor(numpy_helper.to_array(each)) for name, each in index.constants.items()}
        self.steps = list(_steps(model, index))
        self.channel_axes = channel_axes(model.graph)

    def __call__(self, inputs: Mapping[str, Tensor]) -> Values:
        """Gives every tensor that the graph computes, and its inputs."""
        values = {name: laid_out(each) for name, each in inputs.items()}
        for step in self.steps:
            for name, result in self.computed(step, values).items():
                values[name] = self.written(name, result)
        return values

    def verify(self, inputs: Mapping[str, Tensor], expected: Mapping[str, Tensor]) -> None:
        """Raises `UnlearnableError` unless it gives what onnxruntime gave for these inputs."""
        try:
            with torch.no_grad():
                values = self(inputs)
        except (RuntimeError, IndexError, TypeError, ValueError) as error:
            raise UnlearnableError(f"PyTorch cannot run the graph: {error}") from error
        for name, theirs in expected.items():
            ours = values[name]
            if ours.shape != theirs.shape or not (ours - theirs).norm() <= TOLERANCE * theirs.norm() + 1e-6:
                raise UnlearnableError(f"PyTorch and onnxruntime disagree on {name}")

    def computed(self, step: Step, values: Values) -> Values:
        made = step.function(*self.operands(step.node, values))
        return dict(zip(step.node.output, [made] if isinstance(made, Tensor) else made, strict=True))

    def operands(self, node: NodeProto, values: Values) -> list[Tensor | None]:
        return [values[name] if name in values else self.constants.get(name) for name in node.input]

    def written(self, name: str, value: Tensor) -> Tensor:
        """Gives a result as its readers get it."""
        return value


def batch_of(samples: Sequence[Mapping[str, Tensor]]) -> Values:
    return {name: torch.cat([torch.atleast_1d(each[name]) for each in samples]) for name in samples[0]}


def laid_out(value: Tensor) -> Tensor:
    """Puts channels last in memory. Convolutions keep their input's layout, and depthwise ones are much faster so."""
    return value.contiguous(memory_format=torch.channels_last) if value.ndim == 4 else value


def by_channel(value: Tensor, axis: int | None) -> Tensor:
    """Gives a column for each channel of a feature map or a matrix, and a single one for any other tensor."""
    has_columns = axis == 1 or value.ndim in (2, 4)
    return value.movedim(1, -1).reshape(-1, value.shape[1]) if has_columns else value.reshape(-1, 1)


def along_channels(factors: Array, value: Tensor) -> Tensor:
    """Lays out a value for each channel so that it broadcasts over a tensor."""
    return torch.from_numpy(factors).reshape(-1, *[1] * (value.ndim - 2))


def _steps(model: ModelProto, index: Index) -> Iterator[Step]:
    """Gives a step for each node. A SiLU is one, which is faster: a chip's rounding of its sigmoid is slight."""
    silus = {}  # the input of each, by the name of its product
    for node in model.graph.node:
        product = index.only_consumer(node.output[0]) if node.op_type == "Sigmoid" else None
        if product is not None and product.op_type == "Mul" and node.input[0] in product.input:
            silus[product.name] = node.input[0]
        elif node.name in silus:
            yield Step(NodeProto(name=node.name, input=[silus[node.name]], output=node.output), functional.silu)
        else:
            yield Step(node, function_of(node, index))
