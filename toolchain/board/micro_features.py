"""The audio front end of TensorFlow Lite Micro, on whose features microWakeWord's models are trained.

It is a mel spectrogram in integers, from which the steady noise of each band is subtracted. Each band is then divided
by a power of its noise (per-channel amplitude normalisation, or PCAN), and its logarithm is taken. Every step rounds as
the C library does, so firmware that uses that library feeds the model what the gate did.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.fixed_point_fft import real_fft
from toolchain.board.spectrogram import Description

FFT_SIZE = 512
WEIGHT_BITS = 12  # of the window, and of the mel bands
CORRECTION_BITS = 3  # by which the FFT's division and the bands' weights together have shrunk an amplitude

NOISE_BITS = 10  # that the estimate of the noise has beyond those of an amplitude
RATE_BITS = 14
SMOOTHING = (0.025, 0.06)  # how much of each frame enters that estimate, in even and in odd bands
LEAST_REMAINING = 0.05  # of an amplitude, once the noise is subtracted

PCAN_STRENGTH = 0.95
PCAN_OFFSET = 80.0
GAIN_BITS = 21
SNR_BITS = 12
PCAN_OUTPUT_BITS = 6

LOG_BITS = 16
LOG_SEGMENT_BITS = 7
LOG_OUTPUT_BITS = 6
FEATURE_SCALE = 10 / 256  # from the library's integers to the values that the models take


class MicroFeatures:
    """The front end of one recording, whose noise it remembers from window to window."""

    def __init__(self, description: Description, *, rate: int, hop: int) -> None:
        self._window = _hann_window(description.frame)
        self._bands = _mel_bands(rate, description.mels, description.low, description.high or rate / 2)
        self._smoothing = (np.resize(SMOOTHING, description.mels) * 2**RATE_BITS).astype(np.int64)
        starts = np.arange(description.frames) * description.step
        self._frames = starts[:, None] + np.arange(description.frame)  # the places of their samples in a window
        self._new_frames = hop // description.step
        self._noise = np.zeros(description.mels, np.int64)
        self._shared = np.zeros((0, description.mels), np.float32)  # the last window's frames that the next has too

    def __call__(self, samples: Array) -> Array:
        """Returns a row for each frame of the recording's next window, with a column for each band."""
        unseen = samples[self._frames[len(self._shared) :]]
        amplitudes = self._amplitudes(np.rint(unseen * 32768.0).clip(-32768, 32767).astype(np.int64))
        noise = self._follow_noise(amplitudes)
        normalised = _pcan(_without_noise(amplitudes, noise), noise)
        new = _logarithm(normalised << CORRECTION_BITS) * FEATURE_SCALE
        features = np.concatenate([self._shared, new.astype(np.float32)])
        self._shared = features[self._new_frames :].copy()
        return features

    def _amplitudes(self, samples: Array) -> Array:
        """Returns each frame's amplitude in each mel band."""
        windowed = ((samples * self._window) >> WEIGHT_BITS).astype(np.int16)
        # A quiet frame is amplified for the FFT, so that it has all 15 bits.
        shifts = 15 - _bit_length(np.abs(windowed).max(axis=1, keepdims=True))
        amplified = np.zeros((len(samples), FFT_SIZE), np.int16)
        amplified[:, : samples.shape[1]] = windowed << shifts

        spectrum = real_fft(amplified)
        energies = (spectrum.real**2 + spectrum.imag**2) @ self._bands
        roots = np.rint(np.sqrt(energies)).astype(np.int64)
        roots[(energies < 2**32) & (roots == 2**16)] -= 1  # The root of a 32-bit number is kept to 16 bits.
        return np.asarray(roots >> shifts)

    def _follow_noise(self, amplitudes: Array) -> Array:
        """Returns the running average of each band after each frame."""
        arriving = (amplitudes << NOISE_BITS) * self._smoothing
        kept = 2**RATE_BITS - self._smoothing
        noise = np.empty_like(amplitudes)
        for number, frame in enumerate(arriving):
            self._noise = (frame + self._noise * kept) >> RATE_BITS
            noise[number] = self._noise
        return noise


def _hann_window(length: int) -> Array:
    """Returns the window's weights. They are worked out in single precision, in which one rounds the other way."""
    step = np.float32(2 * np.pi) / np.float32(length)
    angles = step * (np.arange(length, dtype=np.float32) + 0.5)
    cosines = np.cos(angles, dtype=np.float64).astype(np.float32)
    return _fixed_point(0.5 - 0.5 * cosines, WEIGHT_BITS)


