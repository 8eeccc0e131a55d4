"""Finds a first setup under which a model sees something. A wrong scale hides the right decoder, and the reverse."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from toolchain.engine.worker import announce
from toolchain.errors import BuildError
from toolchain.kinds.workers.metric import Measure
from toolchain.kinds.workers.verdict import Verdict
from toolchain.records.heads import CUSTOM
from toolchain.starter.requests import Candidate, Entrant
from toolchain.starter.workers.feedings import Feeding
from toolchain.starter.workers.setups import Rows, Setup, Setups

LEADING = 6  # candidates, which are tried under every feeding before the rest are tried under any
SCREENED = 24  # images
FEW_FINDS = 12  # among those, too few to refute a setup for good
MANY_FINDS = 30
RETRIED = 3  # setups, on all images
EXPLAINED = 3  # candidates, of which the user hears why they failed


class Starts:
    """The search for one task."""

    def __init__(self, setups: Setups, entrant: Entrant) -> None:
        self._setups = setups
        self._entrant = entrant
        self._verdicts: dict[Setup, Verdict] = {}
        self.labels_problem: str | None = None

    def without_labels(self) -> Setup | None:
        """Gives the first setup that is shown to be good, or else the one with the most that speaks for it."""
        leading = self._entrant.candidates[:LEADING]
        rest = self._entrant.candidates[LEADING:]
        few = self._setups.rows[:SCREENED]
        return (
            self._screen(self._by_feeding(leading), few)
            or self._screen(self._by_feeding(rest), few)
            or self._screen(self._unsettled(), self._setups.rows + self._setups.spare_rows)
        )

    def with_labels(self) -> Setup | None:
        """Gives the first setup that the labels bear out."""
        candidates = self._entrant.candidates[:LEADING]
        seeing = self.without_labels() if len(self._entrant.candidates) > 1 else None
        for setups in ([seeing] if seeing else [], *self._by_feeding(candidates)):
            labelled = [replace(each, labels=way) for each in setups for way in self._entrant.labellings]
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
        if not self._entrant.candidates:
            return None
        first = self._entrant.candidates[0]
        setup = self._setup(first, self._setups.feedings.usual(first.preset))
        verdict = self._setups.verdict(setup, self._setups.rows[:SCREENED])
        if isinstance(verdict, BuildError):
            return None
        if even_so or not verdict.is_refuted:
            return setup
        if not first.is_unmistakable:
            return None
        decoder = self._entrant.reading.decoders[first.decoder or ""]
        has_no_size_to_misread = bool(decoder.heads) and decoder.gives_sizes_outright
        return setup if has_no_size_to_misread or sum(map(len, verdict.agreements)) < MANY_FINDS else None

    def failures(self) -> Iterator[str]:
        """Says why each of the candidates that came nearest is not taken."""
        nearest: dict[str, Verdict] = {}
        for setup, verdict in sorted(self._verdicts.items(), key=lambda each: -each[1].measure().headline):
            decoder = self._setups.candidate(setup).decoder or ""
            nearest.setdefault("a head of no known family" if decoder == CUSTOM else decoder, verdict)
        for decoder, verdict in list(nearest.items())[:EXPLAINED]:
            read_as = f"{self._entrant.task}, by {decoder}" if decoder else self._entrant.task
            yield f"As {read_as}, {verdict.doubt or 'it does not fit the labels'}."

    def _unsettled(self) -> Iterator[list[Setup]]:
        """Gives the likeliest setups that found little or nothing, for which the first images may have been too few."""
        quiet = [each for each, verdict in self._verdicts.items() if sum(map(len, verdict.agreements)) < FEW_FINDS]
        yield quiet[:RETRIED]

    def _screen(self, groups: Iterable[list[Setup]], rows: Rows) -> Setup | None:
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
        for feeding in self._setups.feedings.likely(self._entrant.candidates[0].preset) if candidates else ():
            announce(f"trying {self._entrant.task} with {feeding.scale}, {feeding.color}")
            yield [self._setup(each, feeding) for each in candidates]

    def _setup(self, candidate: Candidate, feeding: Feeding) -> Setup:
        return Setup(task=self._entrant.task, candidate=candidate.title, feeding=feeding)
