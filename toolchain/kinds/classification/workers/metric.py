"""How often a classifier names the labelled class, and how often the float model's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.classes import Form, is_clear
from toolchain.errors import BuildError
from toolchain.kinds.workers.checks import SAME_ANSWER, Check, alike, among, confidence_checks
from toolchain.kinds.workers.decisions import TWO_ANSWERS, with_rare_answers
from toolchain.kinds.workers.metric import FEWEST_ALIKE, Case, Measure, MetricInput
from toolchain.kinds.workers.thresholds import threshold_checks

NO_ANSWER = -1
SAME_CONFIDENCE = 0.8  # 0.94
# Cohen's kappa. Between these, a model is near chance if luck would do as well one time in twenty.
CHANCE_KAPPA = 0.05
SKILLED_KAPPA = 0.4
ONE_IN_TWENTY = 1.645  # standard errors


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What the two models make of one sample."""

    label: int | None
    float_answer: int
    our_answer: int  # NO_ANSWER where our outputs are misshapen or not finite
    is_in_top5: bool  # the label is among our five best classes
    margin: float  # of the float model's answer over its runner-up, in log odds
    kept_confidence: float = 1.0  # our probability for the float model's answer, over the float model's own
    sigmoids: tuple[Array, Array] | None = None  # ours and the float model's, where each class has its own


def score(data: MetricInput) -> Measure:
    """Measures top-1 and top-5 accuracy, or without labels how often the float model's answer is given again."""
    form = Form.of(data.decode(each).ravel() for each in data.references())
    outcomes = [_outcome(case, form, data) for case in data.cases]
    labels = [each.label for each in outcomes]
    our_answers = np.array([each.our_answer for each in outcomes])
    float_answers = np.array([each.float_answer for each in outcomes])
    kept_confidence = np.array([each.kept_confidence for each in outcomes])

    sure = is_clear(np.array([each.margin for each in outcomes]))
    recordings = among(data.recordings, sure)
    checks = list(_answer_checks(ours=our_answers[sure], theirs=float_answers[sure], recordings=recordings))
    checks += confidence_checks(
        kept_confidence[sure],
        classes=float_answers[sure],
        least=SAME_CONFIDENCE,
        recordings=recordings,
    )

    is_always_the_same = len(set(float_answers)) == 1
    if sigmoids := [each.sigmoids for each in outcomes if each.sigmoids]:
        our_sigmoids, float_sigmoids = np.swapaxes(sigmoids, 0, 1)
        has_sigmoids = np.array([each.sigmoids is not None for each in outcomes])
        checks += threshold_checks(our_sigmoids, float_sigmoids, recordings=among(data.recordings, has_sigmoids))
        if len(np.unique(float_sigmoids > 0.5, axis=0)) > 1:
            is_always_the_same = False

    doubt = None
    if is_always_the_same and len(outcomes) >= FEWEST_ALIKE and set(labels) != set(float_answers):
        doubt = f"The float model gives class {float_answers[0]} for every sample."

    agreement = our_answers == float_answers
    if not data.labelled:
        measure = replace(Measure.of_means(agreement=agreement), checks=checks, doubt=doubt)
        if data.recordings is None:
            return measure
        if _has_two_classes(data, form):
            measure = replace(measure, scale=TWO_ANSWERS)
        return with_rare_answers(measure, ours=our_answers, theirs=float_answers, sure=sure, recordings=data.recordings)
    truth = np.array(labels)
    if _ranks_more_than_five(data, form):
        in_top5 = [each.is_in_top5 for each in outcomes]
        measure = Measure.of_means(top1=our_answers == truth, top5=in_top5, agreement=agreement)
    else:
        measure = Measure.of_means(top1=our_answers == truth, agreement=agreement)
    return replace(
        measure,
        checks=checks,
        doubt=doubt or _near_chance(truth, float_answers),
        confusions=list(zip(truth.tolist(), float_answers.tolist(), strict=True)),
    )


