"""artifact.json: how to feed and read a compiled file, and where its layers run."""

from dataclasses import field
from typing import Literal

from toolchain.records.codec import Json, Record, unmistakable
from toolchain.records.contract import Color, Resize
from toolchain.records.cost import Timing
from toolchain.records.sound import Sound
from toolchain.records.state import State
from toolchain.records.tokens import Tokens


class ImageSpec(Record):
    width: int
    height: int
    color: Color
    resize: Resize
    interpolation: str
    antialias: bool
    crop_fraction: float | None = None
    anchor: str | None = None
    pad: int | None = None
    bits: int | None = None  # of a 16-bit file, so many become 0 to 255. None: all of them
    overlap: int | None = None  # pixels that neighbours share, where a picture is cut into several runs


class ArraySpec(Record):
    """How the source model takes an array with four axes, and so how a bundle does. The compiled file may differ."""

    shape: list[int]
    channels_last: bool


class Normalization(Record):
    scale: float
    mean: tuple[float, ...]
    std: tuple[float, ...]
    baked_in: bool


class Quantization(Record):
    scale: float
    zero_point: int
    dtype: str | None = None  # unless it is the tensor's


class TensorSpec(Record):
    name: str
    shape: list[int | None]
    dtype: str
    layout: Literal["NCHW", "NHWC"] | None = None
    image: ImageSpec | None = None
    normalization: Normalization | None = None
    quantization: Quantization | None = None
    transpose: list[int] | None = None  # which gives an output the float model's order of axes
    native: Quantization | None = None  # inside the accelerator
    array: ArraySpec | None = None
    from_host: bool | None = None  # it takes what a bundle's `host_spectrogram` computes
    sound: Sound | None = None
    state: State | None = None
    tokens: Tokens | None = None
    extra: Json = field(default_factory=dict)


class Software(Record):
    name: str
    version: str | int | None = None
    extra: Json = field(default_factory=dict)


class Estimates(Record):
    cycles: int
    weight_bytes: int | None
    internal_bytes: int | None


class ChipMapping(Record, kw_only=True):
    accelerated_mac_share: float | None = None  # None without an accelerator
    layers: int | None = None
    cpu_layers: list[str] | None = None
    float_layers: list[str] | None = None
    estimates: Estimates | None = None
    estimated_ms: float | None = unmistakable()  # the compiled file's time on its chip, without the host's work
    float16_ms: float | None = unmistakable()  # an estimate too, for the whole model in float16 on that chip
    timing: Timing | None = unmistakable()
    compilation: Json | None = None  # how the compiler was driven


class Interface(Record, kw_only=True):
    """What a program that uses the model relies on. Files are named from dist/."""

    file: str
    runtime: Software
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    segments: list[str] | None = None  # all its files, if they run one after the other
    host_pre: str | None = None  # ONNX files that the runtime runs before and after it
    host_post: str | None = None
    host_tail: str | None = None


class Artifact(ChipMapping, Interface, file="artifact.json", kw_only=True):
    precision: str
    float_mac_share: float
    holds: list[str] | None = None  # the models in a file that has several
    compiler: Software | None = None  # if the user installed it
    reproducible: bool = True
    unrunnable: str | None = None  # why a board would refuse it, which fails the gate unless one has run it
    miscompiled: str | None = None  # where it is known to compute something else than its model, which fails the gate
    setup: str | None = None  # how to install the runtime
    scripts_run_on: Literal["pc", "nothing"] | None = None  # the bundle's scripts, unless they run on the board
    extra: Json = field(default_factory=dict)  # the target's own fields


class RunInfo(Record, file="run.json"):
    """Beside a variant's outputs, or in their place."""

    note: str | None = None
    evidence: str | None = None  # in place of the variant's


def is_quantized(precision: str | None) -> bool:
    """Says whether a precision is one of whole numbers.

    A name that is not known counts, so that no spelling escapes the gate's limit on float layers.
    """
    return precision is not None and not precision.lower().startswith(("float", "bfloat", "fp", "bf"))
