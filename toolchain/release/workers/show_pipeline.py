"""A built pipeline's answers for some images, and a picture of each beside the float one's, above their crops."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from toolchain.board.answers import Answer
from toolchain.board.arrays import Array
from toolchain.board.crops import Crop, cut_out
from toolchain.board.frames import Frame
from toolchain.pipelines.workers.cutting import frame_of
from toolchain.pipelines.workers.replay import Replay
from toolchain.records.dataset import DatasetIndex, Sample
from toolchain.records.files import read_class_names
from toolchain.release.requests import ShowPipeline
from toolchain.release.workers.shown_pictures import painted, save_shown, shown_image

THUMBNAIL = 96  # the most pixels that a crop is high
GAP = 4
MOST_CROPS = 40  # of one stage


def show_pipeline(out: Path, request: ShowPipeline) -> None:
    """Writes ShownSamples, and the pictures under pictures/."""
    names = {stage: read_class_names(path) for stage, path in request.class_names.items()}
    floats = Replay(stages=request.stages, files=request.floats, class_names=names)
    built = Replay(stages=request.stages, files=request.built, class_names=names)
    shown = []
    for picture in DatasetIndex.read(request.index).samples:
        frame = frame_of(picture, request.images)
        theirs, float_panel = _followed(floats, picture, frame, title="float", min_score=request.min_score)
        ours, built_panel = _followed(built, picture, frame, title=request.variant, min_score=request.min_score)
        panels = [float_panel, built_panel]
        shown.append(shown_image(out, picture.name, frame.rgb(), ours=ours, theirs=theirs, panels=panels))
    save_shown(out, shown)


def _followed(
    replay: Replay, picture: Sample, frame: Frame, *, title: str, min_score: float
) -> tuple[list[Answer], Array]:
    """Gives the next picture's answers, and a panel that shows them."""
    sheets = []

    def look(stage: str, crops: Sequence[Crop]) -> list[list[Answer]]:
        if crops:
            images = [cut_out(frame, each, replay.joins[stage]).rgb() for each in crops[:MOST_CROPS]]
            sheets.append(painted(_sheet(images, frame.width), [], f"what {stage} sees"))
        return replay.look(stage, crops)

    answers = [each for each in replay.follow(picture, look) if each.get("score", 1) >= min_score]
    parts = [painted(frame.rgb(), answers, title), *sheets]
    width = max(each.shape[1] for each in parts)
    padded = (np.pad(each, ((0, 0), (0, width - each.shape[1]), (0, 0)), constant_values=255) for each in parts)
    return answers, np.vstack(list(padded))


def _sheet(images: Sequence[Array], width: int) -> Array:
    """Lays images out in rows of this width."""
    places = []
    left = 0
    top = 0
    bottom = 0
    for image in map(Image.fromarray, images):
        if image.height > THUMBNAIL or image.width > width:
            image = ImageOps.contain(image, (width, THUMBNAIL))
        if left + image.width > width:
            left = 0
            top = bottom
        places.append((image, (left, top)))
        left += image.width + GAP
        bottom = max(bottom, top + image.height + GAP)
    sheet = Image.new("RGB", (width, bottom), "white")
    for image, corner in places:
        sheet.paste(image, corner)
    return np.asarray(sheet)
