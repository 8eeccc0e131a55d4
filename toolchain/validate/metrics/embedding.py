import numpy as np

from toolchain.data.records import Array
from toolchain.errors import BuildError
from toolchain.validate.metrics.cases import Exam, Measure


def score(exam: Exam) -> Measure:
    rows = [(exam.decode(case.outputs).ravel(), exam.decode(case.reference).ravel(), case.label) for case in exam.cases]
    if len(rows) < 2:
        raise BuildError("Embeddings are judged against each other.", "Validate on at least two samples.")
    ours, theirs, labels = (np.array(column) for column in zip(*rows, strict=True))
    # What all embeddings share would keep the cosine near 1 even if all that tells them apart were lost.
    centre = theirs.mean(0)
    agreement = (_unit(ours - centre) * _unit(theirs - centre)).sum(1)
    if not theirs.std(0).any():
        raise BuildError(
            "The float model gives one embedding for every sample.", "Check the images and the input table."
        )
    if exam.labelled:
        return Measure.of_means(recall1=labels[_neighbours(ours)] == labels, agreement=agreement)
    return Measure.of_means(agreement=agreement, same_neighbour=_neighbours(ours) == _neighbours(theirs))


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12))


def _neighbours(vectors: Array) -> Array:
    unit, nearest = _unit(vectors), []
    for position, vector in enumerate(unit):
        similarity = unit @ vector
        similarity[position] = -np.inf
        nearest.append(int(similarity.argmax()))
    return np.array(nearest)
