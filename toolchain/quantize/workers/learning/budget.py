"""How much to learn from: counted in work and in bytes, never in seconds, so that every machine does the same."""

import math
from dataclasses import dataclass

from toolchain.onnx_graph.cost import macs_of
from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.learning.settings import Settings, UnlearnableError

# In multiply-adds that take as long. Mobile networks spend their time on activations, not on products.
PER_ACTIVATION = 100
FEWEST_SAMPLES = 16
MOST_SAMPLES = 400
MOST_AT_ONCE = 4
BYTES_PER_ACTIVATION = 12  # of one sample while it is differentiated
BYTES_PER_WEIGHT = 24  # in both models, with its copies


@dataclass(frozen=True, kw_only=True)
class Budget:
    """How many samples learning can afford."""

    samples: int  # at most, that the layers are fitted to
    at_once: int  # samples in one pass

    @classmethod
    def for_candidate(cls, candidate: Candidate, settings: Settings) -> "Budget":
        """Works out the budget. Raises `UnlearnableError` for every obstacle that shows without PyTorch."""
        if not candidate.encodings.rounded:
            raise UnlearnableError("there is no rounding left to choose")
        if candidate.encodings.scheme.activation_bits != 8 or candidate.encodings.scheme.wide_ops:
            raise UnlearnableError("only 8-bit activations are learned")
        if candidate.encodings.state_outputs:
            raise UnlearnableError("it fits single steps, and this model carries state from one to the next")
        graph = candidate.floats.graph
        index = Index(graph)
        activations = sum(size_of(name, index) for name in index.producer)
        weights = sum(math.prod(each.dims) for each in graph.initializer)
        room = (settings.memory - BYTES_PER_WEIGHT * weights) // max(1, BYTES_PER_ACTIVATION * activations)
        if room < 1:
            raise UnlearnableError(f"learning would need more than {settings.memory / 2**30:.3g} GiB")

        per_sample = sum(macs_of(node, index) for node in graph.node) + PER_ACTIVATION * activations
        samples = min(round(settings.work / per_sample), MOST_SAMPLES)
        if samples < FEWEST_SAMPLES:
            raise UnlearnableError(f"the model is so large that learning could afford only {samples} samples")
        return cls(samples=samples, at_once=min(room, MOST_AT_ONCE))


def size_of(tensor: str, index: Index) -> int:
    """Counts its values for one sample."""
    return math.prod(size or 1 for size in index.shape(tensor))
