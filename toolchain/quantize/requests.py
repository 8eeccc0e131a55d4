from pathlib import Path
from typing import ClassVar

from toolchain.engine.step import Request
from toolchain.records.codec import Files, Symbol
from toolchain.records.files import EvalFiles, ModelFiles
from toolchain.records.reading import Reading, Scoring
from toolchain.records.scheme import QuantScheme


class Quantizing(Request):
    """With the model's `quantize` table. It never holds the validation set or the gate."""

    model: ModelFiles
    samples: Path
    scheme: QuantScheme
    method: str | None = None
    float_layers: tuple[str, ...] = ()
    float_budget: float | None = None


class Recovering(Request):
    """What it takes to judge a candidate."""

    model: ModelFiles
    samples: Path
    effort: str
    seed: int
    reading: Reading
    loss: Symbol
    code: Files
    metric: str | None  # the user's own
    labels: Path | None  # of the calibration set, for that


class Quantize(Quantizing, Recovering, worker=".workers.quantize:quantize"):
    recover: bool
    host_first: bool = False  # what must not be rounded goes to the host, even where the target has float


class Learn(Recovering, worker=".workers.learn:learn"):
    SO_FAR: ClassVar[str] = "so-far/"  # where the first step leaves its best candidate, if that is not good

    quantized: ModelFiles
    so_far: ModelFiles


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
