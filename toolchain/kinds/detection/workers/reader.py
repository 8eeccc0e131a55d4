"""Reads a detector's outputs as rows of boxes, and refuses a decoder that makes nonsense of them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.decoding import MisfitError
from toolchain.errors import BuildError
from toolchain.kinds.detection.binding import Wanted
from toolchain.kinds.detection.board.decoders import Boxes
from toolchain.kinds.detection.board.head import Head
from toolchain.kinds.detection.board.parts import PartReader
from toolchain.kinds.detection.board.suppression import own_boxes
from toolchain.kinds.detection.workers.boxes import CONFIDENT
from toolchain.kinds.detection.workers.geometry import Geometry
from toolchain.kinds.detection.workers.settling import FOLLOWS_THE_CLASSES, Settled, settle
from toolchain.kinds.workers.digest import Digest
from toolchain.kinds.workers.finals import Finals
from toolchain.kinds.workers.reader import OutputReader
from toolchain.records.codec import Json
from toolchain.records.heads import Part

TRIAL_SAMPLES = 32  # A decoder is tried on so many.
SCORE_SLACK = 0.05  # a quantized source may round a score past 1
WIDEST_BOX = 8  # times the input
MOST_IMPOSSIBLE = 0.25  # This share of the confident boxes may have an impossible size.


class BoxReader(OutputReader):
    """A reader whose answer has a row for each box: left, top, right, bottom, score, class, and its geometry's rest."""

    GEOMETRY: ClassVar[type[Geometry]] = Geometry
    # So wide that a decoder which suppresses by itself, with the usual thresholds, loses nothing.
    OWN_DEFAULTS: ClassVar[Mapping[str, Any]] = {"min_score": 0.001, "max_overlap": 0.7, "max_boxes": 1000}
    SUPPRESSION = own_boxes
    FOLLOWS: ClassVar[Part | None] = None  # what the task reads of a head, beside its boxes

    # A described head is bound to the first outputs that show enough, which are the float model's wherever those are.
    _bound: Boxes | None = None

    @cached_property
    def geometry(self) -> Geometry:
        assert self.picture
        return self.GEOMETRY(self.picture, self.settings)

    def verify(self, references: Iterable[Tensors]) -> None:
        """Refuses a decoder that makes nonsense of the float model's outputs, and names any that does fit."""
        first = list(islice(references, TRIAL_SAMPLES)) if self.built_in else []
        try:
            self._confident_boxes(first)
        except MisfitError as error:
            why, *cures = error.args
            cure = self._other_decoders(first) or next(iter(cures), "")
            raise self._refusal(first[0], why, cure) from None

    def _other_decoders(self, references: Sequence[Tensors]) -> str | None:
        """Names all the decoders that fit, in a sentence. That one fits does not make it the right one."""
        read: dict[str, set[str]] = {}
        for name in self.reading.decoders:
            other = self.reading_as(name)
            if other.fits(references):
                head = other.head_for(references) if isinstance(other, BoxReader) else None
                read[name] = head.outputs if head else set(references[0])
        fitting = [name for name, own in read.items() if not any(own < more for more in read.values())]
        if not fitting:
            return None
        first, *others = fitting
        if others:
            return f'`decoder = "{first}"` fits. It could also be {" or ".join(others)}: name its own family.'
        return f'`decoder = "{first}"` fits.'

    def fits(self, references: Sequence[Tensors]) -> bool:
        try:
            return len(self._confident_boxes(references)) > 0
        except MisfitError:
            return False

    def head_for(self, references: Iterable[Tensors]) -> Head | None:
        """Gives the head as it is bound to the float model, or None for a decoder that describes none."""
        if not self._has_head:
            return None
        head = None
        remaining = iter(references)
        while self._bound is None and (some := list(islice(remaining, TRIAL_SAMPLES))):
            head = self._settled(some).head
        return self._bound.head if self._bound else head

    def written_head(self, references: Iterable[Tensors]) -> Json | None:
        head = self.head_for(references)
        return head.to_json() if head else None

    def direct_head(self, tail: bytes, head: Json) -> Json | None:
        direct = self._fitted(tail, Head.from_json(head))
        return direct.to_json() if direct else None

    def digest(self, outputs: Tensors) -> Digest | None:
        answer = self.decode(outputs)
        if any(columns.size for columns in self._unread_columns(outputs).values()):
            return None
        return Digest.of(outputs, answer=answer)

    def compared_values(self, references: Iterable[Tensors]) -> Callable[[Tensors], Tensors]:
        """Picks all that the boxes do not show. A raw table is mostly background, and a list may be in any order."""
        if not self.has_answers:
            return super().compared_values(references)
        first = list(islice(references, TRIAL_SAMPLES))
        if head := self.head_for(first):
            read = head.outputs
        elif len(first[0]) == 1:
            read = set(first[0])
        else:
            read = {name for name in first[0] if any(self._needs(name, each) for each in first)}

        def picked(outputs: Tensors) -> Tensors:
            unread_outputs = {name: outputs[name] for name in outputs if name not in read}
            return self._unread_columns(outputs) | unread_outputs

        return picked

    @property
    def _has_head(self) -> bool:
        return self.built_in is not None and self.built_in.heads is not None

    def _settled(self, samples: Sequence[Tensors]) -> Settled:
        """Binds the head to these outputs, and keeps it if they have left nothing open."""
        assert self.built_in
        wanted = Wanted(
            shapes={name: value.shape for name, value in samples[0].items()},
            width=self.size[0],
            height=self.size[1],
            follows=self.FOLLOWS,
            classes=self.settings.classes,
            keypoints=self.settings.keypoints,
        )
        settled = settle(self.built_in.descriptions(self.reading.settings), wanted, samples)
        if settled.is_final and not settled.objection:
            self._bound = self._decoder_of(settled.head)
        return settled

    def _decoder_of(self, head: Head) -> Boxes:
        assert self.built_in
        decoder: Boxes = self.built_in.function.load()(head.to_json())
        return decoder

    def _decoder_for(self, outputs: Tensors) -> Boxes:
        """Gives the decoder of the bound head. Only `verify` refuses values that do not fit: a build fails its gate."""
        return self._bound or self._decoder_of(self._settled([outputs]).head)

    def _fitted(self, tail: bytes, head: Head) -> Head | None:
        from toolchain.kinds.detection.workers.direct.fitting import direct_head  # only a tail needs onnxruntime

        return direct_head(tail, head, max_boxes=self.settings.max_boxes, multi_label=self.settings.multi_label)

    def _read_by_head(self, outputs: Tensors) -> Array:
        """Reads the compiled file's own outputs wherever a bundle will."""
        decoder = self._decoder_for(outputs)
        if isinstance(outputs, Finals) and (direct := self._fitted(outputs.tail, decoder.head)):
            return self._decoder_of(direct)(outputs.given, *self.size, self.settings)
        return decoder(outputs, *self.size, self.settings)

    def _decoded(self, outputs: Tensors) -> Array:
        found = self._read_by_head(outputs) if self._has_head else super()._decoded(outputs)
        if self.built_in and self.geometry.takes(0):
            found = found[:, :6]
        if found.ndim != 2 and not found.size:
            return np.empty((0, 6))
        has_rows = found.ndim == 2 and found.shape[1] >= 6 and self.geometry.takes(found.shape[1] - 6)
        if len(found) and not has_rows:
            cure = f"Return a row for each box: {self.geometry.ROW}."
            raise BuildError(f"The decoder gave an array of shape {list(found.shape)}.", cure)
        if self.decoder and not self.built_in:
            found = type(self).SUPPRESSION(found, self.settings)
        rows = found if found.shape[1] > 6 else found.reshape(-1, 6).astype(np.float64)
        return rows[np.isfinite(rows).all(1)]

    def _unread_columns(self, outputs: Tensors) -> Tensors:
        """Gives the keypoints, mask weights or angle that follow a YOLO's classes, where the task reads only boxes."""
        if isinstance(outputs, Digest) or not self._has_head:
            return {}
        head = self._decoder_for(outputs).head
        first = head.levels[0].rest
        if first is None or head.is_list:
            return {}
        reader = PartReader(head, outputs)
        unread = [reader.view(level, level.rest).values for level in head.levels if level.rest]
        columns = np.concatenate([each.reshape(-1, first.columns) for each in unread])
        return {f"{first.output} from column {first.start // first.column_step}": columns}

    def _needs(self, name: str, outputs: Tensors) -> bool:
        """Says whether the user's decoder reads an output, by blanking it."""
        blanked = outputs | {name: np.zeros_like(outputs[name])}
        try:
            return not np.array_equal(self.decode(outputs), self.decode(blanked))
        except BuildError:
            return True

    def _confident_boxes(self, references: Sequence[Tensors]) -> Array:
        """Gives the float model's confident boxes, or raises a MisfitError if they make no sense."""
        if self._has_head and references and (objection := self._settled(references).objection):
            raise objection
        found = [rows[rows[:, 4] >= CONFIDENT] for rows in map(self._decoded, references)]
        rows = np.concatenate(found) if found else np.empty((0, 6))
        if (best := rows[:, 4].max(initial=0)) > 1 + SCORE_SLACK:
            raise MisfitError(f"it finds a score of {best:.3g}, where scores end at 1", FOLLOWS_THE_CLASSES)
        sides = rows[:, 2:4] - rows[:, :2]
        is_impossible = ((sides < 0) | (sides > WIDEST_BOX * max(self.size))).any(1)
        if is_impossible.sum() > MOST_IMPOSSIBLE * len(rows):
            raise MisfitError("the boxes have impossible sizes")
        if len(rows):
            self.geometry.verify(rows)
        return rows
