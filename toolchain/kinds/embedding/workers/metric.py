"""Whether embeddings keep their direction, and still find their like."""

from dataclasses import replace

import numpy as np

from toolchain.board.arrays import Array
from toolchain.kinds.embedding.workers.vectors import centred_cosines, unit
from toolchain.kinds.workers.checks import Check, alike
from toolchain.kinds.workers.metric import Measure, MetricInput

SAME_DIRECTION = 0.8
NEARLY_ONE = 0.999  # the mean cosine of the samples' embeddings to their centre
NEAR_CHANCE = 0.05  # of the way from chance to a perfect score
TURNED_AWAY = 0.5  # the cosine below which a sample is lost
MOST_TURNED = 0.01  # the share of samples that may be lost


def score(data: MetricInput) -> Measure:
    """Measures how often the nearest neighbour has the same label, or without labels the cosine to the float model."""
    our_rows = []
    float_rows = []
    label_rows = []
    for case, our_answer, float_answer in data.decoded():
        our_rows.append(our_answer.ravel())
        float_rows.append(float_answer.ravel())
        label_rows.append(case.label)
    ours = _finite(our_rows)
    theirs = _finite(float_rows)
    labels = np.array(label_rows)

    cosines = centred_cosines(ours, theirs)
    checks = [
        _direction_check("embeddings, direction", cosines, data.recordings),
        _lost_check("embeddings that still point their way", cosines, data.recordings),
    ]
    doubt = None
    if data.labelled:
        measure = Measure.of_means(recall1=labels[_neighbours(ours)] == labels, agreement=cosines)
        checks += _label_checks(cosines, labels)
        doubt = _near_chance(measure.headline, labels)
    else:
        measure = Measure.of_means(agreement=cosines)
        if data.recordings is None:  # a window's neighbour would be the next window
            measure = Measure.of_means(agreement=cosines, same_neighbour=_neighbours(ours) == _neighbours(theirs))
        if np.linalg.norm(unit(theirs).mean(0)) > NEARLY_ONE:
            doubt = "The float model gives nearly one embedding for all samples."
    if not np.ptp(theirs, axis=0).any():
        doubt = "The float model gives one embedding for every sample."
    return replace(measure, checks=checks, doubt=doubt)


def _finite(rows: list[Array]) -> Array:
    return np.asarray(np.nan_to_num(np.array(rows, np.float64), posinf=0, neginf=0))


def _direction_check(name: str, cosines: Array, recordings: Array | None = None) -> Check:
    return Check.of_mean(name, cosines, SAME_DIRECTION, recordings=recordings)


def _lost_check(name: str, cosines: Array, recordings: Array | None = None) -> Check:
    return Check.of_share(name, cosines >= TURNED_AWAY, 1 - MOST_TURNED, recordings=recordings)


def _label_checks(cosines: Array, labels: Array) -> list[Check]:
    by_label = {label: cosines[labels == label] for label in np.unique(labels)}
    directions = alike(_direction_check(f"class {label}, direction", own) for label, own in by_label.items())
    losses = alike(
        _lost_check(f"class {label}, embeddings that still point their way", own) for label, own in by_label.items()
    )
    return directions + losses


def _near_chance(recall: float, labels: Array) -> str | None:
    """Returns a doubt if a neighbour that was picked at random would do about as well."""
    _, counts = np.unique(labels, return_counts=True)
    pairs_with_one_label = (counts * (counts - 1)).sum()
    pairs = len(labels) * (len(labels) - 1)
    chance = pairs_with_one_label / max(1, pairs)
    if len(counts) > 1 and recall < chance + NEAR_CHANCE * (1 - chance):
        return f"The float model scores {recall:.3f} recall, and chance would score {chance:.3f}."
    return None


def _neighbours(vectors: Array) -> Array:
    """Returns the row of each vector's nearest neighbour, by cosine."""
    directions = unit(vectors)
    nearest = []
    for position, vector in enumerate(directions):
        similarity = directions @ vector
        similarity[position] = -np.inf
        nearest.append(int(similarity.argmax()))
    return np.array(nearest)
