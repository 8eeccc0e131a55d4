"""The headroom that a tensor's channels keep for unseen samples."""

import numpy as np
import pytest

from toolchain.quantize.workers.extremes import MOST_HEADROOM, Extremes


def summed_up(samples):
    extremes = Extremes()
    for sample in samples:
        extremes.add(low=sample.min(1), high=sample.max(1), pixels=sample.shape[1])
    return extremes, extremes.headroom(samples.mean((0, 2)))


@pytest.mark.parametrize("seed", range(3))
def test_steady_channels_need_little_however_uneven_and_rarely_firing_ones_much(seed):
    random = np.random.default_rng(seed)
    sizes = np.geomspace(1, 100, 64)[:, None]
    steady = random.normal(size=(48, 64, 400)) * sizes
    extremes, headroom = summed_up(steady)
    np.testing.assert_array_equal(extremes.high, steady.max((0, 2)))
    np.testing.assert_array_equal(extremes.low, steady.min((0, 2)))
    assert 1 <= headroom < 1.3
    assert 2 < summed_up(np.exp(2 * random.normal(size=(48, 64, 1))))[1] <= MOST_HEADROOM


def test_one_sample_or_a_constant_gives_no_headroom():
    assert summed_up(np.arange(8.0).reshape(1, 2, 4))[1] == 1
    assert summed_up(np.ones((5, 2, 4)))[1] == 1
