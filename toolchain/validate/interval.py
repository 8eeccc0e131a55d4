"""How far a measured drop could be from the true one, given how few samples it was measured on."""

import numpy as np

from toolchain.validate.metrics.cases import Measure

RESAMPLES = 400


def drop_interval(floats: Measure, ours: Measure, samples: int) -> list[float]:
    """95%, by paired bootstrap: both models are scored on each of the same resampled sets."""
    random = np.random.default_rng(0)
    draws = (np.bincount(random.integers(samples, size=samples), minlength=samples) for _ in range(RESAMPLES))
    drops = np.array([floats.weighted(times) - ours.weighted(times) for times in draws])
    drops = drops[np.isfinite(drops)]  # a draw may hold no labelled object
    return [round(float(end), 4) + 0.0 for end in np.percentile(drops, [2.5, 97.5])] if len(drops) else [-1.0, 1.0]
