from __future__ import annotations

import numpy as np

from toolchain.board.answers import Answer, Scene
from toolchain.board.arrays import Array
from toolchain.board.classes import Form
from toolchain.board.decoding import sigmoid

PRESENT = 0.5


def chances_of(found: Array, form: Form) -> Array:
    """Returns the probability that each class is present, whatever the others are."""
    values = np.nan_to_num(found.ravel().astype(np.float64))
    return sigmoid(values) if form is Form.LOGITS else values


def present_classes(found: Array, scene: Scene) -> list[Answer]:
    """Returns the classes that reach `min_score`, the likeliest first."""
    chances = chances_of(found, Form[scene.settings.form or "LOGITS"])
    present = np.flatnonzero(chances >= scene.settings.min_score)
    ranked = present[np.argsort(-chances[present], kind="stable")]
    return [{**scene.named(at), "score": float(chances[at])} for at in ranked.tolist()]
