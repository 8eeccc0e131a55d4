"""The steps from a model to its RKNN file and its simulation, and what they tell each other."""

from dataclasses import field
from pathlib import Path
from typing import ClassVar, Literal

from toolchain.engine.step import Request
from toolchain.records.codec import Files, Json, Record
from toolchain.records.files import ModelFiles
from toolchain.targets.rknn.speed import Speed
from toolchain.validate.requests import Storing

# The first two take our int8 graph. The others are the toolkit's own work on the float one.
Route = Literal["hybrid", "qdq", "float16", "normal", "kl", "mmse"]


class Approach(Record, file="approach.json"):
    """All that it takes to build the same network again."""

    route: Route
    disabled_rules: list[str] = field(default_factory=list)
    float_nodes: list[str] = field(default_factory=list)  # those that the toolkit cannot build in int8


class Matching(Record, file="matching.json", kw_only=True):
    """Counts the tensors in the toolkit's table, on the hybrid route."""

    matched: int  # were found in our graph, and have our range
    widened: int  # are of the toolkit's own making, and have its range, widened


class Measure(Request, worker=".workers.statistics:measure"):
    """Measures what the toolkit needs to know of a quantized model."""

    EXTREMES: ClassVar[str] = "extremes.json"
    EXPECTED: ClassVar[str] = "expected.bin"

    model: ModelFiles
    calibration: Path | None


class ForChip(Request):
    """What every step that drives the toolkit is given."""

    model: ModelFiles
    calibration: Files
    chip: str
    config: Json  # the user's, for rknn.config


class Fuse(ForChip, worker=".workers.fusing:fuse"):
    """Does the first half of the hybrid route, which chips with the same NPU share."""


class Compile(ForChip, worker=".workers.compiler:compile_model"):
    """Compiles a model for one chip."""

    name: str
    fused: Files  # what `Fuse` wrote
    routes: list[Route]
    cpu_operators: tuple[str, ...] = ()
    all_int8: bool = False
    head_on_host: bool = False  # a detector's decoding moves to the tail first
    speed: Speed | None = None  # in place of the chip's own
    floats: Path | None = None  # the model before it was quantized, if `model` is not that


class CompileAlternative(Compile, worker=".workers.alternative:compile_alternative"):
    """Compiles in float16, where int8 would do too. If the toolkit fails, the result has no artifact.json."""


class Simulate(ForChip, Storing, worker=".workers.simulator:simulate"):
    """Runs samples in the simulator. Its `model` and `fused` are what the compiling step wrote."""

    fused: Files
    samples: Path
