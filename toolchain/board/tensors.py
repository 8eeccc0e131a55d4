"""Feeds a compiled file and reads its outputs, from nothing but its entry in the manifest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Mapping, NamedTuple

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.entries import ModelEntry, TensorEntry

LEVELS = np.arange(256, dtype=np.uint8)  # of a pixel


class Stored(NamedTuple):
    """An output as the runtime gave it. With a `scale`, its values are integers that stand for real numbers."""

    values: Array
    scale: float | None = None
    zero_point: int = 0

    def real(self, part: Array) -> Array:
        """Gives the real numbers that some of its values stand for."""
        if self.scale is None:
            return part
        real = part.astype(np.float32)
        real -= self.zero_point
        real *= np.float32(self.scale)
        return real

    def least(self, threshold: float) -> Any:
        """Gives a stored value below which none stands for as much as `threshold`, which may be infinite.

        A few values that reach it may still fall short. It has the values' own type, so comparing converts none.
        """
        if self.scale is None:
            return threshold
        limits = np.iinfo(self.values.dtype)
        level = min(max(threshold / self.scale + self.zero_point, limits.min), limits.max)
        return self.values.dtype.type(level // 1)


class Outputs(Mapping[str, Array]):
    """A compiled file's outputs by name, with the values and the layout that the float model gives them.

    Nothing is copied, and an output's integers become real numbers only if it is asked for as a whole.
    """

    def __init__(self, artifact: ModelEntry, given: Sequence[Any]) -> None:
        specs = artifact["outputs"]
        if len(given) != len(specs):
            raise ValueError(f"the runtime gave {len(given)} outputs, not {len(specs)}")
        self._stored = {spec["name"]: _as_stored(spec, values) for spec, values in zip(specs, given)}
        self._real: Tensors = {}

    def stored(self, name: str) -> Stored:
        return self._stored[name]

    def __getitem__(self, name: str) -> Array:
        if name not in self._real:
            output = self._stored[name]
            self._real[name] = output.real(output.values)
        return self._real[name]

    def __contains__(self, name: object) -> bool:
        return name in self._stored

    def __iter__(self) -> Iterator[str]:
        return iter(self._stored)

    def __len__(self) -> int:
        return len(self._stored)


def stored(outputs: Mapping[str, Array], name: str) -> Stored:
    """Gives one output without converting it, whether or not these come straight from a runtime."""
    return outputs.stored(name) if isinstance(outputs, Outputs) else Stored(outputs[name])


def prepare(artifact: ModelEntry, sample: Mapping[str, Array]) -> list[Any]:
    """Gives the file's inputs, in order. An image comes as uint8 NHWC pixels, resized and in its colour order."""
    return [_prepared(spec, sample[spec["name"]]) for spec in artifact["inputs"]]


def restore(artifact: ModelEntry, outputs: Sequence[Any]) -> Tensors:
    """Gives the file's outputs by name as the float model would, in arrays that no later run can overwrite."""
    return {name: np.array(values) for name, values in Outputs(artifact, outputs).items()}


def graph_shape(spec: TensorEntry) -> list[int]:
    """Returns an input's shape in the imported graph, where the compiled file may have its channels last."""
    if spec.get("layout") != "NHWC":
        return spec["shape"]
    batch, height, width, channels = spec["shape"]
    return [batch, channels, height, width]


def _prepared(spec: TensorEntry, values: Any) -> Array:
    if "normalization" not in spec:
        if spec.get("layout") == "NHWC":
            values = values.transpose(0, 2, 3, 1)
        return _in_its_type(spec, values)
    if spec["layout"] == "NCHW":
        values = values.transpose(0, 3, 1, 2)
    shift = None
    if "quantization" in spec and values.dtype == np.uint8:
        shift = _shift_of(spec)
    if shift is not None:
        shifted: Array = values.astype(spec["dtype"], order="C")
        shifted += shift
        return shifted
    return _in_its_type(spec, _normalised(spec, values))


def _normalised(spec: TensorEntry, pixels: Array) -> Array:
    """Applies scale, mean and deviation to pixels in the input's layout, with the roundings of the gate's samples."""
    rule = spec["normalization"]
    if rule["baked_in"]:
        return pixels
    values = pixels.astype(np.float32, order="C")
    if rule["scale"] != 1:
        values *= np.float32(rule["scale"])
    if any(each != 0 for each in rule["mean"]):
        values -= _by_channel(spec, rule["mean"], values)
    if any(each != 1 for each in rule["std"]):
        values /= _by_channel(spec, rule["std"], values)
    return values


def _by_channel(spec: TensorEntry, numbers: Sequence[float], values: Array) -> Array:
    """Shapes a number for each channel so that it broadcasts along whole rows. numpy is slow along an axis of three."""
    column = np.array(numbers, np.float32)
    if spec["layout"] == "NCHW":
        return column.reshape(-1, 1, 1)
    return np.tile(column, (values.shape[2], 1))


def _shift_of(spec: TensorEntry) -> Any:
    """Gives the number by which normalising and quantizing move a pixel, if that is all they do. It usually is."""
    axis = 1 if spec["layout"] == "NCHW" else 3
    every_level = np.moveaxis(np.tile(LEVELS, (1, spec["shape"][axis], 1, 1)), 1, axis)
    quantized = _in_its_type(spec, _normalised(spec, every_level))
    shift = quantized.flat[0]
    moves = quantized.astype(np.int64) - every_level
    return shift if (moves == shift).all() else None


def _in_its_type(spec: TensorEntry, values: Any) -> Array:
    """Converts real values to the input's type, and quantizes them if it holds integers on a grid."""
    if "quantization" in spec:
        grid = spec["quantization"]
        limits = np.iinfo(spec["dtype"])
        values = np.asarray(values / np.float32(grid["scale"]))
        np.rint(values, out=values)
        values += grid["zero_point"]
        values.clip(limits.min, limits.max, out=values)
    return np.asarray(values, spec["dtype"], order="C")


def _as_stored(spec: TensorEntry, given: Any) -> Stored:
    """Gives an output the float model's shape and order of axes, without converting its values."""
    values = np.asarray(given)
    grid = spec.get("quantization")
    if "native" in spec and values.dtype == np.int8 and spec["dtype"] != "int8":  # as the accelerator made them
        grid = spec["native"]
    else:
        values = values.astype(spec["dtype"], copy=False)
    if None not in spec["shape"]:
        values = values.reshape(spec["shape"])
    if "transpose" in spec:
        values = values.transpose(spec["transpose"])
    if grid is None:
        return Stored(values)
    return Stored(values, scale=grid["scale"], zero_point=int(grid["zero_point"]))
