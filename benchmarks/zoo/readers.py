"""How the zoo reads the models that edgekiln has no task for."""

from difflib import SequenceMatcher
from itertools import groupby

from toolchain.validate.decoders import yolov8


def pose_boxes(outputs, width, height):
    return yolov8({"boxes": outputs["output0"][:, :5]}, width, height)


def segment_boxes(outputs, width, height):
    return yolov8({"boxes": outputs["output0"][:, :84]}, width, height)


def same_text(outputs, reference, label):
    """The share of the characters that the float model reads too."""
    ours, theirs = (_read(*each.values()) for each in (outputs, reference))
    return SequenceMatcher(None, ours, theirs, autojunk=False).ratio()


def _read(probabilities):
    return [letter for letter, _ in groupby(probabilities[0].argmax(1).tolist()) if letter]  # 0 is CTC's blank