def _outcome(case: Case, form: Form, data: MetricInput) -> Outcome:
    ours = data.decode(case.outputs).ravel()
    theirs = data.decode(case.reference).ravel()
    if data.labelled and form is not Form.NUMBERS:
        _check_label(case, len(form.scores(theirs)), data)

    is_readable = len(ours) == len(theirs) and (np.isfinite(ours) | ~np.isfinite(theirs)).all()
    our_answer = int(form.answer(ours)) if is_readable else NO_ANSWER
    float_answer = int(form.answer(theirs))
    outcome = Outcome(
        label=case.label,
        float_answer=float_answer,
        our_answer=our_answer,
        is_in_top5=case.label == our_answer,
        margin=float(form.margin(theirs)),
    )
    if form is Form.NUMBERS or not is_readable:
        return outcome

    best_five = np.argsort(-form.scores(ours), kind="stable")[:5]
    our_confidence = form.probabilities(ours)[float_answer]
    float_confidence = form.probabilities(theirs)[float_answer]
    return replace(
        outcome,
        is_in_top5=case.label in best_five.tolist(),
        kept_confidence=float(our_confidence / max(float_confidence, 1e-9)),
        sigmoids=(ours, theirs) if form is Form.SIGMOIDS and len(theirs) > 1 else None,
    )


def _ranks_more_than_five(data: MetricInput, form: Form) -> bool:
    """Tells whether top-5 accuracy says anything. Of five classes or fewer, it is always 1."""
    first = data.decode(next(data.references())).ravel()
    return form is not Form.NUMBERS and len(form.scores(first)) > 5


def _has_two_classes(data: MetricInput, form: Form) -> bool:
    answers = (data.decode(each).ravel() for each in data.references())
    if form is Form.NUMBERS:
        return all(each[0] in (0, 1) for each in answers)
    return len(form.scores(next(answers))) == 2


def _answer_checks(*, ours: Array, theirs: Array, recordings: Array | None) -> Iterator[Check]:
    same = ours == theirs

    def for_each_class(title: str, classes: Array) -> list[Check]:
        rows_by_class = {number: classes == number for number in np.unique(classes)}
        return alike(
            Check.of_share(f"class {number}, {title}", same[rows], SAME_ANSWER, recordings=among(recordings, rows))
            for number, rows in rows_by_class.items()
        )

    yield Check.of_share("the float model's answers given again", same, SAME_ANSWER, recordings=recordings)
    yield from for_each_class("the float model's answers given again", theirs)
    yield from for_each_class("answers that float gives too", ours)


def _near_chance(labels: Array, answers: Array) -> str | None:
    """Returns a doubt if the float model scores near chance.

    Chance is what the same answers would score in any order, so always naming the common class is no skill.
    """
    accuracy = float((labels == answers).mean())
    if len(set(labels.tolist())) == 1:  # then any order scores the same
        return f"The float model scores {accuracy:.1%}, near chance." if accuracy < SKILLED_KAPPA else None

    classes = np.union1d(labels, answers)
    label_shares = (labels[:, None] == classes).mean(0)
    answer_shares = (answers[:, None] == classes).mean(0)
    chance = float(label_shares @ answer_shares)
    kappa = (accuracy - chance) / (1 - chance)
    # The standard error that kappa would have if the answers were unrelated to the labels.
    variance = max(0.0, chance + chance**2 - (label_shares * answer_shares) @ (label_shares + answer_shares))
    standard_error = np.sqrt(variance / len(labels)) / (1 - chance)
    if kappa >= np.clip(ONE_IN_TWENTY * standard_error, CHANCE_KAPPA, SKILLED_KAPPA):
        return None
    return f"The float model scores {accuracy:.1%}, near chance, which would score {chance:.1%}."


def _check_label(case: Case, classes: int, data: MetricInput) -> None:
    if case.label >= classes:
        raise BuildError(
            f"{case.sample.name} has class {case.label}, but the model's classes are 0 to {classes - 1}.",
            "If the labels count from 1, set label_offset = -1 for the dataset.",
        )
    if data.assumed_classes and data.assumed_classes + data.label_offset != classes:
        raise BuildError(
            f"The labels name {data.assumed_classes} classes and the model has {classes}, so their order is unknown.",
            "Set the dataset's `classes` to a file of names in the model's order, or `label_offset` for a background.",
        )
