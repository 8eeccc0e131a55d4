from toolchain.kinds.detection.workers import metric
from toolchain.kinds.instance_segmentation.workers.reader import Masks
from toolchain.kinds.workers.metric import Measure, MetricInput


def score(data: MetricInput) -> Measure:
    """Measures COCO's mAP, with the overlaps of masks."""
    return metric.score(data, kind=Masks, name="mask_map")
