"""The arguments and the records of the steps that make and check a plain TFLite file."""

from dataclasses import field
from pathlib import Path

from toolchain.engine.step import Request
from toolchain.records.artifact import TensorSpec
from toolchain.records.codec import Files, Record
from toolchain.records.files import ModelFiles
from toolchain.targets.requests import RunSamples
from toolchain.validate.requests import Storing

PLAIN = "model.tflite"
LARGEST_WEIGHT = 127  # either way from zero


class Lower(Request, worker=".workers.conversion.lowering:lower"):
    model: ModelFiles
    original: Path | None  # the source, if that is a full-integer TFLite file
    ends: str | None  # the type that the user wants for the inputs and outputs
    strict: bool = False  # the source is kept only if the oldest readers can read it


class Convert(Request, worker=".workers.conversion.converter:convert"):
    model: ModelFiles
    calibration: Path | None
    ends: str


class Trace(Convert, worker=".workers.conversion.tracing:trace"):
    samples: Path


class RunFew(Request, worker=".workers.litert:run_few"):
    model: Path
    ends: Path
    samples: Path


class Compare(Request, worker=".workers.comparison:compare"):
    int8: ModelFiles
    samples: Path
    run: Files
    trace: Files = field(default_factory=dict)


class Locate(Compare, worker=".workers.comparison:locate"):
    name: str


class RunPlain(RunSamples, Storing, worker=".workers.litert:run_plain"):
    reference_kernels: bool = False


class Scales(Record, file="scales.json", kw_only=True):
    """What the converter is told of the encodings, beside a float graph that holds the rounded constants."""

    ranges: dict[str, tuple[float, float]]  # by tensor
    fused: list[str]  # tensors inside a layer, which need none
    weights: dict[str, list[float]]  # each output channel's scale, for the constants where it would choose another


class Ends(Record, file="ends.json", kw_only=True):
    """How a TFLite file is fed and read."""

    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    stateful: bool | None = None  # it has variable tensors, which are reset before each run
