"""The step that keeps validation samples out of calibration."""

from dataclasses import field

from toolchain.engine.step import Request
from toolchain.records.codec import Files

VALIDATION = "validation"
CALIBRATION = "calibration"


class KeepApart(Request, worker=".workers.division:keep_apart"):
    """Writes an index for each use, as USE.json. Without one for validation, a part of calibration's becomes it."""

    indexes: Files  # by their use
    images: Files  # as USE/FILE, for the sets that have image files
    sounds: Files = field(default_factory=dict)  # likewise
    datasets: dict[str, str]  # their names, by their use
    has_clips: bool = False  # the model has state, so each folder of images is a clip
