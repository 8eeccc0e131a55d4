"""How much to learn: counted in work and in bytes, never in seconds, so that every machine does the same."""

import math
from dataclasses import dataclass

from toolchain.onnx_graph.cost import macs_of
from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.learning.settings import Settings, UnlearnableError

# In multiply-adds that take as long. Mobile networks spend their time on activations, not on products.
PER_ACTIVATION, PER_WEIGHT, PER_NODE = 100, 150, 4e6
WORK = 1.4e12
FEWEST_STEPS, MOST_STEPS = 50, 1500
BYTES_PER_ACTIVATION = 16  # exact and rounded, and the gradients under way
BYTES_PER_WEIGHT = 48  # with its copies, its gradient and Adam's two means


@dataclass(frozen=True)
class Budget:
    steps: int
    at_once: int  # samples in one pass

    @classmethod
    def of(cls, candidate: Candidate, settings: Settings) -> "Budget":
        """Raises `UnlearnableError` for all that can be told without PyTorch."""
        if not candidate.encodings.rounded:
            raise UnlearnableError("there is no rounding left to choose")
        if candidate.encodings.scheme.activation_bits != 8 or candidate.encodings.scheme.wide_ops:
            raise UnlearnableError("only 8-bit activations are learned")
        graph, index = candidate.floats.graph, Index(candidate.floats.graph)
        activations = sum(math.prod(size or 1 for size in index.shape(name)) for name in index.producer)
        weights = sum(math.prod(each.dims) for each in graph.initializer)
        room = (settings.memory - BYTES_PER_WEIGHT * weights) // max(1, BYTES_PER_ACTIVATION * activations)
        if room < 1:
            raise UnlearnableError(f"learning would need more than {settings.memory / 2**30:.3g} GiB")

        per_sample = sum(macs_of(node, index) for node in graph.node) + PER_ACTIVATION * activations
        per_step = settings.samples_per_step * per_sample + PER_WEIGHT * weights + PER_NODE * len(graph.node)
        steps = round(settings.effort * min(WORK / per_step, MOST_STEPS))
        if steps < FEWEST_STEPS:
            raise UnlearnableError(f"this effort pays for only {steps} steps of learning")
        return cls(steps, min(room, settings.samples_per_step))
