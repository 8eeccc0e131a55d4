"""Finds a model's task, and how it is fed and read. It never sees the validation set."""

from dataclasses import replace
from pathlib import Path

from toolchain.errors import BuildError
from toolchain.kinds.workers.metric import Measure
from toolchain.kinds.workers.verdict import Verdict
from toolchain.starter.requests import NO_LABELS, PLAINEST_PRESET, Basis, Finding, Findings, PossibleTask, Try
from toolchain.starter.workers.feedings import KEYS, Feeding
from toolchain.starter.workers.settling import SettingSearch
from toolchain.starter.workers.setups import Setup, Setups
from toolchain.starter.workers.starting import StartSearch

CONVINCING = 0.25  # a score with labels that a wrong decoder does not reach, whatever the verdict without them


def try_settings(out: Path, request: Try) -> None:
    Trial(Setups(request)).findings().save(out)


class Trial:
    """The search over all of a model's possible tasks."""

    def __init__(self, setups: Setups) -> None:
        self._setups = setups
        self._brings_all = all(map(setups.feedings.is_stated, KEYS))
        every = list(setups.possible_tasks.values())
        with_labels = [each for each in every if each.labellings]  # the kind of the labels settles the task
        self._possible_tasks = with_labels or every
        self._starts = {each.task: StartSearch(setups, each) for each in self._possible_tasks}

    def findings(self) -> Findings:
        """Takes the likeliest task that the labels bear out, or else one whose answers behave as they must."""
        for possible in self._possible_tasks:
            if possible.labellings and (found := self._by_labels(possible)):
                return replace(found, passed_over=self._passed_over(found))
        problems = (self._starts[each.task].labels_problem for each in self._possible_tasks)
        return replace(self._without_labels(), labels_problem=next(filter(None, problems), None))

    def _passed_over(self, found: Findings) -> dict[str, str]:
        """Says why the labels did not bear out the likeliest task, if another was guessed in its place.

        A classifier whose labels are numbered wrongly still does well as an embedding, so the user must hear of it.
        """
        likeliest = self._possible_tasks[0]
        problem = self._starts[likeliest.task].labels_problem
        if problem and likeliest.fits and found.task != likeliest.task and found.task_basis == "guess":
            return {likeliest.task: problem}
        return {}

    def _by_labels(self, possible: PossibleTask) -> Findings | None:
        start = self._starts[possible.task].with_labels()
        if start is None:
            return None
        search = SettingSearch(self._setups, start)
        measure = self._setups.measure(search.setup, search.rows)
        if not isinstance(measure, Measure) or measure.doubt:
            return None
        if measure.headline >= CONVINCING:
            return self._findings(search, is_good=True)
        verdict = search.verdict()
        if not isinstance(verdict, Verdict) or (verdict.is_refuted and possible.reading.decoders):
            return None
        return self._findings(search, is_good=not verdict.doubt)

    def _without_labels(self) -> Findings:
        unproven: list[SettingSearch] = []
        for possible in self._possible_tasks:
            start = self._starts[possible.task].without_labels() if self._may_be(possible) else None
            if start is None:
                continue
            search = SettingSearch(self._setups, start)
            verdict = search.verdict()
            if isinstance(verdict, Verdict) and not verdict.doubt:
                return self._findings(search, is_good=True)
            if isinstance(verdict, Verdict) and verdict.has_support and (possible.fits or possible.gives_picture):
                unproven.append(search)
        if unproven:
            return self._findings(unproven[0], is_good=False)

        # The images show nothing. That leaves what the model states or its shapes give away, or a task with no choice.
        for possible in self._possible_tasks:
            is_stated = possible.task == self._setups.model.task
            is_unmistakable = any(each.is_unmistakable for each in possible.candidates)
            if possible.fits and (is_stated or is_unmistakable or len(possible.reading.decoders) <= 1):
                start = self._starts[possible.task].unrefuted(even_so=is_stated)
                if start:
                    return self._as_usual(start)
        return self._not_understood()

    def _as_usual(self, setup: Setup) -> Findings:
        """Takes a setup that the images say nothing about, so that no other can be compared with it."""
        candidate = self._setups.candidate(setup)
        settled = self._untested(setup.feeding, "guess" if candidate.preset == PLAINEST_PRESET else "usual")
        if self._setups.framing(setup):
            del settled["resize"]
        is_stated = setup.task == self._setups.model.task
        if candidate.decoder:
            basis: Basis = "model" if self._setups.model.noted.maker else "guess"
            settled["decoder"] = Finding(chosen=candidate.title, basis=basis)
        return Findings(
            task=setup.task,
            task_basis="model" if is_stated else "guess",
            decoder=candidate.decoder,
            decode=candidate.decode,
            preprocessing=None if self._brings_all else self._setups.preprocessing(setup),
            settled=settled,
            doubt=self._setups.doubt(setup),
            caveat=_doubt_of(self._setups.verdict(setup, self._setups.rows)) if candidate.decoder else None,
        )

    def _untested(self, feeding: Feeding, basis: Basis) -> dict[str, Finding]:
        is_stated = self._setups.feedings.is_stated
        return {key: Finding(chosen=getattr(feeding, key), basis="model" if is_stated(key) else basis) for key in KEYS}

    def _may_be(self, possible: PossibleTask) -> bool:
        """Tells whether a task could be shown without labels. Any one of a detector's maps would pass for a matte."""
        if possible.gives_picture and len(self._setups.model.final_shapes) > 1:
            return possible.fits
        return possible.fits or possible.verdict_tells_task

    def _findings(self, search: SettingSearch, *, is_good: bool) -> Findings:
        setup = search.setup
        possible = self._setups.possible_tasks[setup.task]
        candidate = self._setups.candidate(setup)
        measure = self._setups.measure(setup, search.rows)
        settled = dict(search.settled)
        if not is_good and possible.reading.decoders:
            # No comparison that went through this decoder shows anything.
            settled = {key: _unproven(each) for key, each in settled.items()}
        is_makers_decoder = self._setups.model.noted.maker and possible.fits and candidate == possible.candidates[0]
        if "decoder" in settled and is_makers_decoder:
            settled["decoder"] = replace(settled["decoder"], basis="model")
        return Findings(
            task=setup.task,
            task_basis=self._task_basis(possible, is_good=is_good, has_labels=setup.labels != NO_LABELS),
            decoder=candidate.decoder,
            decode=candidate.decode,
            preprocessing=None if self._brings_all else self._setups.preprocessing(setup),
            settled=settled,
            metric=next(iter(measure.scores)) if isinstance(measure, Measure) else None,
            unit=measure.scale.unit if isinstance(measure, Measure) else None,
            samples=len(search.rows),
            score=round(measure.headline, 4) if isinstance(measure, Measure) else None,
            doubt=self._setups.doubt(setup),
            caveat=None if is_good or not candidate.decoder else _doubt_of(search.verdict()),
        )

    def _task_basis(self, possible: PossibleTask, *, is_good: bool, has_labels: bool) -> Basis:
        if possible.task == self._setups.model.task:
            return "model"
        if has_labels:
            is_shown = bool(possible.reading.decoders) or possible == self._possible_tasks[0]
        else:
            is_shown = possible.verdict_tells_task and (possible.fits or len(possible.candidates) > 1)
        return "evidence" if is_good and is_shown else "guess"

    def _not_understood(self) -> Findings:
        likeliest = self._possible_tasks[0]
        feedings = self._setups.feedings
        feeding = feedings.usual(PLAINEST_PRESET)
        return Findings(
            task=likeliest.task,
            task_basis="guess",
            preprocessing=None if self._brings_all else feedings.preprocessing(feeding),
            settled=self._untested(feeding, "untried"),
            failures=[line for each in self._possible_tasks for line in self._starts[each.task].failures()],
        )


def _doubt_of(verdict: Verdict | BuildError) -> str | None:
    return verdict.doubt if isinstance(verdict, Verdict) else str(verdict)


def _unproven(finding: Finding) -> Finding:
    return replace(finding, basis="guess") if finding.basis in ("evidence", "best") else finding
