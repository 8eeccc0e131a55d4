from rapidfuzz.distance import Levenshtein

from toolchain.board.arrays import Tensors
from toolchain.kinds.text_recognition.board.decoders import text_of
from toolchain.kinds.workers.difference import Difference, Differences
from toolchain.records.explanation import Disagreement


class ChangedText(Differences):
    def __call__(self, theirs: Tensors, ours: Tensors, truth: object) -> Difference:
        if not self.reader.has_answers:
            return super().__call__(theirs, ours, truth)
        alphabet = self.reader.settings.alphabet
        old = text_of(self.reader.decode(theirs), alphabet)
        new = text_of(self.reader.decode(ours), alphabet)
        changes = Levenshtein.distance(old, new)
        is_legible = alphabet or not self.reader.built_in
        summary = f"Float reads “{old}”, built “{new}”" if is_legible else f"{changes} of {len(old)} symbols change"
        return Difference(changes / max(len(old), 1), Disagreement(summary))
