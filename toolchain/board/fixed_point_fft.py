"""A real FFT in 16-bit fixed point. It rounds where KISS FFT does, and so gives the bits that firmware does.

The complex numbers here hold integers. A double has room for all their products, so the arithmetic is exact.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from toolchain.board.arrays import Array

FRACTION = 2.0**15
ALMOST_ONE = 32767


def real_fft(frames: Array) -> Array:
    """Returns the spectrum of each row of int16 samples, divided by the row's length.

    That length must be twice a power of 4. The first and the last bin are left at zero, since no mel band has them.
    """
    # The even samples go in as real parts and the odd ones as imaginary parts, and are told apart afterwards.
    packed = _complex_fft(frames[:, 0::2] + 1j * frames[:, 1::2])
    size = packed.shape[1]
    low = np.arange(1, size // 2 + 1)
    high = size - low
    own = _divided(packed[:, low], 2)
    mirrored = _divided(packed[:, high].conj(), 2)
    of_even = own + mirrored
    of_odd = _product(own - mirrored, _rotation(low / (2 * size) + 0.25))

    spectrum = np.zeros((len(frames), size + 1), complex)
    spectrum[:, low] = _floor((of_even + of_odd) / 2)
    spectrum[:, high] = _floor((of_even - of_odd).conj() / 2)
    return spectrum


def _complex_fft(values: Array) -> Array:
    """Transforms the last axis by decimation in time, four ways at each stage. Every stage divides by 4."""
    size = values.shape[-1]
    if size == 1:
        return values
    every_fourth = values.reshape(*values.shape[:-1], size // 4, 4).swapaxes(-1, -2)
    parts = _divided(_complex_fft(every_fourth), 4)
    turned = _product(parts[..., 1:, :], _twiddles(size))

    even_sum = parts[..., 0, :] + turned[..., 1, :]
    even_difference = parts[..., 0, :] - turned[..., 1, :]
    odd_sum = turned[..., 0, :] + turned[..., 2, :]
    odd_difference = 1j * (turned[..., 0, :] - turned[..., 2, :])
    quarters = [
        even_sum + odd_sum,
        even_difference - odd_difference,
        even_sum - odd_sum,
        even_difference + odd_difference,
    ]
    return np.concatenate(quarters, axis=-1)


@lru_cache(maxsize=None)
def _twiddles(size: int) -> Array:
    return _rotation(np.outer([1, 2, 3], np.arange(size // 4)) / size)


def _rotation(turns: Array) -> Array:
    """Returns the fixed-point factors that turn a number clockwise by these fractions of a circle."""
    return _nearest(ALMOST_ONE * np.exp(-2j * np.pi * turns))


def _divided(values: Array, divisor: int) -> Array:
    return _nearest(values * (ALMOST_ONE // divisor / FRACTION))


def _product(values: Array, factors: Array) -> Array:
    return _nearest(values * factors / FRACTION)


def _nearest(values: Array) -> Array:
    """Rounds both parts of each number, with ties upwards."""
    return _floor(values + (0.5 + 0.5j))


def _floor(values: Array) -> Array:
    parts = np.ascontiguousarray(values).view(np.float64)
    return np.asarray(np.floor(parts)).view(complex)
