"""From a setup under which a model sees something to the best one, a setting at a time."""

from dataclasses import replace

from toolchain.engine.worker import announce
from toolchain.errors import BuildError
from toolchain.kinds.workers.metric import Measure
from toolchain.kinds.workers.verdict import Verdict
from toolchain.records.heads import CUSTOM
from toolchain.starter.requests import NO_LABELS, PLAINEST_PRESET, Finding
from toolchain.starter.workers.comparison import ANY_LEAD, LIKELY, SURE, Margin, choose_best
from toolchain.starter.workers.feedings import is_unscaled
from toolchain.starter.workers.setups import Rows, Setup, Setups

MOST_PASSES = 3
JUDGED = 24  # images, on which a decoder is judged without labels
FEWEST_WITH_FINDS = 12  # images in which the model finds something. With fewer, more are looked through
FINALISTS = 6  # decoders
RIGHT_CLASSES = 0.1  # a score with labels that a head which misreads the classes does not reach
BY_LABELS = Margin(share=SURE)
# Without labels, a model may seem a little surer of itself for being fed too much contrast.
BY_CONSISTENCY = Margin(share=SURE, ratio=1.3)
BY_AGREEMENT = Margin(share=SURE, ratio=1.01)


def with_gentler_scale(finding: Finding) -> Finding:
    """Gives up unscaled pixels for a scale that does nearly as well without labels.

    A model that needs the pixels' own contrast is all but blind without it. Any other only seems surer for it.
    """
    if not is_unscaled(finding.chosen):
        return finding
    enough = finding.scores[finding.chosen] / BY_CONSISTENCY.ratio
    gentler = [name for name, score in finding.scores.items() if score > enough and not is_unscaled(name)]
    return replace(finding, chosen=gentler[0], basis="guess") if gentler else finding


