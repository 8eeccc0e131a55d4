from toolchain.kinds.detection.workers import metric
from toolchain.kinds.instance_segmentation.workers.reader import Masks
from toolchain.kinds.workers.metric import Measure, MetricInput


def score(data: MetricInput) -> Measure:
    return metric.score(data, Masks, "mask_map")
