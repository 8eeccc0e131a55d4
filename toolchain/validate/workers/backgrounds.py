"""Tells images whose label file is lost from those that hold no object, and so have none."""

from collections.abc import Iterable, Sequence

from toolchain.board.arrays import Tensors
from toolchain.errors import BuildError, abbreviate
from toolchain.kinds.workers.reader import OutputReader
from toolchain.records.classes import Backgrounds
from toolchain.records.codec import Files
from toolchain.records.dataset import Sample

SCORE = 4  # its column in a decoded box
SURE = 0.5  # the least score of an object that is taken to be there
MOST_UNLABELLED = 0.03  # of the objects that the float model is sure of. Fewer hardly move the score


def check_backgrounds(
    data: Files, samples: Sequence[Sample], references: Iterable[Tensors], reader: OutputReader
) -> None:
    """Refuses images without a label file if the float model finds objects in them, as it does in the others."""
    backgrounds = Backgrounds.find(data)
    if backgrounds is None or not reader.has_answers:
        return
    objects = {
        sample.name: int((reader.decode(outputs)[:, SCORE] >= SURE).sum())
        for sample, outputs in zip(samples, references, strict=True)
    }
    without_file = [name for name in backgrounds.names if name in objects]
    suspects = [name for name in without_file if objects[name]]
    unlabelled = sum(objects[name] for name in suspects)
    total = sum(objects.values())
    # A false alarm on a true background is no reason, so they must have objects at least half as densely.
    is_dense = 2 * unlabelled * len(objects) >= total * len(without_file)
    if is_dense and unlabelled > MOST_UNLABELLED * total:
        raise BuildError(
            f"There is no label file for {abbreviate(suspects)}, but the float model finds {unlabelled} objects there.",
            "Restore those files, or take the images out of the dataset. Give a true background an empty file.",
        )
