from dataclasses import field
from pathlib import Path

from toolchain.engine.step import Request
from toolchain.records.codec import Files, Record, Symbol
from toolchain.records.files import EvalFiles, FileSet, ModelFiles
from toolchain.records.front import Front
from toolchain.records.reading import Reading, Scoring
from toolchain.records.score import Fallback, SourceTraits
from toolchain.sources.requests import Load

WHOLE_SAMPLES = 4  # that are stored beside the digests, for self-tests and for trying a decoder


class Limits(Record, kw_only=True):
    """A model's `gate` table."""

    max_drop: float | None = None
    min_agreement: float | None = None
    max_float_share: float = 0.5
    min_accelerated_share: float = 0.5
    max_ms: float | None = None  # for this variant
    require_decisive: bool = False
    allow_undecided: bool = False
    allow_weak_reference: bool = False
    allow_unmeasured: bool = False


class ApplyGate(Request, worker=".workers.gate:apply_gate"):
    run: Files  # outputs.bin or run.json, or both
    variant: FileSet  # artifact.json, and the tail.onnx and recovery.json of the model that it was made from
    data: EvalFiles
    examined: Path  # any doubt of the float model
    scoring: Scoring
    evidence: str | None
    gate: Limits
    source: SourceTraits = SourceTraits()
    front: Front | None = None  # these four only go into the score
    point: str | None = None
    fallback: Fallback | None = None
    float16_obstacle: str | None = None


class DoubtFloatModel(Request, worker=".workers.doubting:doubt_float_model"):
    data: EvalFiles
    model: FileSet  # the float model.onnx and its tail.onnx, where there are any
    samples: Path
    images: Files  # the samples' files, if they are labelled images
    scoring: Scoring
    movement: Symbol | None = None  # the task's check that its answers move with the image


class FindLevels(Request, worker=".workers.levels:find_levels"):
    model: Path
    data: EvalFiles  # without a reference
    samples: Path
    reading: Reading
    finder: Symbol  # the task's


class ProbeImport(Load, worker=".workers.probe:probe_import"):
    imported: ModelFiles
    samples: Path
    fed_samples: Path | None = None  # the first of those, before the host made a spectrogram of them


class Storing(Request):
    """The fields of a step that stores a dataset's outputs. With a `reading`, it stores their digests."""

    reading: Reading | None = None
    read_with: Files = field(default_factory=dict)  # the whole model's contract.json, and any tail.onnx
    whole: int = WHOLE_SAMPLES


class RunOnnx(Storing, worker=".workers.infer:run_onnx"):
    model: Path
    contract: Path
    samples: Path
    source_layout: bool = False  # the model takes NHWC again wherever its source did
    plain: bool = False  # in a session with no option that changes its arithmetic, as a user would open it


class RunTflite(Storing, worker=".workers.infer_tflite:run_tflite"):
    model: ModelFiles
    samples: Path


class Enlarge(Request, worker=".workers.batching:enlarge"):
    model: ModelFiles
    samples: Path
    name: str
    batch: int
