"""Finds a first setup under which a model sees something. A wrong scale hides the right decoder, and the reverse."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from toolchain.engine.worker import announce
from toolchain.errors import BuildError
from toolchain.kinds.workers.metric import Measure
from toolchain.kinds.workers.verdict import Verdict
from toolchain.records.heads import CUSTOM
from toolchain.starter.requests import Candidate, PossibleTask
from toolchain.starter.workers.feedings import Feeding
from toolchain.starter.workers.setups import Rows, Setup, Setups

LEADING = 6  # candidates, which are tried under every feeding before the rest are tried under any
SCREENED = 24  # images
FEW_FINDS = 12  # among those, too few to refute a setup for good
MANY_FINDS = 30
RETRIED = 3  # setups, on all images
EXPLAINED = 3  # candidates, of which the user hears why they failed


class StartSearch:
    """The search for a first setup of one task."""

    def __init__(self, setups: Setups, possible: PossibleTask) -> None:
        self._setups = setups
        self._possible = possible
        self._verdicts: dict[Setup, Verdict] = {}
        self.labels_problem: str | None = None

    def without_labels(self) -> Setup | None:
        """Gives the first setup that is shown to be good, or else the one with the most that speaks for it."""
        leading = self._possible.candidates[:LEADING]
        rest = self._possible.candidates[LEADING:]
        few = self._setups.rows[:SCREENED]
        return (
            self._screen(self._by_feeding(leading), few)
            or self._screen(self._by_feeding(rest), few)
            or self._screen(self._unsettled(), self._setups.rows + self._setups.spare_rows)
        )

    def with_labels(self) -> Setup | None:
        """Gives the first setup that the labels bear out."""
        seeing = self.without_labels() if len(self._possible.candidates) > 1 else None
        groups = [[seeing]] if seeing else []
        groups += self._by_feeding(self._possible.candidates[:LEADING])
        for setups in groups:
            labelled = [replace(each, labels=way) for each in setups for way in self._possible.labellings]
            measures = {each: self._setups.measure(each, self._setups.rows) for each in labelled}
            sound = {
                each: measure
                for each, measure in measures.items()
                if isinstance(measure, Measure) and not measure.doubt
            }
            if sound:
                return max(sound, key=lambda each: sound[each].headline)
            if labelled and not self.labels_problem:
                self.labels_problem = self._setups.doubt(labelled[0])
        return None

    def unrefuted(self, *, even_so: bool = False) -> Setup | None:
        """Gives the likeliest candidate as it is usually fed, if it reads the outputs and nothing speaks against it.

        With `even_so`, it need only read them. False finds do not speak against an unmistakable family.
        """
        if not self._possible.candidates:
            return None
        first = self._possible.candidates[0]
        setup = self._setup(first, self._setups.feedings.usual(first.preset))
        verdict = self._setups.verdict(setup, self._setups.rows[:SCREENED])
        if isinstance(verdict, BuildError):
            return None
        if even_so or not verdict.is_refuted:
            return setup
        if not first.is_unmistakable:
            return None
        decoder = self._possible.reading.decoders[first.decoder or ""]
        has_no_size_to_misread = bool(decoder.heads) and decoder.gives_sizes_outright
        return setup if has_no_size_to_misread or _finds(verdict) < MANY_FINDS else None

    def failures(self) -> Iterator[str]:
        """Says why each of the candidates that came nearest is not taken."""
        nearest: dict[str, Verdict] = {}
        for setup, verdict in sorted(self._verdicts.items(), key=lambda each: -each[1].measure().headline):
            decoder = self._setups.candidate(setup).decoder or ""
            nearest.setdefault("a head of no known family" if decoder == CUSTOM else decoder, verdict)
        for decoder, verdict in list(nearest.items())[:EXPLAINED]:
            read_as = f"{self._possible.task}, by {decoder}" if decoder else self._possible.task
            yield f"As {read_as}, {verdict.doubt or 'it does not fit the labels'}."

    def _unsettled(self) -> Iterator[list[Setup]]:
        """Gives the likeliest setups that found little or nothing, for which the first images may have been too few."""
        quiet = [each for each, verdict in self._verdicts.items() if _finds(verdict) < FEW_FINDS]
        yield quiet[:RETRIED]

    def _screen(self, groups: Iterable[list[Setup]], rows: Rows) -> Setup | None:
        """Returns the first setup that is beyond doubt on these images, or else the one with the most support."""
        supported: dict[Setup, float] = {}
        for setups in groups:
            for setup in setups:
                verdict = self._setups.verdict(setup, rows)
                if isinstance(verdict, BuildError):
                    continue
                self._verdicts[setup] = verdict
                if verdict.has_support and not verdict.doubt:
                    return setup
                if verdict.has_support:
                    supported[setup] = sum(each.sum() for each in verdict.agreements)
        return max(supported, key=supported.__getitem__, default=None)

    def _by_feeding(self, candidates: Sequence[Candidate]) -> Iterator[list[Setup]]:
        """Gives all the candidates under one feeding after another, so that they share the network's runs."""
        if not candidates:
            return
        for feeding in self._setups.feedings.likely(self._possible.candidates[0].preset):
            announce(f"trying {self._possible.task} with {feeding.scale}, {feeding.color}")
            yield [self._setup(each, feeding) for each in candidates]

    def _setup(self, candidate: Candidate, feeding: Feeding) -> Setup:
        return Setup(task=self._possible.task, candidate=candidate.title, feeding=feeding)


def _finds(verdict: Verdict) -> int:
    """Counts what the model found in all the images."""
    return sum(map(len, verdict.agreements))
