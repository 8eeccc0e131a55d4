"""How the zoo reads the models that edgekiln has no task for."""

from difflib import SequenceMatcher
from itertools import groupby

import numpy as np

from toolchain.kinds.detection.board.decoders import suppressed, yolox


def faces(outputs, width, height):
    """YuNet's maps hold offsets from a cell's corner and log sizes, as YOLOX's table does."""
    boxes, objects, classes = (
        np.concatenate([outputs[f"{kind}_{stride}"] for stride in (8, 16, 32)], 1) for kind in ("bbox", "obj", "cls")
    )
    return yolox({"table": np.concatenate([boxes, np.sqrt(objects), np.sqrt(classes)], 2)}, width, height)


def blaze(outputs, width, height):
    """MediaPipe's detectors give offsets and sizes in pixels, for two anchors at stride 8 and six at stride 16."""
    logits, boxes = sorted((each[0] for each in outputs.values()), key=lambda each: each.shape[1])
    centres = [
        ((column + 0.5) * stride, (row + 0.5) * stride, 0, 0)
        for stride, anchors in ((8, 2), (16, 6))
        for row, column, _ in np.ndindex(height // stride, width // stride, anchors)
    ]
    return suppressed(boxes[:, :4] + centres, 0.5 + 0.5 * np.tanh(logits / 2))


def same_text(outputs, reference, label):
    """The share of the characters that the float model reads too."""
    ours, theirs = (_read(*each.values()) for each in (outputs, reference))
    return SequenceMatcher(None, ours, theirs, autojunk=False).ratio()


def _read(probabilities):
    return [letter for letter, _ in groupby(probabilities[0].argmax(1).tolist()) if letter]  # 0 is CTC's blank
