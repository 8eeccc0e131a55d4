"""Scores a model that gives one pose. It is not asked to find everyone, so a picture counts once."""

from collections.abc import Callable

import numpy as np

from toolchain.board.answers import Scene
from toolchain.board.arrays import Array
from toolchain.errors import BuildError
from toolchain.kinds.detection.workers.boxes import CONFIDENT
from toolchain.kinds.detection.workers.objects import Box
from toolchain.kinds.pose.workers.similarity import similarity_to_labels
from toolchain.kinds.pose.workers.single.comparison import PoseComparison, Poses
from toolchain.kinds.workers.metric import Case, Measure, MetricInput
from toolchain.records.dataset import FEWEST_TO_VALIDATE

THRESHOLDS = np.linspace(0.5, 0.95, 10)  # COCO's
ABOVE_CHANCE = 0.1  # of the way from there to a full score
SHOW_IT_ONE = "It gives one pose, so each picture must be cropped to about one person, hand or face."


def score(data: MetricInput) -> Measure:
    """Scores the poses against labels, or else against the float model's."""
    assert data.picture is not None
    cases: list[Case] = []
    our_rows: list[Array] = []
    their_rows: list[Array] = []
    for case, ours, theirs in data.decoded():
        cases.append(Case(outputs={}, reference={}, sample=case.sample, label=case.label))  # heatmaps are large
        our_rows.append(ours)
        their_rows.append(theirs)
    poses = Poses.from_rows(our_rows)
    floats = Poses.from_rows(their_rows)
    size = (data.picture.width, data.picture.height)
    comparison = PoseComparison(ours=poses, theirs=floats, size=size, settings=data.settings)
    if data.labelled:
        return _by_labels(data, cases, poses=poses, floats=floats, comparison=comparison)
    return _by_agreement(floats, comparison)


def _by_agreement(floats: Poses, comparison: PoseComparison) -> Measure:
    """Gives the share of the float model's confident poses that are found again."""
    sure = floats.scores >= CONFIDENT
    doubt = None
    if not sure.any():
        doubt = f"The float model finds nothing: its best score is {floats.scores.max():.2f}. {SHOW_IT_ONE}"
    elif sure.sum() < min(FEWEST_TO_VALIDATE, len(sure)):
        doubt = f"The float model finds a pose in only {sure.sum()} of {len(sure):,} pictures. {SHOW_IT_ONE}"
    agreement = _mean_over(comparison.is_found_again, counted=sure if sure.any() else ~sure)
    return Measure(
        scores={"agreement": agreement(np.ones(len(sure)))},
        weighted=agreement,
        checks=list(comparison.checks()),
        doubt=doubt,
    )


def _by_labels(
    data: MetricInput, cases: list[Case], *, poses: Poses, floats: Poses, comparison: PoseComparison
) -> Measure:
    """Gives the mean similarity to the labelled pose that is most alike, over the pictures that have any."""
    counted = np.array([bool(_people_in(case)) for case in cases])
    if not counted.any():
        problem = "The labels hold no pose, so there is nothing to measure."
        raise BuildError(problem, "Check the dataset's `labels`.")

    def similarities(keypoints: Array) -> Array:
        return np.array([_best_similarity(each, case, data) for each, case in zip(keypoints, cases, strict=True)])

    own = np.where(poses.scores > 0, similarities(poses.keypoints), 0)
    oks = float(own[counted].mean())
    recall = float((own[counted, None] >= THRESHOLDS).mean())
    # On tight crops, even the pose of another picture is not far off. The next one might be a video's next frame.
    others = np.roll(poses.keypoints, len(cases) // 2, axis=0)
    chance = float(similarities(others)[counted].mean()) if len(cases) > 1 else 0.0
    doubt = None
    if counted.sum() < min(FEWEST_TO_VALIDATE, len(cases)):
        doubt = f"Only {counted.sum()} of {len(cases):,} pictures have a labelled pose, and the others do not count."
    elif oks <= chance + ABOVE_CHANCE * (1 - chance):
        doubt = f"The float model scores {oks:.3f} OKS, where other pictures' poses score {chance:.3f}. {SHOW_IT_ONE}"
    # Labels may show a model to be good although all its scores are low.
    best = floats.scores.max()
    confident = min(CONFIDENT, best / 2) if best else CONFIDENT
    return Measure(
        scores={"oks": oks, "keypoint_ar": recall},
        weighted=_mean_over(own, counted=counted),
        checks=list(comparison.checks(confident)),
        doubt=doubt,
    )


def _people_in(case: Case) -> list[Box]:
    """Gives the labelled objects that have a visible keypoint."""
    boxes = (Box(*each) for each in case.label)
    return [box for box in boxes if not box.crowd and any((box.shape or {}).get("keypoints", [])[2::3])]


def _best_similarity(keypoints: Array, case: Case, data: MetricInput) -> float:
    assert case.sample.size and data.picture
    in_image = Scene(*case.sample.size, data.picture).in_image(keypoints[None, :, :2])
    return float(similarity_to_labels(in_image, _people_in(case), data.settings).max(initial=0))


def _mean_over(values: Array, *, counted: Array) -> Callable[[Array], float]:
    """Makes the function that gives their mean, had each picture been drawn so many times."""

    def mean(times: Array) -> float:
        weights = np.where(counted, times, 0)
        return float(weights @ values / weights.sum()) if weights.any() else np.nan

    return mean
