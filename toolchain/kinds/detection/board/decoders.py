"""A detector's outputs as rows of left, top, right, bottom, score and class, in the input's pixels."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from toolchain.board.arrays import Array
from toolchain.board.decoding import Settings
from toolchain.kinds.detection.board.candidates import candidates
from toolchain.kinds.detection.board.head import Head
from toolchain.kinds.detection.board.suppression import LEAST_AVERAGED, averaged, suppressed


class Boxes:
    """The decoder of one bound head, given as JSON. Any keypoints follow in each row, as x, y and a confidence."""

    def __init__(self, head: Mapping[str, Any]) -> None:
        self.head = Head.from_json(head)

    def __call__(self, outputs: Mapping[str, Array], width: int, height: int, settings: Settings) -> Array:
        if self.head.suppression == "averaged":
            # A box that scores too little to be shown still counts in the mean of one that is.
            averaging = settings._replace(min_score=min(settings.min_score, LEAST_AVERAGED))
            rows = averaged(self.ranked(outputs, averaging), settings)
            return rows[rows[:, 4] >= settings.min_score]
        if self.head.suppression == "none":
            return self.ranked(outputs, settings)[: settings.max_boxes]
        return suppressed(self.ranked(outputs, settings), settings)

    def ranked(self, outputs: Mapping[str, Array], settings: Settings) -> Array:
        """Gives a row for each candidate that scores enough, the best first."""
        rows = candidates(self.head, outputs, settings.min_score).ranked(settings)
        if self.head.levels[0].class_id:  # it follows the number of the one column of scores
            return np.delete(rows, 5, axis=1)
        return rows
