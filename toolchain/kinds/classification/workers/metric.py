from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.classes import Form, is_clear
from toolchain.errors import BuildError
from toolchain.kinds.workers.checks import SAME_ANSWER, Check, alike, confidence_checks
from toolchain.kinds.workers.metric import FEWEST_ALIKE, Case, Measure, MetricInput
from toolchain.kinds.workers.thresholds import threshold_checks

NO_ANSWER = -1
SAME_CONFIDENCE = 0.8  # 0.94
# Cohen's kappa. Between these, a model is near chance if luck would do as well one time in twenty.
CHANCE_KAPPA = 0.05
SKILLED_KAPPA = 0.4
ONE_IN_TWENTY = 1.645


def score(data: MetricInput) -> Measure:
    form = Form.of(data.decode(each).ravel() for each in data.references())
    rows = []
    labels = []
    sigmoids = []
    for case in data.cases:
        ours = data.decode(case.outputs).ravel()
        theirs = data.decode(case.reference).ravel()
        if data.labelled and form is not Form.NUMBERS:
            _check_label(case, len(form.scores(theirs)), data)
        sound = len(ours) == len(theirs) and (np.isfinite(ours) | ~np.isfinite(theirs)).all()
        answer = int(form.answer(theirs))
        given = int(form.answer(ours)) if sound else NO_ANSWER
        best_five = [given] if form is Form.NUMBERS or not sound else np.argsort(-form.scores(ours), kind="stable")[:5]
        confidence = (
            [1, 1]
            if form is Form.NUMBERS or not sound
            else [form.probabilities(each)[answer] for each in (ours, theirs)]
        )
        rows.append((given, answer, case.label in list(best_five), form.margin(theirs), *confidence))
        labels.append(case.label)
        if form is Form.SIGMOIDS and len(theirs) > 1 and sound:
            sigmoids.append((ours, theirs))

    givens, answers, top5, margins, ours, theirs = map(np.array, zip(*rows, strict=True))
    sure = is_clear(margins)
    checks = list(_answer_checks(givens[sure], answers[sure]))
    checks += confidence_checks(ours[sure] / theirs[sure].clip(min=1e-9), classes=answers[sure], least=SAME_CONFIDENCE)
    several = False
    if sigmoids:
        built, floats = np.swapaxes(sigmoids, 0, 1)
        checks += threshold_checks(built, floats)
        several = len(np.unique(floats > 0.5, axis=0)) > 1

    doubt = None
    if len(set(answers)) == 1 and len(answers) >= FEWEST_ALIKE and not several and set(labels) != set(answers):
        doubt = f"The float model gives class {answers[0]} for every sample."
    if not data.labelled:
        return replace(Measure.of_means(agreement=givens == answers), checks=checks, doubt=doubt)
    measure = Measure.of_means(top1=givens == labels, top5=top5, agreement=givens == answers)
    confusions = list(zip(labels, answers.tolist(), strict=True))
    return replace(
        measure, checks=checks, doubt=doubt or _near_chance(np.array(labels), answers), confusions=confusions
    )


def _answer_checks(givens: Array, answers: Array) -> Iterator[Check]:
    same = givens == answers
    yield Check.of_share("the float model's answers given again", same, SAME_ANSWER)
    for side, title in ((answers, "the float model's answers given again"), (givens, "answers that float gives too")):
        yield from alike(Check.of_share(f"class {n}, {title}", same[side == n], SAME_ANSWER) for n in np.unique(side))


def _near_chance(labels: Array, answers: Array) -> str | None:
    """Chance is what the same answers would score in any order, so always naming the common class is no skill."""
    accuracy = float((labels == answers).mean())
    classes = np.union1d(labels, answers)
    wanted, given = ((each[:, None] == classes).mean(0) for each in (labels, answers))
    if len(set(labels.tolist())) == 1:  # then any order scores the same
        return f"The float model scores {accuracy:.1%}, near chance." if accuracy < SKILLED_KAPPA else None
    chance = float(wanted @ given)
    luck = np.sqrt(max(0.0, chance + chance**2 - (wanted * given) @ (wanted + given)) / len(labels)) / (1 - chance)
    if (accuracy - chance) / (1 - chance) >= np.clip(ONE_IN_TWENTY * luck, CHANCE_KAPPA, SKILLED_KAPPA):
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
