"""What `init` can tell of a model from its tensors alone. Every answer is marked as a guess."""

from collections.abc import Mapping
from typing import Any

STRIDES = (8, 16, 32)


def guess_task(facts: Mapping[str, Any]) -> tuple[str, str | None]:
    """The task, and its decoder if it needs one."""
    outputs = [each["shape"] for each in facts["outputs"]]
    images = [each["shape"] for each in facts["inputs"] if is_image(each)]
    first, ranks = outputs[0], sorted(map(len, outputs))
    if images and "host_outputs" in facts and len(facts["host_outputs"]) == 4:
        return "detection", "ssd"
    if images and len(first) == 3 and None not in first:
        cells = sum(-(-images[0][2] // stride) * -(-images[0][3] // stride) for stride in STRIDES)
        decoders = {(1, cells): "yolox", (1, 3 * cells): "yolov5", (2, cells): "yolov8"}
        for (axis, count), decoder in decoders.items():
            if first[axis] == count:
                return "detection", decoder
    if ranks == [2] or (ranks == [4] and first[2:] == [1, 1]):
        return "classification", None
    if images and ranks == [4]:
        return "segmentation", None
    return "generic", None


def guess_preset(facts: Mapping[str, Any], task: str, decoder: str | None) -> str:
    if decoder:
        return {"yolox": "yolox", "ssd": "tf"}.get(decoder, "ultralytics")
    from_pytorch = not any(each["channels_last"] for each in facts["inputs"])
    has_colour = all(each["shape"][1] == 3 for each in facts["inputs"] if is_image(each))
    if from_pytorch and has_colour and task != "generic":
        return "imagenet" if task == "classification" else "torch"
    return "unit"


def is_image(spec: Mapping[str, Any]) -> bool:
    return len(spec["shape"]) == 4 and spec["shape"][1] in (1, 3)
