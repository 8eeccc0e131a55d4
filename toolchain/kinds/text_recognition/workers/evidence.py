"""What a reader of text shows without labels. Text has no mirror, so this goes by how sure the model is."""

import numpy as np

from toolchain.board.arrays import Array
from toolchain.kinds.text_recognition.board.decoders import PROBABILITY, steps_of
from toolchain.kinds.workers.reader import OutputReader
from toolchain.kinds.workers.verdict import Verdict
from toolchain.kinds.workers.views import Views

FEWEST_BLANKS = 0.15  # of the steps. CTC puts blanks between symbols, and after the last


def sure_symbols(reader: OutputReader, views: Views) -> Array:
    """Counts the symbols that are read in each image, each by how sure it is."""
    return np.array([(reader.decode(views.whole(at))[:, PROBABILITY] ** 4).sum() for at in range(len(views))])


def blanks_verdict(reader: OutputReader, views: Views) -> Verdict:
    """Judges whether the class that is taken for CTC's blank is the commonest, as a true blank is."""
    steps = [steps_of(views.outputs(at), reader.settings) for at in range(len(views))]
    blank = reader.settings.blank % steps[0].shape[1]
    best = np.array([each.argmax(1) for each in steps])
    agreements = [np.array([np.mean(each == blank)]) for each in best]
    if np.bincount(best.ravel()).argmax() != blank or np.mean(agreements) < FEWEST_BLANKS:
        doubt = f"class {blank} is not its blank"
        if reader.settings.alphabet is None:
            doubt += ", or its classes are not its last axis, which --alphabet would show"
        return Verdict(agreements=agreements, doubt=doubt, is_refuted=True)
    if (best == blank).all():
        return Verdict(agreements=agreements, doubt="it reads no text in your images")
    return Verdict(agreements=agreements)
