from toolchain.kinds.detection.workers import metric
from toolchain.kinds.obb.workers.reader import RotatedBoxes
from toolchain.kinds.workers.metric import Measure, MetricInput


def score(data: MetricInput) -> Measure:
    return metric.score(data, RotatedBoxes, "obb_map")
