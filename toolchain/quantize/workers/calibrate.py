"""The step that measures a float model once, for every scheme and every chip."""

from collections.abc import Mapping
from pathlib import Path

from toolchain.data.workers.tensor_file import TensorFile, write_tensors
from toolchain.onnx_graph.files import read_model
from toolchain.onnx_graph.index import with_shapes
from toolchain.onnx_graph.rewrites.recurrent import unrolled
from toolchain.onnx_graph.rewrites.strides import with_short_strides
from toolchain.quantize.requests import Calibrate
from toolchain.quantize.workers.calibration import Calibration
from toolchain.quantize.workers.range_choice import ChosenRange, chosen_ranges
from toolchain.quantize.workers.samples import split_samples
from toolchain.quantize.workers.statistics import Channels
from toolchain.records.codec import Files, Record

CHANNELS = "channels.bin"
PARTS = ("low", "high", "mean", "headroom", "axis")


class Ranges(Record, file="ranges.json", kw_only=True):
    """The ranges of a float model's tensors, from which a search starts."""

    plain: dict[str, tuple[float, float]]  # by the user's `method`, or min-max
    chosen: dict[str, ChosenRange]  # by the calibrator that suits each tensor best


def calibrate(out: Path, request: Calibrate) -> str:
    """Writes the ranges and the channels of every tensor that may be rounded."""
    samples = split_samples(request.samples, request.model.contract, request.seed, model=request.model.onnx)
    if samples is None:
        Ranges(plain={}, chosen={}).save(out)
        return "too few samples to hold any apart"
    floats = with_short_strides(with_shapes(read_model(request.model.onnx)), request.longest_stride)
    floats = unrolled(floats)  # which keeps every tensor, so a scheme that leaves an LSTM whole is served too
    method = request.method or "minmax"
    calibration = Calibration(floats, samples.fitting, inside_layers=request.method is not None)
    chosen = chosen_ranges(floats, calibration.statistics, steps=request.steps, method=request.method)
    Ranges(plain=calibration.ranges(method), chosen=chosen).save(out)
    _write_channels(out, {name: each.channels for name, each in calibration.statistics.items()})
    return f"{len(calibration.statistics)} tensors, on {len(samples.fitting)} samples"


def read_channels(files: Files) -> dict[str, Channels]:
    """Reads the channels that `calibrate` measured, by tensor."""
    low, high, mean, headroom, axis = TensorFile(files[CHANNELS])
    return {
        name: Channels(
            low=low[name],
            high=high[name],
            mean=mean[name],
            headroom=float(headroom[name]),
            axis=int(axis[name]),
        )
        for name in low
    }


def _write_channels(out: Path, channels: Mapping[str, Channels]) -> None:
    rows = ({name: getattr(each, part) for name, each in channels.items()} for part in PARTS)
    write_tensors(out / CHANNELS, list(channels), len(PARTS), rows)
