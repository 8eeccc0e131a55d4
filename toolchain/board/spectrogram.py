"""Makes the spectrogram of a window of sound, as a manifest describes it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from toolchain.board.arrays import Array

# Slaney's mel scale is linear below 1000 Hz, and logarithmic above.
SLANEY_BEND = 1000.0
SLANEY_BEND_MEL = 15.0
SLANEY_LOG_STEP = np.log(6.4) / 27


class Description(NamedTuple):
    """The fields of `toolchain.records.sound.Spectrogram`."""

    padding: str
    frame: int
    step: int
    frames: int
    remove_dc: bool
    preemphasis: float
    taper: str
    fft: int
    power: int
    mel_scale: str
    mels: int
    low: float
    mel_triangles: str
    mel_norm: bool
    offset: float
    floor: float
    log: str
    peak_is_zero: bool
    dynamic_range: float
    coefficients: int
    dct: str
    mean: Sequence[float]
    std: Sequence[float]
    layout: str
    high: float | None = None
    tflite_micro: bool = False


class Spectrogram:
    """Turns each window into a spectrogram by itself. It computes in float64, which every numpy does alike."""

    def __init__(self, description: Description, rate: int) -> None:
        self._description = description
        self._taper = _taper(description.taper, description.frame)
        self._filters = None if description.mel_scale == "none" else _mel_filters(description, rate)

    def __call__(self, samples: Array) -> Array:
        """Returns a row for each frame, with a column for each band."""
        description = self._description
        frames = self._frames(samples.astype(np.float64))
        values = np.abs(np.fft.rfft(frames * self._taper, description.fft)) ** description.power
        if self._filters is not None:
            values = values @ self._filters
        values = self._compressed(values)
        if description.coefficients:
            values = values @ _cosines(description, bands=values.shape[1])
        return np.asarray((values - description.mean) / description.std)

    def _frames(self, samples: Array) -> Array:
        description = self._description
        starts = np.arange(description.frames) * description.step
        if description.padding != "none":
            margin = description.fft // 2
            samples = np.pad(samples, margin, "reflect" if description.padding == "reflect" else "constant")
            starts += (description.fft - description.frame) // 2  # a shorter frame lies in the transform's middle
        frames: Array = samples[starts[:, None] + np.arange(description.frame)]
        if description.remove_dc:
            frames = frames - frames.mean(axis=1, keepdims=True)
        if description.preemphasis:
            before = np.concatenate([frames[:, :1], frames[:, :-1]], axis=1)
            frames = frames - description.preemphasis * before
        return frames

    def _compressed(self, energies: Array) -> Array:
        description = self._description
        values: Array = np.maximum(energies + description.offset, description.floor)
        if description.log == "ln":
            values = np.log(values)
        elif description.log == "log10":
            values = np.log10(values)
        elif description.log == "decibels":
            values = 20 / description.power * np.log10(values)
        if description.peak_is_zero:
            values = values - values.max()
        if description.dynamic_range:
            values = np.maximum(values, values.max() - description.dynamic_range)
        return values


def _taper(name: str, length: int) -> Array:
    if name == "rectangular":
        return np.ones(length)
    is_periodic = name in ("hann", "hamming")
    period = length if is_periodic else length - 1
    cosine = np.cos(2 * np.pi * np.arange(length) / period)
    if name.startswith("hamming"):
        return np.asarray(0.54 - 0.46 * cosine)
    hann: Array = 0.5 - 0.5 * cosine
    return hann**0.85 if name == "povey" else hann


def _mel_filters(description: Description, rate: int) -> Array:
    """Returns the weight of each of the transform's bins in each triangular filter."""
    scale = description.mel_scale
    lowest, highest = _to_mel(np.array([description.low, description.high or rate / 2]), scale)
    corners = np.linspace(lowest, highest, description.mels + 2)
    corners_in_hertz = _to_hertz(corners, scale)
    bins = np.fft.rfftfreq(description.fft, 1 / rate)[:, None]
    if description.mel_triangles == "mel":
        bins = _to_mel(bins, scale)
    else:
        corners = corners_in_hertz

    rising = (bins - corners[:-2]) / (corners[1:-1] - corners[:-2])
    falling = (corners[2:] - bins) / (corners[2:] - corners[1:-1])
    weights: Array = np.minimum(rising, falling).clip(min=0)
    if description.mel_norm:
        weights *= 2 / (corners_in_hertz[2:] - corners_in_hertz[:-2])
    return weights


def _to_mel(hertz: Array, scale: str) -> Array:
    if scale == "htk":
        return np.asarray(2595 * np.log10(1 + hertz / 700))
    above = SLANEY_BEND_MEL + np.log(np.maximum(hertz / SLANEY_BEND, 1)) / SLANEY_LOG_STEP
    return np.where(hertz < SLANEY_BEND, hertz / SLANEY_BEND * SLANEY_BEND_MEL, above)


def _to_hertz(mels: Array, scale: str) -> Array:
    if scale == "htk":
        return np.asarray(700 * (10 ** (mels / 2595) - 1))
    above = SLANEY_BEND * np.exp((mels - SLANEY_BEND_MEL) * SLANEY_LOG_STEP)
    return np.where(mels < SLANEY_BEND_MEL, mels / SLANEY_BEND_MEL * SLANEY_BEND, above)


def _cosines(description: Description, *, bands: int) -> Array:
    """Returns the first columns of the DCT-II. HTK's differs from the orthonormal one only in its first."""
    angles = np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(description.coefficients))
    cosines: Array = np.sqrt(2 / bands) * np.cos(angles)
    if description.dct == "orthonormal":
        cosines[:, 0] /= np.sqrt(2)
    return cosines
