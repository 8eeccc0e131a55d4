"""ONNX's convolution and Fourier transforms in numpy, for the steps that run on the host."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from toolchain.board.arrays import Array


def convolve(
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    strides: Sequence[int] = (),
    pads: Sequence[int] = (),
    dilations: Sequence[int] = (),
    group: int = 1,
    **_: object,
) -> Array:
    """Convolves along any number of axes. Raises ValueError for a convolution in groups."""
    if group != 1:
        raise ValueError("a convolution in groups is no step")
    axes = x.ndim - 2
    if any(pads):
        x = np.pad(x, [(0, 0), (0, 0), *zip(pads[:axes], pads[axes:])], "constant")
    kernel = weights.shape[2:]
    windows = _windows(x, kernel, strides=strides or [1] * axes, dilations=dilations or [1] * axes)
    columns = np.ascontiguousarray(windows).reshape(len(x), weights[0].size, -1)  # BLAS takes no overlapping view
    products = weights.reshape(len(weights), -1) @ columns
    if bias is not None:
        products = products + bias.reshape(-1, 1)
    return np.asarray(products.reshape(len(x), len(weights), *windows.shape[2 + axes :]))


def dft(x: Array, length: Array | None = None, axis: int = 1, inverse: int = 0, onesided: int = 0) -> Array:
    """Transforms along an axis. The last axis holds a real part, or a real and an imaginary one."""
    count = None if length is None else int(length.item())
    axis = axis % x.ndim
    values = _complex(x)
    if inverse:
        return _parts(np.fft.ifft(values, count, axis))
    if onesided:
        return _parts(np.fft.rfft(values.real, count, axis))
    return _parts(np.fft.fft(values, count, axis))


def stft(
    signal: Array, step: Array, window: Array | None = None, length: Array | None = None, onesided: int = 1
) -> Array:
    """Transforms each whole frame of a signal, and gives batch x frames x bins x 2."""
    if window is None:
        assert length is not None
        window = np.ones(int(length.item()), signal.dtype)
    parts = signal.reshape(len(signal), signal.shape[1], -1).transpose(0, 2, 1)
    windows = _windows(parts, window.shape, strides=[int(step.item())], dilations=[1])
    frames = windows.transpose(0, 3, 2, 1) * window[:, None]
    return dft(frames, axis=2, onesided=onesided)


def _windows(x: Array, kernel: Sequence[int], *, strides: Sequence[int], dilations: Sequence[int]) -> Array:
    """Returns a view of batch x channels x the places in a window x the windows, which copies nothing."""
    counts = []
    for size, taps, stride, dilation in zip(x.shape[2:], kernel, strides, dilations):
        reach = (taps - 1) * dilation + 1
        counts.append((size - reach) // stride + 1)
    within = [step * dilation for step, dilation in zip(x.strides[2:], dilations)]
    between = [step * stride for step, stride in zip(x.strides[2:], strides)]
    shape = (*x.shape[:2], *kernel, *counts)
    return as_strided(x, shape, (*x.strides[:2], *within, *between), writeable=False)


def _complex(x: Array) -> Array:
    """Joins the parts in double precision, in which every version of numpy transforms alike."""
    values = x[..., 0].astype(np.complex128)
    if x.shape[-1] == 2:
        values.imag = x[..., 1]
    return values


def _parts(values: Array) -> Array:
    return np.stack([values.real, values.imag], -1).astype(np.float32)
