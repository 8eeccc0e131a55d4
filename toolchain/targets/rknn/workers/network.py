"""What the toolkit is asked to build."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from onnx import ModelProto

from toolchain.onnx_graph.files import outputs_of, read_model
from toolchain.onnx_graph.index import Index
from toolchain.onnx_graph.peaks import FLOAT16_MAX
from toolchain.onnx_graph.rewrites.clips import add_lower_bounds
from toolchain.onnx_graph.rewrites.strides import with_short_strides
from toolchain.quantize.workers.selection import is_fused
from toolchain.records.codec import Files
from toolchain.records.contract import Contract
from toolchain.records.files import SAMPLES
from toolchain.targets.rknn.chips import CHIPS
from toolchain.targets.rknn.requests import Approach, ForChip, Measure


@dataclass(frozen=True)
class Network:
    """A model, or as much of it as goes to the chip."""

    graph: ModelProto
    whole: Contract
    chip: str
    config: Mapping[str, object]  # the user's, for rknn.config
    samples: Path | None  # calibration samples
    extremes: Path | None  # of the tensors that have no range in an int8 graph
    yardstick: Path | None = None
    fused: Files = field(default_factory=dict)  # an approach, and if it got so far, the hybrid route's files

    @classmethod
    def read(cls, request: ForChip, fused: Files | None = None) -> Self:
        graph = with_short_strides(read_model(request.model.onnx), CHIPS[request.chip].scheme.longest_stride)
        add_lower_bounds(graph, -FLOAT16_MAX)  # an RK3588 was reported to give only zeros for a Clip without one
        samples, extremes, yardstick = map(request.calibration.get, (SAMPLES, Measure.EXTREMES, Measure.YARDSTICK))
        return cls(
            graph, request.model.contract, request.chip, request.config, samples, extremes, yardstick, fused or {}
        )

    @property
    def fused_by(self) -> Approach | None:
        return Approach.find(self.fused)

    @property
    def fused_tensors(self) -> frozenset[str]:
        """The tensors inside the chip's fused layers, which have no scale."""
        index = Index(self.graph.graph)
        layers = {node.name for node in self.graph.graph.node}
        return frozenset(name for name in index.producer if is_fused(name, index, CHIPS[self.chip].scheme, layers))

    @property
    def contract(self) -> Contract:
        read = {each.name for each in self.graph.graph.input}
        return Contract([each for each in self.whole.inputs if each.name in read], outputs_of(self.graph.graph))

    def with_graph(self, graph: ModelProto) -> Self:
        return replace(self, graph=graph, yardstick=None, fused={})