def _mel_bands(rate: int, bands: int, low: float, high: float) -> Array:
    """Returns the weight of each bin of the FFT in each band. The bands are triangles on the mel scale.

    The library works these out with the platform's `log1pf`, so a few of its weights may round the other way.
    """
    bin_width = rate / FFT_SIZE
    corners, spacing = np.linspace(_mel(low), _mel(high), bands + 2, retstep=True)
    mels = _mel(np.arange(FFT_SIZE // 2 + 1) * bin_width)
    distances = np.abs(mels[:, None] - corners[1:-1]) / spacing
    weights = _fixed_point((1 - distances).clip(min=0), WEIGHT_BITS)
    first_bin = int(low / bin_width + 1.5)
    weights[:first_bin] = 0
    return np.asarray(weights, np.float64)


def _mel(hertz: Array | float) -> Array:
    return np.asarray(1127 * np.log1p(np.divide(hertz, 700)))


def _without_noise(amplitudes: Array, noise: Array) -> Array:
    subtracted = ((amplitudes << NOISE_BITS) - noise) >> NOISE_BITS
    least = (amplitudes * int(LEAST_REMAINING * 2**RATE_BITS)) >> RATE_BITS
    return np.asarray(np.maximum(subtracted, least))


def _pcan(amplitudes: Array, noise: Array) -> Array:
    """Turns amplitudes into ratios to the noise. A ratio below 2 is squared, which holds it down."""
    ratios = (amplitudes * _gains(noise)) >> (GAIN_BITS - CORRECTION_BITS - SNR_BITS)
    squared = ratios**2 >> (2 + 2 * SNR_BITS - PCAN_OUTPUT_BITS)
    linear = (ratios >> (SNR_BITS - PCAN_OUTPUT_BITS)) - 2**PCAN_OUTPUT_BITS
    return np.asarray(np.where(ratios < 2 << SNR_BITS, squared, linear))


def _gains(noise: Array) -> Array:
    """Returns the gain for each estimate of noise, from a parabola through three exact gains in its octave."""
    octaves = _bit_length(noise)
    exact = _exact_gains()
    start = exact[0, octaves]
    middle = exact[1, octaves]
    end = exact[2, octaves]
    slope = 4 * (middle - start) - (end - start)
    curvature = (end - start) - slope
    along = ((noise << 11) >> octaves) & 1023  # The ten bits after the leading one say how far into the octave it is.
    rise = (((curvature * along) >> 5) + (slope << 5)) * along
    return np.asarray(start + ((rise + 2**14) >> 15))


@lru_cache(maxsize=None)
def _exact_gains() -> Array:
    """Returns the gains at the start, the middle and the end of each octave of noise, by its bit length."""
    starts = 2 ** np.arange(33, dtype=np.int64) // 2
    noise = np.stack([starts, starts + starts // 2, 2 * starts]) / 2 ** (NOISE_BITS - CORRECTION_BITS)
    return _fixed_point((noise + PCAN_OFFSET) ** -PCAN_STRENGTH, GAIN_BITS)


def _logarithm(values: Array) -> Array:
    """Returns natural logarithms with LOG_OUTPUT_BITS of fraction, and 0 for the logarithm of 0."""
    values = values.clip(min=1)
    exponents = _bit_length(values) - 1
    mantissas = ((values << LOG_BITS) >> exponents) - 2**LOG_BITS

    # The mantissa is nearly its own binary logarithm. A table holds what is missing at the start of each segment.
    missing = _missing_from_mantissas()
    segments, within = np.divmod(mantissas, 2 ** (LOG_BITS - LOG_SEGMENT_BITS))
    interpolated = missing[segments] + ((np.diff(missing)[segments] * within) >> LOG_BITS)
    binary = (exponents << LOG_BITS) + mantissas + interpolated

    half = 2 ** (LOG_BITS - 1)
    natural = (binary * _fixed_point(np.log(2), LOG_BITS) + half) >> LOG_BITS
    return np.asarray(((natural << LOG_OUTPUT_BITS) + half) >> LOG_BITS)


@lru_cache(maxsize=None)
def _missing_from_mantissas() -> Array:
    starts = np.linspace(0, 1, 2**LOG_SEGMENT_BITS + 1)
    return _fixed_point(np.log2(1 + starts) - starts, LOG_BITS)


def _fixed_point(values: Array, bits: int) -> Array:
    return np.asarray(np.floor(values * 2**bits + 0.5), np.int64)


def _bit_length(values: Array) -> Array:
    _, exponents = np.frexp(values.astype(np.float64))
    return np.asarray(exponents, np.int64)
