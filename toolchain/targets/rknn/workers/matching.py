"""Finds our tensors and nodes again in the graph that the toolkit has made of ours.

It fuses, reorders and renames as it likes, and a name that it keeps is no proof. But both graphs have run on the same
samples, and tensors with the same values have the same extremes.
"""

from collections.abc import Iterable, Mapping, Sequence
from difflib import SequenceMatcher

import numpy as np
from onnx import ModelProto, NodeProto

from toolchain.board.arrays import Tensors
from toolchain.onnx_graph.activations import activations
from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.grids import Range

REARRANGING = ("Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Identity", "exDataConvert")
TOLERANCE = 1e-3  # of a tensor's span


def extremes_of(model: ModelProto, tensors: Sequence[str], feed: Iterable[Tensors]) -> dict[str, Range]:
    """Returns the lowest and the highest finite value of each tensor, over all samples."""
    found: dict[str, Range] = {}
    for values in activations(model, tensors, feed):
        for name in tensors:
            is_finite = np.isfinite(values[name])
            finite = values[name] if is_finite.all() else values[name][is_finite]
            if finite.size:
                low, high = found.get(name, (np.inf, -np.inf))
                found[name] = min(low, float(finite.min())), max(high, float(finite.max()))
    return found


def origin_of(name: str, index: Index) -> str:
    """Names the tensor where these values were computed, before any rearranging."""
    while (node := index.producer.get(name)) is not None and node.op_type in REARRANGING:
        name = node.input[0]
    return name


class TensorMatcher:
    """Our graph's tensors, looked up by their extremes."""

    def __init__(self, floats: ModelProto, feed: Iterable[Tensors]) -> None:
        self._index = Index(floats.graph)
        tensors = [*(each.name for each in floats.graph.input), *self._index.producer]
        extremes = extremes_of(floats, list(filter(self._index.is_float, tensors)), feed)
        self._names = list(extremes)
        self._extremes = np.array(list(extremes.values())).reshape(-1, 2)

    def find(self, name: str, extremes: Range) -> str | None:
        """Returns the origin of our tensor with these extremes. Among several, such as ReLU6's, the name decides."""
        close = np.abs(self._extremes - extremes).max(1) <= TOLERANCE * (extremes[1] - extremes[0])
        alike = [self._names[at] for at in np.flatnonzero(close)]
        best = max(alike, key=lambda each: SequenceMatcher(None, each, name).ratio(), default=None)
        return best and origin_of(best, self._index)


def named_after(name: str, known: Iterable[str]) -> str | None:
    """Returns the known name that the toolkit made this one from, by adding a suffix such as `_2conv` or `#1`."""
    starts = (each for each in known if name.startswith(each))
    stems = (each for each in starts if name == each or name[len(each)] in "_-#")
    return max(stems, key=len, default=None)


def node_behind(layer: str, index: Index) -> NodeProto | None:
    """Returns the node that a layer of the compiled file was made of, or made for."""
    nodes: Mapping[str, NodeProto] = index.producer | {node.name: node for node in index.producer.values()}
    stem = named_after(layer, nodes)
    return nodes[stem] if stem else None
