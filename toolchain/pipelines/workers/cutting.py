"""Cuts the crops that a later stage sees, and writes them as a dataset of image files."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from toolchain.board.answers import Answer
from toolchain.board.crops import Crop, cut_out
from toolchain.board.frames import Frame
from toolchain.data.workers.images import decode, title_of
from toolchain.engine.keys.hashes import sha256_of
from toolchain.engine.worker import tracked
from toolchain.errors import BuildError
from toolchain.pipelines.requests import CROPS, CutCrops
from toolchain.pipelines.workers.replay import Replay, on_board
from toolchain.records.codec import Files
from toolchain.records.dataset import MOST_CROPS, DatasetIndex, Sample

MOST_TO_CALIBRATE = 200  # more would only lengthen the search


def cut_crops(out: Path, request: CutCrops) -> str:
    pictures = DatasetIndex.read(request.index).samples
    replay = Replay(request.earlier, request.files)
    join = on_board(request.join)
    replay.joins[request.stage] = join  # it has no outputs yet, and is only asked for its crops
    (out / CROPS).mkdir()

    samples: list[Sample] = []
    for picture in tracked(pictures, "cutting crops", len(pictures)):
        crops = _crops_in(picture, replay, request.stage)
        if len(samples) + len(crops) > MOST_CROPS:
            raise BuildError(
                f"{request.stage} would get over {MOST_CROPS:,} crops.",
                "Raise the join's `min_score`, set its `max_crops`, or give the dataset a `limit`.",
            )
        if not crops:
            continue
        frame = frame_of(picture, request.images)
        for number, crop in enumerate(crops, start=1):
            file = f"{CROPS}{len(samples)}.png"
            Image.fromarray(cut_out(frame, crop, join).rgb()).save(out / file, compress_level=1)
            samples.append(
                Sample(
                    name=f"{picture.name}, crop {number}",
                    file=file,
                    sha256=sha256_of(out / file),
                    size=(crop.width, crop.height),
                    copy_of=picture.group,  # so that a gate counts the crops of one picture once
                )
            )
    DatasetIndex(kind="images", samples=samples).save(out)
    DatasetIndex(kind="images", samples=spread_over_pictures(samples)).write(out / request.FOR_CALIBRATION)
    return f"{len(samples):,} crops, from {len({each.group for each in samples}):,} of {len(pictures):,} pictures"


def frame_of(picture: Sample, images: Files) -> Frame:
    """Reads what the first stage saw of an image file."""
    path = images[picture.file]
    whole = decode(path, title_of(picture.file, path), picture.bits or 16)
    return Frame(np.asarray(whole.crop(picture.crop) if picture.crop else whole), "rgb")


def spread_over_pictures(crops: Sequence[Sample], most: int = MOST_TO_CALIBRATE) -> list[Sample]:
    """Chooses at most so many crops: one of each picture, then a second of each, so that no crowd outweighs all."""
    shuffled = np.random.RandomState(0).permutation(len(crops)).tolist()  # whose stream is frozen
    taken = Counter[str]()
    turns = {}
    for at in shuffled:
        turns[at] = taken[crops[at].group]
        taken[crops[at].group] += 1
    chosen = sorted(shuffled, key=turns.__getitem__)[:most]
    return [crops[at] for at in sorted(chosen)]


def _crops_in(picture: Sample, replay: Replay, wanted: str) -> list[Crop]:
    crops: list[Crop] = []

    def look(stage: str, asked: Sequence[Crop]) -> list[list[Answer]]:
        if stage != wanted:
            return replay.look(stage, asked)
        crops.extend(asked)
        return [[] for _ in asked]

    replay.follow(picture, look)
    return crops