class SettingSearch:
    """A finished search from one setup, with the best `setup` and the finding for each setting that it `settled`."""

    def __init__(self, setups: Setups, start: Setup) -> None:
        self._setups = setups
        self._possible = setups.possible_tasks[start.task]
        self._has_labels = start.labels != NO_LABELS
        self.setup = start
        self.settled: dict[str, Finding] = {}
        self.rows = setups.rows if self._has_labels else self._rows_with_enough_finds()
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

    def _rows_with_enough_finds(self) -> Rows:
        """Adds further images in which the model finds something, where the usual ones have few."""
        rows = self._setups.rows
        reading = self._possible.reading
        if reading.needs_image and reading.decoders and len(self._with_finds(rows)) < FEWEST_WITH_FINDS:
            return rows + self._with_finds(self._setups.spare_rows)[:JUDGED]
        return rows

    def _with_finds(self, rows: Rows) -> Rows:
        """Returns those of some images in which the model finds something."""
        if not rows:
            return ()
        evidence = self._setups.evidence(self.setup, rows)
        if isinstance(evidence, BuildError):
            return ()
        return tuple(row for row, amount in zip(rows, evidence, strict=True) if amount > 0)

    def _judged_rows(self) -> Rows:
        """Gives the first images, or those in which something is found if these are few."""
        first = self.rows[:JUDGED]
        if len(self._with_finds(first)) >= FEWEST_WITH_FINDS:
            return first
        with_finds = self._with_finds(self.rows)[: JUDGED - FEWEST_WITH_FINDS // 2]
        return tuple(dict.fromkeys([*with_finds, *first]))[:JUDGED]

    def _choose_labelling(self) -> None:
        if self._has_labels and len(self._possible.labellings) > 1:
            options = {way: replace(self.setup, labels=way) for way in self._possible.labellings}
            self._choose("labels", options, to_overrule=BY_LABELS, to_show=BY_LABELS, is_first_usual=True)

    def _choose_feeding(self, key: str) -> None:
        feedings = self._setups.feedings
        feeding = self.setup.feeding
        # A crop would leave out some of the places that labels name.
        names = feedings.choices(key, feeding.preset, may_crop=not self._possible.reading.needs_image)
        if key == "resize" and self._setups.framing(self.setup):
            return
        if feedings.is_stated(key):
            self.settled[key] = Finding(chosen=names[0], basis="model")
            return
        if key == "resize" and not self._has_labels:  # agreeing with a mirror image tells nothing of it
            names = [name for name in names if name in ("stretch", "line")] if self._possible.reads_lines else names[:1]

        is_usual = self._has_usual_value(key)
        to_show = BY_LABELS if self._has_labels else BY_CONSISTENCY
        to_overrule = to_show
        if not is_usual:
            to_overrule = ANY_LEAD
        elif not self._possible.reading.decoders:
            to_overrule = Margin(share=LIKELY if self._has_labels else SURE)
        self._choose(
            key,
            {name: replace(self.setup, feeding=replace(feeding, **{key: name})) for name in names},
            to_overrule=to_overrule,
            # A classifier that is fed wrongly may be wrong about an image and its mirror alike, and very surely.
            to_show=to_show if self._has_labels or self._possible.reading.decoders else None,
            is_first_usual=is_usual,
        )
        if key == "scale" and not (self._has_labels or self._possible.reading.decoders) and key in self.settled:
            self.settled[key] = with_gentler_scale(self.settled[key])
            self.setup = replace(self.setup, feeding=replace(feeding, scale=self.settled[key].chosen))

    def _has_usual_value(self, key: str) -> bool:
        """Tells whether the model's family suggests a value for this key.

        A detector's outputs tell its family, unless its head had to be described. All readers of text look alike.
        """
        candidate = self._setups.candidate(self.setup)
        if self._possible.reads_lines or "head" in candidate.decode:
            return False
        return key == "color" or bool(candidate.decoder) or self.setup.feeding.preset != PLAINEST_PRESET

    def _choose(
        self, key: str, options: dict[str, Setup], *, to_overrule: Margin, to_show: Margin | None, is_first_usual: bool
    ) -> None:
        """Moves on to the best of some setups that differ in one key, unless the model's answers refute it."""
        announce(f"trying each {key}")
        finding = choose_best(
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
        if not self._possible.reading.decoders:
            return
        announce("trying each decoder")
        judged = self._judged_rows()
        finalists = self._finalists(judged)

        def measure(title: str, rows: Rows) -> Measure | BuildError:
            if self._has_labels:
                return self._setups.measure(finalists[title], rows)
            verdict = self._setups.verdict(finalists[title], rows)
            return verdict if isinstance(verdict, BuildError) else verdict.measure()

        margin = BY_LABELS if self._has_labels else BY_AGREEMENT
        rows = self.rows if self._has_labels else judged
        finding = choose_best(list(finalists), measure, rows, to_overrule=margin, to_show=margin, is_first_usual=False)
        if finding is None:
            return
        candidate = self._setups.candidate(finalists[finding.chosen])
        basis = "evidence" if len(finalists) == 1 else finding.basis
        if candidate.has_twin and basis == "evidence" and (len(finalists) == 1 or not self._has_labels):
            basis = "best"
        others = len(self._possible.candidates) - len(finding.scores)
        self.settled["decoder"] = replace(finding, basis=basis, others=others)
        self.setup = finalists[finding.chosen]
        if candidate.preset != self.setup.feeding.preset:  # what its makers do is now the usual
            self.setup = replace(self.setup, feeding=replace(self.setup.feeding, preset=candidate.preset))

    def _finalists(self, rows: Rows) -> dict[str, Setup]:
        """Gives the decoders that nothing refutes and that do best, the likeliest first, and each reading only once."""
        options = {each.title: replace(self.setup, candidate=each.title) for each in self._possible.candidates}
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
                if self._possible.fits and title == next(iter(options)) and not verdict.doubt:
                    has_good_family = self._suits_the_labels(setup)
        best = sorted(agreements, key=lambda title: -agreements[title])[:FINALISTS]
        likeliest = list(agreements)[:1]
        kept = {*best, *likeliest} or {self.setup.candidate}
        return {title: setup for title, setup in options.items() if title in kept}

    def _suits_the_labels(self, setup: Setup) -> bool:
        if not self._has_labels:
            return True
        measure = self._setups.measure(setup, self.rows)
        return isinstance(measure, Measure) and measure.headline >= RIGHT_CLASSES
