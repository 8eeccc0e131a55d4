from dataclasses import replace

from toolchain.data.workers.labels.labelling import Found, Labelling
from toolchain.errors import BuildError, abbreviate
from toolchain.kinds.detection.workers.labels import keeping, read_objects
from toolchain.kinds.detection.workers.objects import Box


def read_instances(given: Labelling) -> Found:
    """Reads each image's objects with their masks, which every object but a crowd must have."""
    found = keeping(read_objects(given, "outlines"), "polygons", "runs", "keeps_overlap")
    bare = [name for name in given.sizes if any(map(_lacks_a_mask, found.labels.get(name, ())))]
    if bare:
        raise BuildError(
            f"{given.title} has boxes without a mask, for {abbreviate(bare)}.",
            'Give each object a YOLO polygon or a COCO `segmentation`, or set task = "detection".',
        )
    return replace(found, objects="masks")


def _lacks_a_mask(box: Box) -> bool:
    shape = box.shape or {}
    return not (box.crowd or shape.get("polygons") or "runs" in shape)
