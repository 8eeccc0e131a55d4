"""The float model's answers, and how much they vary."""

from collections.abc import Sequence

import torch
from onnx import ModelProto

from toolchain.onnx_graph.index import Index, copy_of, replace_all
from toolchain.onnx_graph.runtime import Session
from toolchain.quantize.workers.learning.program import Values, batch_of
from toolchain.quantize.workers.learning.settings import UnlearnableError
from toolchain.quantize.workers.remedies.outputs import ARRANGING
from toolchain.quantize.workers.selection import activations_read

MEASURED_SAMPLES = 32


class Teacher:
    """The float model in onnxruntime, with each part of an output as an output of its own."""

    def __init__(self, model: ModelProto, samples: Sequence[Values]) -> None:
        index = Index(model.graph)
        exposed = copy_of(model)
        outputs = list(dict.fromkeys(part for each in model.graph.output for part in _parts(each.name, index)))
        if not outputs:
            raise UnlearnableError("the graph computes no float output")
        replace_all(exposed.graph.output, [index.values[name] for name in outputs])
        self._session = Session(exposed)

        self.variances = self._variances(samples[:MEASURED_SAMPLES])
        self.outputs = [name for name in outputs if self.variances[name] > 0]
        if not self.outputs:
            raise UnlearnableError("the outputs are the same for every sample")

    def __call__(self, samples: Sequence[Values]) -> Values:
        answers = (self._session({name: value.numpy() for name, value in each.items()}) for each in samples)
        return batch_of([{name: torch.from_numpy(value) for name, value in each.items()} for each in answers])

    def _variances(self, samples: Sequence[Values]) -> dict[str, float]:
        """Measures how each output varies between samples. What never changes, such as anchors, carries no answer."""
        sums: Values = {}
        squares: Values = {}
        for sample in samples:
            for name, value in self([sample]).items():
                sums[name] = sums.get(name, 0) + value.double() / len(samples)
                squares[name] = squares.get(name, 0) + value.double().square().mean() / len(samples)
        variances = {name: float(squares[name] - sums[name].square().mean()) for name in sums}
        return {name: each if each > 1e-12 * squares[name] else 0.0 for name, each in variances.items()}


def _parts(name: str, index: Index) -> list[str]:
    """Names the tensors that an output is arranged from. Boxes and scores must each be weighed by their variance."""
    node = index.producer.get(name)
    if node is None or not index.is_float(name):
        return []
    if node.op_type not in ARRANGING:
        return [name]
    return [part for source in activations_read(node, index) for part in _parts(source, index)]
