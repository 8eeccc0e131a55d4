"""Chooses the range of each activation in the toolkit's table, which lists fused and float tensors too."""

from collections.abc import Mapping

import numpy as np

from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.exporting import Exportable
from toolchain.quantize.workers.grids import Range
from toolchain.quantize.workers.swishes import live_span, within
from toolchain.records.scheme import CLAMPED
from toolchain.targets.rknn.workers.matching import origin_of

HEADROOM = 1.5  # over a range that the toolkit has measured, on a few samples only
ACTIVATION_LOSS = 0.75  # the most by which SiLU or hard-swish lowers a positive value


def widened(measured: Range) -> Range:
    """Returns a range that the toolkit has measured, with room for the samples that it has not seen."""
    return HEADROOM * measured[0], HEADROOM * measured[1]


class Ranges:
    """Our ranges, by the tensors where their values are computed."""

    def __init__(self, model: Exportable, extremes: Mapping[str, Range]) -> None:
        self._index = Index(model.structure)
        encodings = model.encodings
        # Values may be rounded only after a reshape or two. The first rounding counts.
        self._rounded = {origin_of(name, self._index): span for name, span in reversed(model.ranges.items())}
        self._unrounded = {name: grid.range for name, grid in encodings.grids.items()} | dict(extremes)
        self._inside = model.accumulated

    def find(self, tensor: str, measured: Range) -> Range | None:
        """Gives our range for a tensor that the toolkit has `measured`, or None if we have none."""
        if tensor in self._rounded:
            return self._rounded[tensor]
        if tensor in self._inside:
            return self._inside_a_layer(tensor, measured)
        return self._unrounded.get(tensor)

    def _inside_a_layer(self, tensor: str, measured: Range) -> Range | None:
        """Returns a range that holds all the values which change the layer's result, and no others.

        The simulator neither rounds nor clips such a tensor, but a chip may do both.
        """
        reader = self._index.consumers[tensor][-1]
        result = self._rounded.get(reader.output[0])
        if reader.op_type in CLAMPED.then and result:
            return result
        low, high = widened(measured)
        own_low, own_high = self._unrounded.get(tensor, (low, high))
        live_low, live_high = live_span(tensor, self._index)
        if np.isfinite(live_low) and np.isinf(live_high) and result:
            live_high = result[1] + ACTIVATION_LOSS
        return within((min(low, own_low), max(high, own_high)), (live_low, live_high))
