"""Draws models that begin with a spectrogram, spelt in the ways that exporters spell one."""

import numpy as np

from kit.generator.sketch import Sketch

LENGTH = 512
SPELLINGS = ("conv", "two_convs", "matmul", "basis_first", "stft", "dft", "pytorch")


def sketch(seed, spelling):
    return Sketch(seed, (1, LENGTH), opset=20 if spelling == "dft" and seed % 2 else 17)


def powers(g, spelling):
    """Adds a power spectrogram of the input, as 1 x frames x bins."""
    size = g.pick(64, 100, 128)
    hop = g.pick(32, 40)
    window = g.pick(np.hanning(size), np.hamming(size), np.ones(size), np.pad(np.hanning(size - 24), 12))
    angles = 2 * np.pi * np.outer(np.arange(size // 2 + 1), np.arange(size)) / size
    cosines = np.cos(angles) * window
    sines = -np.sin(angles) * window
    x = g.op("Pad", "x", [0, 16, 0, 16], mode="reflect") if g.maybe() else "x"
    starts = np.arange(0, g.shape(x)[1] - size + 1, hop)
    frames = g.op("Gather", x, starts[:, None] + np.arange(size), axis=1)

    if spelling in ("stft", "pytorch", "dft"):
        if spelling == "pytorch":  # which leaves off the signal's last axis
            spectrum = g.op("STFT", x, np.int64(hop), window, np.int64(size))
        elif spelling == "stft":
            spectrum = g.op("STFT", g.op("Unsqueeze", x, [2]), np.int64(hop), window)
        else:
            windowed = g.op("Unsqueeze", g.op("Mul", frames, window), [3])
            if g.opset >= 20:
                spectrum = g.op("DFT", windowed, "", np.int64(2), onesided=1)
            else:
                spectrum = g.op("DFT", windowed, axis=2, onesided=1)
        return g.along("ReduceSumSquare", spectrum, [3], keepdims=0)
    if spelling == "conv":
        both = g.op("Conv", g.op("Unsqueeze", x, [1]), np.concatenate([cosines, sines])[:, None], strides=[hop])
        parts = g.split(g.transpose(both, 0, 2, 1), [len(sines)] * 2, 2)
    elif spelling == "two_convs":
        signal = g.op("Unsqueeze", x, [1])
        parts = [g.transpose(g.op("Conv", signal, each[:, None], strides=[hop]), 0, 2, 1) for each in (cosines, sines)]
    elif spelling == "matmul":
        parts = [g.op("MatMul", frames, each.T) for each in (cosines, sines)]
    else:
        columns = g.transpose(frames, 0, 2, 1)
        parts = [g.transpose(g.op("MatMul", each, columns), 0, 2, 1) for each in (cosines, sines)]
    squares = [g.op("Pow", each, 2.0) if g.maybe() else g.op("Mul", each, each) for each in parts]
    return g.op("Add", *squares)


def log_mels(g, power, bands=20):
    bins = g.shape(power)[2]
    centres = np.linspace(0, bins - 1, bands + 2)
    bank = (1 - np.abs(np.arange(bins)[:, None] - centres[1:-1]) / centres[1]).clip(min=0)
    mels = g.op("MatMul", g.op("Sqrt", power) if g.maybe() else power, bank)
    return g.op("Log", g.op("Add", mels, 1e-3) if g.maybe() else g.op("Max", mels, 1e-3))


def network(g, features, classes=8):
    """Adds two learned layers over 1 x frames x features, and returns their 1 x classes."""
    width = g.shape(features)[2]
    x = g.transpose(features, 0, 2, 1)
    x = g.op("Relu", g.op("Conv", x, g.weights(x, (32, width, 3), 3 * width), g.bias(32)))
    x = g.along("ReduceMean", x, [2], keepdims=0)
    return g.op("Gemm", x, g.weights(x, (classes, 32), 32), g.bias(classes), transB=1)
