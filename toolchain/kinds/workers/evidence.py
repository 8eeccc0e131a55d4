"""How well a model sees images that have no labels. One that is fed wrongly answers faintly, alike for all images,
or otherwise for an image's mirror.

A task's `evidence` takes its reader, the outputs for some images and those for their mirrors. It gives a number for
each image, from about 0 for a blind model upwards.
"""

from collections.abc import Sequence

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.classes import Form
from toolchain.kinds.workers.reader import ClassReader


def same_classes(reader: ClassReader, plain: Sequence[Tensors], mirrored: Sequence[Tensors]) -> Array:
    """The chance that an image and its mirror are given one class, less that for two different images."""
    form = Form.of(map(reader.class_scores, plain))

    def chance(one: Tensors, mirror: Tensors) -> float:
        ours, theirs = reader.class_scores(one), reader.class_scores(mirror)
        theirs = theirs[..., ::-1] if theirs.ndim > 1 else theirs
        if form is Form.NUMBERS:
            return float(np.mean(form.answer(ours) == form.answer(theirs)))
        return float((form.probabilities(ours) * form.probabilities(theirs)).sum(0).mean())

    return np.array([chance(each, mirrored[at]) - chance(each, mirrored[at - 1]) for at, each in enumerate(plain)])
