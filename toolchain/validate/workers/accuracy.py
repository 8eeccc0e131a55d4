"""The verdict on a variant's accuracy: could the gate fail at all, and does it?"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from toolchain.engine.worker import warn
from toolchain.kinds.workers.checks import Check
from toolchain.kinds.workers.metric import Measure
from toolchain.kinds.workers.scale import LABELLED_DROP, UNLABELLED_DROP
from toolchain.records.dataset import FEWEST_TO_VALIDATE
from toolchain.records.score import Accuracy, CheckResult, Detail, Doubt, Score, figure
from toolchain.validate.requests import Limits
from toolchain.validate.workers.interval import Interval, drop_interval, unseen_loss

LAST_BITS = 0.001  # by which a check may move when outputs differ only in their last bits
LISTED_CHECKS = 5
QUOTED_CHECKS = 3


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """How a variant and its float model did on the same samples."""

    floats: Measure
    ours: Measure
    pictures: Sequence[int]  # for each sample, a number that its copies and crops share
    is_labelled: bool
    has_equal_outputs: Callable[[], bool]  # but for their last bits. It is only asked if the scores are alike
    windows: int | None = None  # where the samples are recordings, the rows that they have together


class AccuracyGate:
    """One variant's scores, held to the float model's and to the model's limits."""

    def __init__(self, comparison: Comparison, *, limits: Limits, doubt: Doubt | None, subject: str = "model") -> None:
        self._subject = subject  # the word for what is judged
        self._limits = limits
        self._doubt = doubt
        self._samples = len(comparison.pictures)
        self._windows = comparison.windows
        self._noun = "sample" if comparison.windows is None else "recording"
        self._floats = comparison.floats
        self._ours = comparison.ours
        self._drop = round(self._floats.headline - self._ours.headline, 6)
        self._scale = self._floats.scale

        self._max_drop = _max_drop(comparison, limits)
        self._far_too_bad = round(self._max_drop + self._scale.leeway, 6)

        checks = (self._limited(each) for each in self._ours.checks if each.count)
        self._checks = sorted(checks, key=lambda each: (each.passed, each.value - each.least))
        self._failed = [each for each in self._checks if not each.passed]

        self._is_exact = self._scores_alike and comparison.has_equal_outputs()
        if self._is_exact:
            self._interval = Interval(drop=self._drop, pictures=len(set(comparison.pictures)))
        else:
            self._interval = drop_interval(self._floats, self._ours, comparison.pictures)

        if doubt and limits.allow_weak_reference:
            warn(f"{doubt.reason} The gate means little, and `allow_weak_reference` lets it pass.")

    def score(self) -> Score:
        """Returns the figures that the reports and the manifest show. The caller adds the failures."""
        metric, *others = self._ours.scores
        details = {
            name: Detail(reference=self._floats.scores.get(name), value=self._ours.scores[name]) for name in others
        }
        return Score(
            accuracy=self._accuracy,
            samples=self._samples,
            pictures=self._interval.pictures,
            windows=self._windows,
            metric=metric,
            unit=self._scale.unit,
            reference=self._floats.headline,
            value=self._ours.headline,
            max_drop=self._max_drop,
            drop_interval=(self._interval.low, self._interval.high),
            decisive=self._is_decisive,
            undecided=self._is_undecided or None,
            samples_to_decide=self._pictures_to_decide,
            details=details,
            checks=[_result_of(each) for each in self._checks[:LISTED_CHECKS]],
            weak_reference=self._doubt.reason if self._doubt else None,
            overruled=list(self._overruled()) or None,
            recovery=None,
            failures=[],
        )

    def objection(self, advice: Iterable[str]) -> str | None:
        """Says why the variant may not be released, and what to do. The `advice` is for one that has lost accuracy."""
        if self._has_too_few:
            return (
                f"The gate is undecided on {self._evidence}.\n"
                f"Give it at least {self._pictures_to_release or FEWEST_TO_VALIDATE}, and better a few hundred."
            )
        if self._doubt and self._is_in_doubt:
            lines = [f"The gate gives no verdict. {self._doubt.reason}", *self._doubt.causes]
            lines.append(f"If all is as it should be, set `allow_weak_reference = true` in {self._table}.")
            return "\n".join(lines)
        if self._is_undecided and not self._limits.allow_undecided:
            return self._why_undecided()
        if self._is_lost:
            return "\n".join([*self._losses(), *advice])
        if self._limits.require_decisive and not self._is_decisive:
            return f"{self._evidence} do not decide the gate, and `require_decisive` is set.\n{self._would_decide}"
        return None

    @property
    def _accuracy(self) -> Accuracy:
        if self._has_too_few or self._is_in_doubt:
            return "unknown"
        if self._is_lost:
            return "lost"
        if self._is_undecided and self._lacks_pictures and not self._limits.allow_undecided:
            return "unknown"
        return "kept"

    @property
    def _lacks_pictures(self) -> bool:
        """Whether even a variant that lost nothing would be undecided. Otherwise a more precise one may not be."""
        return unseen_loss(self._scale.at_stake(self._floats.headline), self._interval.pictures) > self._far_too_bad

    @property
    def _scores_alike(self) -> bool:
        checks_agree = all(abs(1 - each.value) <= LAST_BITS for each in self._checks)
        return checks_agree and abs(self._drop) <= self._scale.last_bits

    @property
    def _has_too_few(self) -> bool:
        return self._interval.pictures < FEWEST_TO_VALIDATE

    @property
    def _is_in_doubt(self) -> bool:
        return self._doubt is not None and not self._limits.allow_weak_reference

    @property
    def _is_lost(self) -> bool:
        return self._drop > self._max_drop or bool(self._failed)

    @property
    def _is_decisive(self) -> bool:
        return not self._has_too_few and (bool(self._failed) or not self._interval.holds(self._max_drop))

    @property
    def _is_undecided(self) -> bool:
        """Whether the evidence leaves room both for a sound variant and for one that is far too bad."""
        if self._has_too_few:
            return True
        if self._is_in_doubt or self._is_decisive or (self._is_lost and self._limits.allow_undecided):
            return False
        return self._interval.high > self._far_too_bad

    @property
    def _pictures_to_decide(self) -> int | None:
        if self._is_decisive or (self._is_in_doubt and not self._has_too_few):
            return None
        return self._pictures_to_clear(self._max_drop)

    @property
    def _pictures_to_release(self) -> int | None:
        return self._pictures_to_clear(self._far_too_bad)

    def _pictures_to_clear(self, limit: float) -> int | None:
        interval = self._interval
        if self._has_too_few and not self._is_exact:  # so few say nothing of the drop, nor of how pictures differ
            unseen = unseen_loss(self._scale.at_stake(self._scale.best), FEWEST_TO_VALIDATE)
            interval = Interval(drop=0, pictures=FEWEST_TO_VALIDATE, unseen=unseen)
        needed = interval.pictures_to_clear(limit)
        return None if needed is None else max(needed, FEWEST_TO_VALIDATE)

    @property
    def _evidence(self) -> str:
        pictures = self._interval.pictures
        if pictures == self._samples:
            noun = self._noun if pictures == 1 else f"{self._noun}s"
            return f"{self._samples:,} validation {noun}"
        copies = "copies" if self._windows else "copies or crops"
        return f"{self._samples:,} validation {self._noun}s, which are {copies} of only {pictures:,}"

    @property
    def _would_decide(self) -> str:
        needed = self._pictures_to_decide
        if needed is None:
            return "The drop lies at `max_drop`."
        return f"About {needed:,} different {self._noun}s would decide it."

    @property
    def _table(self) -> str:
        return f"the {self._subject}'s `gate` table"

    @property
    def _limit(self) -> str:
        return f"`max_drop` is {figure(self._max_drop, self._scale.unit, as_set=True)}"

    def _figure(self, value: float) -> str:
        return figure(value, self._scale.unit)

    def _why_undecided(self) -> str:
        lines = [
            f"The gate is undecided on {self._evidence}: the drop is {self._figure(self._drop)}, "
            f"but could be up to {self._figure(self._interval.high)}, and {self._limit}."
        ]
        if self._is_lost:
            lines.append(self._would_decide)
        else:
            lines.append(
                f"About {self._pictures_to_release:,} different {self._noun}s would do, and a few hundred are better. "
                f"To release it on these, set `allow_undecided = true` in {self._table}."
            )
        return "\n".join(lines)

    def _limited(self, check: Check) -> Check:
        """Applies `min_agreement`. No key excuses NaN or a wrong shape, whose checks alone ask for full agreement."""
        least = self._limits.min_agreement
        if least is None or check.least == 1:
            return check
        return replace(check, least=least)

    def _overruled(self) -> Iterator[str]:
        """Yields the keys that let the variant pass where it otherwise would not."""
        if self._doubt and self._limits.allow_weak_reference:
            yield "allow_weak_reference"
        if self._is_undecided and self._limits.allow_undecided and not self._has_too_few:
            yield "allow_undecided"
        if not self._failed and not all(each.passed for each in self._ours.checks):
            yield "min_agreement"

    def _losses(self) -> Iterator[str]:
        metric = next(iter(self._ours.scores))
        if self._drop > self._max_drop:
            worst = f" The worst is the {self._ours.worst}." if self._ours.worst else ""
            yield (
                f"{metric} is {self._figure(self._ours.headline)}, against {self._figure(self._floats.headline)} in "
                f"float: a drop of {self._figure(self._drop)}, and {self._limit}.{worst}"
            )
        for each in self._failed[:QUOTED_CHECKS]:
            yield (
                f"It departs from the float {self._subject} in {each.name}: "
                f"{each.value:.2f} where {each.least:g} is the least, measured on {each.count:,}."
            )
        if len(self._failed) > QUOTED_CHECKS:
            yield f"{len(self._failed) - QUOTED_CHECKS} more of the checks fail."


def _max_drop(comparison: Comparison, limits: Limits) -> float:
    if limits.max_drop is not None:
        return limits.max_drop
    if comparison.floats.scale.usual_drop:
        return comparison.floats.scale.usual_drop
    return LABELLED_DROP if comparison.is_labelled else UNLABELLED_DROP


def _result_of(check: Check) -> CheckResult:
    return CheckResult(
        name=check.name,
        value=round(check.value, 4),
        least=check.least,
        count=check.count,
        passed=check.passed,
    )
