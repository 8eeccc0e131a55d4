"""Scores one last stage of a pipeline, picture by picture. Crops of one picture are never counted as samples."""

from collections.abc import Sequence

import numpy as np

from toolchain.board.answers import Answer
from toolchain.board.arrays import Array
from toolchain.kinds.workers.metric import Measure
from toolchain.pipelines.workers.findings import Finding, paired
from toolchain.pipelines.workers.likeness import likeness
from toolchain.pipelines.workers.texts import Errors, Line, errors_of, read_line


class Tally:
    """The points that each picture has scored, and how many it could have."""

    def __init__(self) -> None:
        self.earned: list[float] = []
        self.possible: list[float] = []

    def add(self, earned: float, possible: float) -> None:
        self.earned.append(earned)
        self.possible.append(possible)

    def add_errors(self, errors: Errors) -> None:
        self.add(errors.wanted - errors.wrong, errors.wanted)

    @property
    def counts(self) -> Array:
        """For each picture, whether it is any evidence."""
        return np.asarray(np.not_equal(self.earned, 0) | np.not_equal(self.possible, 0))

    @property
    def scores(self) -> Array:
        """The score of each picture that counts, from 0 to 1."""
        return np.asarray(np.divide(self.earned, np.clip(self.possible, 1, None)).clip(0, 1)[self.counts])

    def measure(self, metric: str, rows: Array) -> Measure:
        """Scores the pictures that `rows` marks."""
        earned = np.array(self.earned)[rows]
        possible = np.array(self.possible)[rows]

        def weighted(times: Array) -> float:
            return max(0.0, float(times @ earned / max(times @ possible, 1)))

        return Measure(scores={metric: round(weighted(np.ones(len(earned))), 6)}, weighted=weighted)


class Agreement:
    """The mean likeness of two pipelines' findings. One that the other lacks counts as 0, unless it is marginal."""

    def __init__(self) -> None:
        self.found = Tally()  # the findings that both have, out of all that count
        self._tally = Tally()

    def add(self, ours: Sequence[Finding], theirs: Sequence[Finding]) -> None:
        """Adds one picture."""
        pairs = paired(ours, theirs)
        alone = [each for at, each in enumerate(theirs) if at not in pairs]
        alone += [each for at, each in enumerate(ours) if at not in pairs.values()]
        count = len(pairs) + sum(not each.is_marginal for each in alone)
        self.found.add(len(pairs), count)
        self._add_pairs([(ours[mine].answers, theirs[other].answers) for other, mine in pairs.items()], count)

    def tally(self) -> Tally:
        return self._tally

    def details(self) -> dict[str, float]:
        """Returns further scores, for the reports."""
        return {"found_again": sum(self.found.earned) / max(sum(self.found.possible), 1)}

    def _add_pairs(self, pairs: list[tuple[list[Answer], list[Answer]]], count: int) -> None:
        self._tally.add(sum(likeness(ours, theirs) for ours, theirs in pairs), count)


class EmbeddingAgreement(Agreement):
    """An agreement whose likeness is the cosine without the mean embedding, as in an embedding's own gate."""

    def __init__(self) -> None:
        super().__init__()
        self._vectors: list[tuple[Array, Array]] = []
        self._rows: list[int] = []  # the picture of each pair

    def tally(self) -> Tally:
        tally = Tally()
        sums = np.bincount(self._rows, self._cosines(centred=True), minlength=len(self.found.possible))
        for earned, possible in zip(sums.tolist(), self.found.possible, strict=True):
            tally.add(earned, possible)
        return tally

    def details(self) -> dict[str, float]:
        cosines = self._cosines(centred=False)
        return {"cosine": float(cosines.mean()) if len(cosines) else 0.0, **super().details()}

    def _add_pairs(self, pairs: list[tuple[list[Answer], list[Answer]]], count: int) -> None:
        self._vectors += [(ours[0]["values"], theirs[0]["values"]) for ours, theirs in pairs]
        self._rows += [len(self.found.possible) - 1] * len(pairs)

    def _cosines(self, *, centred: bool) -> Array:
        if not self._vectors:
            return np.empty(0)
        ours, theirs = np.nan_to_num(np.array(self._vectors, np.float64), posinf=0, neginf=0).swapaxes(0, 1)
        centre = theirs.mean(0) if centred else 0
        lengths = np.linalg.norm(ours - centre, axis=1) * np.linalg.norm(theirs - centre, axis=1)
        return np.asarray(((ours - centre) * (theirs - centre)).sum(1) / lengths.clip(min=1e-12))


class TextAgreement(Agreement):
    """One minus the character error rate, against the float pipeline's texts."""

    def add(self, ours: Sequence[Finding], theirs: Sequence[Finding]) -> None:
        given = [read_line(each, is_optional=each.is_marginal) for each in ours]
        wanted = [read_line(each, is_optional=each.is_marginal) for each in theirs]
        self._tally.add_errors(errors_of(given, wanted))

    def details(self) -> dict[str, float]:
        return {}


def agreement_for(task: str) -> Agreement:
    return {"embedding": EmbeddingAgreement, "text_recognition": TextAgreement}.get(task, Agreement)()


def against_labels(findings: Sequence[Finding], wanted: Sequence[Line]) -> Errors:
    """Counts the characters that were misread on a page whose lines are labelled."""
    return errors_of([read_line(each, is_optional=False) for each in findings], wanted)
