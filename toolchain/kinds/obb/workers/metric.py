from toolchain.kinds.detection.workers import metric
from toolchain.kinds.obb.workers.reader import RotatedBoxes
from toolchain.kinds.workers.metric import Measure, MetricInput


def score(data: MetricInput) -> Measure:
    """Measures COCO's mAP, with the overlaps of rotated boxes."""
    return metric.score(data, kind=RotatedBoxes, name="obb_map")
