"""Measures how well a model sees images that have no labels.

A model that is fed wrongly answers faintly, alike for all images, or differently for an image's mirror. A task's
`evidence` takes its reader and some `Views`. It gives a number for each image, from about 0 for a blind model upwards.
"""

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.classes import Form
from toolchain.kinds.workers.reader import ClassReader
from toolchain.kinds.workers.views import MIRRORED, Views


def same_classes(reader: ClassReader, views: Views) -> Array:
    """Gives the chance that an image and its mirror are given one class, less that for two different images."""
    plain = [views.outputs(at) for at in range(len(views))]
    mirrored = [views.outputs(at, MIRRORED) for at in range(len(views))]
    form = Form.of(map(reader.class_scores, plain))

    def chance(one: Tensors, mirror: Tensors) -> float:
        ours = reader.class_scores(one)
        theirs = reader.class_scores(mirror)
        if theirs.ndim > 1:
            theirs = theirs[..., ::-1]
        if form is Form.NUMBERS:
            return float(np.mean(form.answer(ours) == form.answer(theirs)))
        return float((form.probabilities(ours) * form.probabilities(theirs)).sum(0).mean())

    with_own_mirror = [chance(each, mirrored[at]) for at, each in enumerate(plain)]
    with_other_mirror = [chance(each, mirrored[at - 1]) for at, each in enumerate(plain)]
    return np.asarray(np.subtract(with_own_mirror, with_other_mirror))
