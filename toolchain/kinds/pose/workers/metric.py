from toolchain.kinds.detection.workers import metric
from toolchain.kinds.pose.workers.reader import Keypoints
from toolchain.kinds.workers.metric import Measure, MetricInput


def score(data: MetricInput) -> Measure:
    return metric.score(data, Keypoints, "keypoint_map")
