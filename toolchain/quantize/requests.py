"""The arguments of the quantizer's steps."""

from pathlib import Path

from toolchain.engine.step import Request
from toolchain.records.codec import Files, Record, Symbol
from toolchain.records.cost import Pricing
from toolchain.records.files import EvalFiles, ModelFiles
from toolchain.records.reading import Reading, Scoring
from toolchain.records.scheme import QuantScheme

SO_FAR = "so-far/"  # where the search leaves a candidate that should learn


class Quantizing(Request):
    """A float model with its `quantize` table. It never holds the validation set or the gate."""

    model: ModelFiles
    samples: Path
    scheme: QuantScheme
    method: str | None = None
    float_layers: tuple[str, ...] = ()
    float_budget: float | None = None


class Calibrate(Request, worker=".workers.calibrate:calibrate"):
    """A float model to measure. It holds only as much of a scheme as changes the result, so most schemes share it."""

    model: ModelFiles
    samples: Path
    seed: int
    method: str | None
    steps: int
    longest_stride: int | None


class SearchOptions(Record, kw_only=True):
    """The settings by which a search judges and prices a candidate."""

    effort: str
    seed: int
    reading: Reading
    loss: Symbol
    metric: str | None  # the user's own
    pricing: Pricing
    host_first: bool  # what must not be rounded may go to the host, even where the target has float


class Searching(Request):
    """All that it takes to judge and to price a candidate."""

    model: ModelFiles
    samples: Path
    search: SearchOptions
    code: Files  # the user's decoder and metric
    labels: Path | None  # of the calibration set, for the user's metric


class Quantize(Quantizing, Searching, worker=".workers.quantize:quantize"):
    calibrated: Files  # what `Calibrate` wrote. Without it there is no search
    rewrites: bool
    yields_to_float: bool = False  # the float model is released if it is as fast, and then no search is needed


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
