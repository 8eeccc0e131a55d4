from toolchain.kinds.detection.workers import metric as of_objects
from toolchain.kinds.pose.workers.reader import Keypoints
from toolchain.kinds.pose.workers.single import metric as of_one_pose
from toolchain.kinds.workers.metric import Measure, MetricInput


def score(data: MetricInput) -> Measure:
    """Scores one pose by its keypoint similarity, and a detector's poses by COCO's keypoint mAP."""
    if data.settings.pose_head is not None:
        return of_one_pose.score(data)
    return of_objects.score(data, kind=Keypoints, name="keypoint_map")
