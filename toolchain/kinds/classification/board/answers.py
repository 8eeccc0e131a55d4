from __future__ import annotations

import numpy as np

from toolchain.board.answers import Answer, Scene
from toolchain.board.arrays import Array
from toolchain.board.classes import Form

BEST = 5


def best_classes(found: Array, scene: Scene) -> list[Answer]:
    """Returns the five likeliest classes, or the one class of a model that gives its number."""
    form = Form[scene.settings.form or "LOGITS"]
    values = found.ravel()
    if form is Form.NUMBERS:
        return [scene.named(int(form.answer(values)))]
    chances = form.probabilities(values)
    ranked = np.argsort(-form.scores(values), kind="stable")
    return [{**scene.named(at), "score": float(chances[at])} for at in ranked[:BEST].tolist()]
