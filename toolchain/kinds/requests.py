from toolchain.engine.step import Request
from toolchain.records.classes import LabelShape
from toolchain.records.codec import Files


class FitLabels(Request, worker=".workers.renumbering:fit_labels"):
    labels: Files  # labels.json, and what goes with it
    rows: list[int] | None  # the labels to keep. None for all
    shape: LabelShape | None
    numbers: list[tuple[int, int]] | None  # a class of the labels, and the model's. None where they are the same
    names: list[str] | None = None  # of the model's classes, if only the labels tell them
