"""From a setup under which a model sees something to the best one, a setting at a time."""

from dataclasses import replace

import numpy as np

from toolchain.engine.worker import announce
from toolchain.errors import BuildError
from toolchain.kinds.workers.metric import Measure
from toolchain.kinds.workers.verdict import Verdict
from toolchain.records.heads import CUSTOM
from toolchain.starter.requests import NO_LABELS, PLAINEST_PRESET, Finding
from toolchain.starter.workers.contest import ANY_LEAD, LIKELY, SURE, Bar, contest
from toolchain.starter.workers.feedings import is_stark
from toolchain.starter.workers.setups import Rows, Setup, Setups

MOST_PASSES = 3
JUDGED = 24  # images, on which a decoder is judged without labels
FEWEST_TELLING = 12  # images in which the model finds something. With fewer, more are looked through
FINALISTS = 6  # decoders
RIGHT_CLASSES = 0.1  # a score with labels that a head which misreads the classes does not reach
BY_LABELS = Bar(share=SURE)
# Without labels, a model may seem a little surer of itself for being fed too much contrast.
BY_CONSISTENCY = Bar(share=SURE, ratio=1.3)
BY_AGREEMENT = Bar(share=SURE, ratio=1.01)


def with_gentler_scale(finding: Finding) -> Finding:
    """Gives up a stark scale for one that does nearly as well without labels.

    A model that needs the pixels' own contrast is all but blind without it. Any other only seems surer for it.
    """
    if not is_stark(finding.chosen):
        return finding
    enough = finding.scores[finding.chosen] / BY_CONSISTENCY.ratio
    gentler = [name for name, score in finding.scores.items() if score > enough and not is_stark(name)]
    return replace(finding, chosen=gentler[0], basis="guess") if gentler else finding


