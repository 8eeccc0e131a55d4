from pathlib import Path

from toolchain.engine.step import Request
from toolchain.records.codec import Files, Symbol
from toolchain.records.cost import Pricing
from toolchain.records.files import EvalFiles, ModelFiles
from toolchain.records.reading import Reading, Scoring
from toolchain.records.scheme import QuantScheme

SO_FAR = "so-far/"  # where the search leaves a candidate that should learn


class Quantizing(Request):
    """With the model's `quantize` table. It never holds the validation set or the gate."""

    model: ModelFiles
    samples: Path
    scheme: QuantScheme
    method: str | None = None
    float_layers: tuple[str, ...] = ()
    float_budget: float | None = None


class Calibrate(Request, worker=".workers.calibrate:calibrate"):
    """It holds only as much of a scheme as changes its result, so that most schemes share it."""

    model: ModelFiles
    samples: Path
    seed: int
    method: str | None
    steps: int
    longest_stride: int | None


class Searching(Request):
    """What it takes to judge and to price a candidate."""

    model: ModelFiles
    samples: Path
    effort: str
    seed: int
    reading: Reading
    loss: Symbol
    code: Files
    metric: str | None  # the user's own
    labels: Path | None  # of the calibration set, for that
    pricing: Pricing
    host_first: bool  # what must not be rounded may go to the host, even where the target has float


class Quantize(Quantizing, Searching, worker=".workers.quantize:quantize"):
    calibrated: Files  # what `Calibrate` wrote. Without it there is no search
    rewrites: bool


class Learn(Request, worker=".workers.learn:learn"):
    model: ModelFiles  # the encodings to start from, and the contract
    samples: Path
    seed: int


class FinishFront(Searching, worker=".workers.quantize:finish_front"):
    earlier: Files  # the front that `Quantize` wrote, with its points
    so_far: ModelFiles
    learned: Files


class QuantizeTuned(Quantizing, worker=".workers.tuning:quantize_tuned"):
    tuning_samples: Path
    data: EvalFiles
    scoring: Scoring
    relative: float | None
    absolute: float | None
    max_trials: int


class CompleteQat(Request, worker=".workers.qat:complete"):
    model: ModelFiles
    scheme: QuantScheme
