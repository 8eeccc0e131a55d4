"""What the toolkit is asked to build."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from onnx import ModelProto

from toolchain.onnx_graph.files import outputs_of
from toolchain.onnx_graph.peaks import FLOAT16_MAX
from toolchain.onnx_graph.rewrites.clips import add_lower_bounds
from toolchain.onnx_graph.rewrites.strides import with_short_strides
from toolchain.quantize.workers.exporting import Exportable
from toolchain.records.codec import Files
from toolchain.records.contract import Contract
from toolchain.records.files import SAMPLES
from toolchain.records.scheme import CLAMPED
from toolchain.targets.rknn.chips import CHIPS
from toolchain.targets.rknn.requests import Approach, ForChip, Measure


@dataclass(frozen=True, kw_only=True)
class Network:
    """A model, or as much of it as goes to the chip."""

    model: Exportable
    whole: Contract
    chip: str
    config: Mapping[str, object] = field(default_factory=dict)  # the user's, for rknn.config
    samples: Path | None = None  # calibration samples
    extremes: Path | None = None  # of float tensors that the toolkit may round
    expected: Path | None = None
    fused: Files = field(default_factory=dict)  # an approach, and if it got so far, the hybrid route's files

    @classmethod
    def read(cls, request: ForChip, fused: Files | None = None) -> Self:
        scheme = CHIPS[request.chip].scheme
        model = Exportable.read(request.model, scheme)
        if model.given is None:  # otherwise the quantizer has seen to it
            model = model.part(with_short_strides(model.graph, scheme.longest_stride))
        add_lower_bounds(model.graph, -FLOAT16_MAX)  # an RK3588 was reported to give only zeros for a Clip without one
        return cls(
            model=model,
            whole=request.model.contract,
            chip=request.chip,
            config=request.config,
            samples=request.calibration.get(SAMPLES),
            extremes=request.calibration.get(Measure.EXTREMES),
            expected=request.calibration.get(Measure.EXPECTED),
            fused=fused or {},
        )

    @property
    def graph(self) -> ModelProto:
        return self.model.graph

    @property
    def fused_by(self) -> Approach | None:
        """The approach by which the `fused` files were made."""
        return Approach.find(self.fused)

    @property
    def contract(self) -> Contract:
        """The inputs and outputs of the part that goes to the chip."""
        read = {each.name for each in self.graph.graph.input}
        return Contract([each for each in self.whole.inputs if each.name in read], outputs_of(self.graph.graph))

    def for_qdq_reader(self) -> ModelProto:
        """Exports the graph for the `qdq` route. On that, a tensor without a scale runs in float16, fused or not."""
        return self.model.qdq_fusing((CLAMPED,))

    def with_graph(self, graph: ModelProto) -> Self:
        """Returns the network for a part of this one's graph."""
        return replace(self, model=self.model.part(graph), expected=None, fused={})
