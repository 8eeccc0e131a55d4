from functools import cache

import numpy as np

from toolchain.data.records import Array, Tensors
from toolchain.engine.worker import warn
from toolchain.errors import BuildError
from toolchain.validate.metrics.cases import Exam, Measure
from toolchain.validate.metrics.hints import CHECK_CONTRACT


def score(exam: Exam) -> Measure:
    threshold = cache(exam.threshold)

    def ranking(outputs: Tensors) -> Array:
        scores = exam.decode(outputs).ravel().astype(np.float64)
        return np.argsort(-(scores if len(scores) > 1 else np.array([threshold(), scores[0]])), kind="stable")

    hits, answers, labels, classes = [], set(), set(), 0
    for case in exam.cases:
        ours, answer = ranking(case.outputs), int(ranking(case.reference)[0])
        label, classes = case.label if exam.labelled else answer, len(ours)
        if label >= classes:
            raise BuildError(
                f"{case.sample['name']} has class {label}, but the model's classes are 0 to {classes - 1}.",
                "If the labels count from 1, set label_offset = -1 for the dataset.",
            )
        hits.append((ours[0] == label, label in ours[:5], ours[0] == answer, answer == label))
        answers.add(answer)
        labels.add(label)
    if exam.assumed_classes and exam.assumed_classes + exam.label_offset != classes:
        raise BuildError(
            f"The labels name {exam.assumed_classes} classes and the model has {classes}, so their order is unknown.",
            "Set the dataset's `classes` to a file of names in the model's order, or `label_offset` for a background.",
        )

    top1, top5, agreement, float_hits = np.transpose(hits)
    float_top1 = float_hits.mean()
    if len(answers) == 1 and len(hits) >= 8 and (len(labels) > 1 or not exam.labelled):
        warn(f"The float model gives class {answers.pop()} for every sample. {CHECK_CONTRACT}")
    elif exam.labelled and float_top1 < min(1 / classes + 0.1, max(3 / classes, 0.05)):
        warn(
            f"The float model scores {float_top1:.1%}, near chance. {CHECK_CONTRACT} Then `label_offset` and `classes`."
        )
    if exam.labelled:
        return Measure.of_means(top1=top1, top5=top5, agreement=agreement)
    return Measure.of_means(agreement=agreement)