class Settling:
    def __init__(self, setups: Setups, start: Setup) -> None:
        self._setups = setups
        self._entrant = setups.entrants[start.task]
        self._has_labels = start.labels != NO_LABELS
        self.setup = start
        self.settled: dict[str, Finding] = {}
        self.rows = setups.rows if self._has_labels else self._with_telling_rows()
        for _ in range(MOST_PASSES):
            before = self.setup
            self._choose_labelling()
            self._choose_decoder()
            self._choose_feeding("scale")
            self._choose_feeding("color")
            self._choose_feeding("resize")
            if self.setup == before:
                break

    def verdict(self) -> Verdict | BuildError:
        """Judges the setup that was settled on, without labels."""
        return self._setups.verdict(self.setup, self._judged_rows())

    def _with_telling_rows(self) -> Rows:
        """Adds further images in which the model finds something, where the usual ones have few."""
        rows = self._setups.rows
        if (
            self._entrant.reading.needs_image
            and self._entrant.reading.decoders
            and len(self._telling(rows)) < FEWEST_TELLING
        ):
            return rows + self._telling(self._setups.spare_rows)[:JUDGED]
        return rows

    def _telling(self, rows: Rows) -> Rows:
        evidence = self._setups.evidence(self.setup, rows) if rows else np.empty(0)
        return () if isinstance(evidence, BuildError) else tuple(np.array(rows, int)[evidence > 0].tolist())

    def _judged_rows(self) -> Rows:
        """Gives the first images, or those in which something is found if these are few."""
        first = self.rows[:JUDGED]
        if len(self._telling(first)) >= FEWEST_TELLING:
            return first
        return tuple(dict.fromkeys([*self._telling(self.rows)[: JUDGED - FEWEST_TELLING // 2], *first]))[:JUDGED]

    def _choose_labelling(self) -> None:
        if self._has_labels and len(self._entrant.labellings) > 1:
            options = {way: replace(self.setup, labels=way) for way in self._entrant.labellings}
            self._choose("labels", options, to_overrule=BY_LABELS, to_show=BY_LABELS, is_first_usual=True)

    def _choose_feeding(self, key: str) -> None:
        feedings = self._setups.feedings
        feeding = self.setup.feeding
        # A crop would leave out some of the places that labels name.
        names = feedings.choices(key, feeding.preset, may_crop=not self._entrant.reading.needs_image)
        if key == "resize" and self._setups.framing(self.setup):
            return
        if feedings.is_stated(key):
            self.settled[key] = Finding(chosen=names[0], basis="model")
            return
        reads_text = self._entrant.reads_lines
        if key == "resize" and not self._has_labels:  # agreeing with a mirror image tells nothing of it
            names = [name for name in names if name in ("stretch", "line")] if reads_text else names[:1]

        # A detector's outputs tell its family. Those of all readers of text look alike.
        is_usual = (
            feeding.preset != PLAINEST_PRESET or bool(self._setups.candidate(self.setup).decoder) or key == "color"
        )
        is_usual = is_usual and not reads_text and "head" not in self._setups.candidate(self.setup).decode
        to_show = BY_LABELS if self._has_labels else BY_CONSISTENCY
        to_overrule = to_show
        if not is_usual:
            to_overrule = ANY_LEAD
        elif not self._entrant.reading.decoders:
            to_overrule = Bar(share=LIKELY if self._has_labels else SURE)
        self._choose(
            key,
            {name: replace(self.setup, feeding=replace(feeding, **{key: name})) for name in names},
            to_overrule=to_overrule,
            # A classifier that is fed wrongly may be wrong about an image and its mirror alike, and very surely.
            to_show=to_show if self._has_labels or self._entrant.reading.decoders else None,
            is_first_usual=is_usual,
        )
        if key == "scale" and not (self._has_labels or self._entrant.reading.decoders) and key in self.settled:
            self.settled[key] = with_gentler_scale(self.settled[key])
            self.setup = replace(self.setup, feeding=replace(feeding, scale=self.settled[key].chosen))

    def _choose(
        self, key: str, options: dict[str, Setup], *, to_overrule: Bar, to_show: Bar | None, is_first_usual: bool
    ) -> None:
        announce(f"trying each {key}")
        finding = contest(
            list(options),
            lambda name, rows: self._setups.measure(options[name], rows),
            self.rows,
            to_overrule=to_overrule,
            to_show=to_show,
            is_first_usual=is_first_usual,
        )
        if finding is None:
            return
        chosen = options[finding.chosen]
        if chosen != self.setup and not self._has_labels and self._is_refuted(chosen):
            others = {name: setup for name, setup in options.items() if setup != chosen}
            self._choose(key, others, to_overrule=to_overrule, to_show=None, is_first_usual=False)
        else:
            self.settled[key] = finding
            self.setup = chosen

    def _is_refuted(self, setup: Setup) -> bool:
        verdict = self._setups.verdict(setup, self._judged_rows())
        return isinstance(verdict, BuildError) or verdict.is_refuted

    def _choose_decoder(self) -> None:
        if not self._entrant.reading.decoders:
            return
        announce("trying each decoder")
        judged = self._judged_rows()
        finalists = self._finalists(judged)

        def measure(title: str, rows: Rows) -> Measure | BuildError:
            if self._has_labels:
                return self._setups.measure(finalists[title], rows)
            verdict = self._setups.verdict(finalists[title], rows)
            return verdict if isinstance(verdict, BuildError) else verdict.measure()

        bar = BY_LABELS if self._has_labels else BY_AGREEMENT
        rows = self.rows if self._has_labels else judged
        finding = contest(list(finalists), measure, rows, to_overrule=bar, to_show=bar, is_first_usual=False)
        if finding is None:
            return
        candidate = self._setups.candidate(finalists[finding.chosen])
        basis = "evidence" if len(finalists) == 1 else finding.basis
        if candidate.has_twin and basis == "evidence" and (len(finalists) == 1 or not self._has_labels):
            basis = "best"
        others = len(self._entrant.candidates) - len(finding.scores)
        self.settled["decoder"] = replace(finding, basis=basis, others=others)
        self.setup = finalists[finding.chosen]
        if candidate.preset != self.setup.feeding.preset:  # what its makers do is now the usual
            self.setup = replace(self.setup, feeding=replace(self.setup.feeding, preset=candidate.preset))

    def _finalists(self, rows: Rows) -> dict[str, Setup]:
        """Gives the decoders that nothing refutes and that do best, the likeliest first, and each reading only once."""
        options = {each.title: replace(self.setup, candidate=each.title) for each in self._entrant.candidates}
        agreements: dict[str, float] = {}
        has_good_family = False
        for title, setup in options.items():
            # Dozens of heads of no family give the same boxes as a family that fits, and only score them otherwise.
            if self._setups.candidate(setup).decoder == CUSTOM and has_good_family:
                continue
            if any(self._setups.reads_alike(options[each], setup, rows) for each in agreements):
                continue
            verdict = self._setups.verdict(setup, rows)
            if isinstance(verdict, Verdict) and (verdict.has_support or (self._has_labels and setup == self.setup)):
                agreements[title] = verdict.measure().headline
                if self._entrant.fits and title == next(iter(options)) and not verdict.doubt:
                    has_good_family = self._suits_the_labels(setup)
        best = sorted(agreements, key=lambda title: -agreements[title])[:FINALISTS]
        kept = {*best, *list(agreements)[:1]} or {self.setup.candidate}
        return {title: setup for title, setup in options.items() if title in kept}

    def _suits_the_labels(self, setup: Setup) -> bool:
        if not self._has_labels:
            return True
        measure = self._setups.measure(setup, self.rows)
        return isinstance(measure, Measure) and measure.headline >= RIGHT_CLASSES
