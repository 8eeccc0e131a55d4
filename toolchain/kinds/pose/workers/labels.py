from dataclasses import replace

from toolchain.data.workers.labels.labelling import Found, Labelling
from toolchain.errors import BuildError
from toolchain.kinds.detection.workers.labels import keeping, read_objects
from toolchain.kinds.detection.workers.objects import Box


def read_poses(given: Labelling) -> Found:
    """Reads each image's objects with their keypoints, of which all must have equally many."""
    found = keeping(read_objects(given, "poses"), "keypoints", "area")
    counts = {len(box.shape.get("keypoints", ())) // 3 for boxes in found.labels.values() for box in boxes} - {0}
    if len(counts) != 1:
        problem = f"{' and '.join(map(str, sorted(counts)))} keypoints for an object" if counts else "no keypoints"
        raise BuildError(
            f"{given.title} has {problem}.",
            'Give YOLO pose lines or COCO keypoints, as many for each object, or set task = "detection".',
        )
    labels = {name: list(map(_as_coco_counts_it, boxes)) for name, boxes in found.labels.items()}
    return replace(found, labels=labels, objects="poses")


def _as_coco_counts_it(box: Box) -> Box:
    """Marks a COCO object with no labelled keypoint as a crowd, which does not count. To Ultralytics it is missed."""
    assert box.shape is not None
    is_cocos = "area" in box.shape
    visibilities = box.shape.get("keypoints", [])[2::3]
    if is_cocos and not any(visibilities):
        return box._replace(crowd=True)
    return box
