from dataclasses import replace

import numpy as np

from toolchain.board.arrays import Array
from toolchain.kinds.embedding.workers.vectors import centred_cosines, unit
from toolchain.kinds.workers.checks import Check, alike
from toolchain.kinds.workers.metric import Measure, MetricInput

SAME_DIRECTION = 0.8
NEARLY_ONE = 0.999  # the mean cosine of the samples' embeddings to their centre
NEAR_CHANCE = 0.05  # of the way from chance to a perfect score
TURNED_AWAY, MOST_TURNED = 0.5, 0.01  # a cosine below which a sample is lost, and the share that may be


def score(data: MetricInput) -> Measure:
    rows = [(data.decode(case.outputs).ravel(), data.decode(case.reference).ravel(), case.label) for case in data.cases]
    ours, theirs, labels = (np.array(column) for column in zip(*rows, strict=True))
    ours, theirs = (np.nan_to_num(each.astype(np.float64), posinf=0, neginf=0) for each in (ours, theirs))
    agreement = centred_cosines(ours, theirs)
    kept = agreement >= TURNED_AWAY
    checks = [
        Check.of_mean("embeddings, direction", agreement, SAME_DIRECTION),
        Check.of_share("embeddings that still point their way", kept, 1 - MOST_TURNED),
    ]
    doubt = None
    if data.labelled:
        measure = Measure.of_means(recall1=labels[_neighbours(ours)] == labels, agreement=agreement)
        names, counts = np.unique(labels, return_counts=True)
        checks += alike(Check.of_mean(f"class {n}, direction", agreement[labels == n], SAME_DIRECTION) for n in names)
        checks += alike(
            Check.of_share(f"class {n}, embeddings that still point their way", kept[labels == n], 1 - MOST_TURNED)
            for n in names
        )
        chance = (counts * (counts - 1)).sum() / max(1, len(labels) * (len(labels) - 1))
        if len(names) > 1 and measure.headline < chance + NEAR_CHANCE * (1 - chance):
            doubt = f"The float model scores {measure.headline:.3f} recall, and chance would score {chance:.3f}."
    else:
        measure = Measure.of_means(agreement=agreement, same_neighbour=_neighbours(ours) == _neighbours(theirs))
        if np.linalg.norm(unit(theirs).mean(0)) > NEARLY_ONE:
            doubt = "The float model gives nearly one embedding for all samples."
    if not np.ptp(theirs, axis=0).any():
        doubt = "The float model gives one embedding for every sample."
    return replace(measure, checks=checks, doubt=doubt)


def _neighbours(vectors: Array) -> Array:
    directions = unit(vectors)
    nearest = []
    for position, vector in enumerate(directions):
        similarity = directions @ vector
        similarity[position] = -np.inf
        nearest.append(int(similarity.argmax()))
    return np.array(nearest)
