"""What the toolkit is asked to build, and in which way."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

import onnx
from onnx import ModelProto

from toolchain.contract import Contract, Output
from toolchain.graphs.index import dtype_of, shape_of

# The first two take our int8 graph. The others are the toolkit's own work on the float one.
Route = Literal["hybrid", "qdq", "float16", "normal", "kl", "mmse"]


@dataclass(frozen=True)
class Network:
    """A model, or as much of it as goes to the chip."""

    graph: ModelProto
    whole: Contract
    chip: str
    config: Mapping[str, object]  # the user's, for rknn.config
    samples: Path | None  # calibration samples
    extremes: Path | None  # of the tensors that have no range in an int8 graph

    @classmethod
    def read(
        cls, model: Mapping[str, Path], calibration: Mapping[str, Path], chip: str, config: Mapping[str, object]
    ) -> Self:
        graph = onnx.load_model_from_string(model["model.onnx"].read_bytes())
        contract = Contract.read(model["contract.json"])
        return cls(graph, contract, chip, config, calibration.get("samples.bin"), calibration.get("extremes.json"))

    @property
    def contract(self) -> Contract:
        read = {each.name for each in self.graph.graph.input}
        outputs = [Output(each.name, shape_of(each), dtype_of(each)) for each in self.graph.graph.output]
        return Contract([each for each in self.whole.inputs if each.name in read], outputs)

    def with_graph(self, graph: ModelProto) -> Self:
        return replace(self, graph=graph)


@dataclass(frozen=True)
class Approach:
    """All that it takes to build the same network again."""

    route: Route
    disabled_rules: list[str] = field(default_factory=list)
    float_nodes: list[str] = field(default_factory=list)  # those that the toolkit cannot build in int8

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(**json.loads(path.read_bytes()))

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)))
