from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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

TRIAL_SAMPLES = 32  # on which a decoder is tried
SCORE_SLACK = 0.05  # a quantized source may round a score past 1
WIDEST_BOX = 8  # times the input


class BoxReader(OutputReader):
    """The answer has a row for each box: left, top, right, bottom, score, class, and what its geometry adds."""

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
        """The refusal names a decoder that does fit."""
        first = list(islice(references, TRIAL_SAMPLES)) if self.built_in else []
        try:
            self._confident_boxes(first)
        except MisfitError as error:
            cures = [*self._decoders_that_fit(first), *error.args[1:]]
            raise self._refusal(first[0], error.args[0], *cures[:1]) from None

    def _decoders_that_fit(self, references: Sequence[Tensors]) -> Iterator[str]:
        """Yields one sentence, or none. It names them all, since fitting does not make a decoder the right one."""
        read: dict[str, set[str]] = {}
        for name in self.reading.decoders:
            other = self.reading_as(name)
            if other.fits(references):
                head = other.head_for(references) if isinstance(other, BoxReader) else None
                read[name] = head.outputs if head else set(references[0])
        fitting = [name for name, own in read.items() if not any(own < more for more in read.values())]
        if len(fitting) == 1:
            yield f'`decoder = "{fitting[0]}"` fits.'
        elif fitting:
            yield f'`decoder = "{fitting[0]}"` fits. It could also be {" or ".join(fitting[1:])}: name its own family.'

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
        return None if any(map(np.size, self._unread_columns(outputs).values())) else Digest.of(outputs, answer=answer)

    def compared_values(self, references: Iterable[Tensors]) -> Callable[[Tensors], Tensors]:
        """All that the boxes do not show. A raw table is mostly background, and a list may be in any order."""
        if not self.has_answers:
            return super().compared_values(references)
        first = list(islice(references, TRIAL_SAMPLES))
        if head := self.head_for(first):
            read = head.outputs
        elif len(first[0]) == 1:
            read = set(first[0])
        else:
            read = {name for name in first[0] if any(self._needs(name, each) for each in first)}
        return lambda outputs: self._unread_columns(outputs) | {key: outputs[key] for key in outputs if key not in read}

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
        """Values that a head does not fit are refused only in `verify`. A build that gives them fails its gate."""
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
        found = found[:, :6] if self.built_in and self.geometry.takes(0) else found
        if found.ndim != 2 and not found.size:
            return np.empty((0, 6))
        if len(found) and (found.ndim != 2 or found.shape[1] < 6 or not self.geometry.takes(found.shape[1] - 6)):
            cure = f"Return a row for each box: {self.geometry.ROW}."
            raise BuildError(f"The decoder gave an array of shape {list(found.shape)}.", cure)
        if self.decoder and not self.built_in:
            found = type(self).SUPPRESSION(found, self.settings)
        rows = found if found.shape[1] > 6 else found.reshape(-1, 6).astype(np.float64)
        return rows[np.isfinite(rows).all(1)]

    def _unread_columns(self, outputs: Tensors) -> Tensors:
        """The keypoints, mask weights or angle that follow a YOLO's classes, for a task that knows only boxes."""
        if isinstance(outputs, Digest) or not self._has_head:
            return {}
        head = self._decoder_for(outputs).head
        reader = PartReader(head, outputs)
        unread = [reader.view(level, level.rest).values for level in head.levels if level.rest]
        first = head.levels[0].rest
        if first is None or head.is_list:
            return {}
        columns = np.concatenate([each.reshape(-1, first.columns) for each in unread])
        return {f"{first.output} from column {first.start // first.column_step}": columns}

    def _needs(self, name: str, outputs: Tensors) -> bool:
        """The user's decoder does not say what it reads, so each output is blanked in turn."""
        try:
            return not np.array_equal(self.decode(outputs), self.decode(outputs | {name: np.zeros_like(outputs[name])}))
        except BuildError:
            return True

    def _confident_boxes(self, references: Sequence[Tensors]) -> Array:
        if self._has_head and references and (objection := self._settled(references).objection):
            raise objection
        found = [rows[rows[:, 4] >= CONFIDENT] for rows in map(self._decoded, references)]
        rows = np.concatenate(found) if found else np.empty((0, 6))
        if (best := rows[:, 4].max(initial=0)) > 1 + SCORE_SLACK:
            raise MisfitError(f"it finds a score of {best:.3g}, where scores end at 1", FOLLOWS_THE_CLASSES)
        sides = rows[:, 2:4] - rows[:, :2]
        if 4 * ((sides < 0) | (sides > WIDEST_BOX * max(self.size))).any(1).sum() > len(rows):
            raise MisfitError("the boxes have impossible sizes")
        if len(rows):
            self.geometry.verify(rows)
        return rows
