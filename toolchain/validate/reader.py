"""Makes sense of a compiled model's outputs: runs the part that was cut off, and decodes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from onnx import ModelProto

from toolchain.contract import Contract
from toolchain.data.records import Array, Tensors
from toolchain.data.usercode import load_function
from toolchain.errors import BuildError
from toolchain.graphs.runtime import Session
from toolchain.validate.compare.boxes import CONFIDENT
from toolchain.validate.decoders import BEFORE_CLASSES, DECODERS, MisfitError, table

SCORE_SLACK = 0.05  # a quantized source may round a score past 1
WIDEST_BOX = 8  # times the input


def through(tail: Path | ModelProto | None, outputs: Iterable[Tensors]) -> Iterator[Tensors]:
    return map(Session(tail), outputs) if tail else iter(outputs)


class Reader:
    def __init__(self, contract: Contract, code: Mapping[str, Path], task: str, decoder: str | None) -> None:
        self.task, self.picture, self.decoder = task, contract.picture, decoder
        self._contract = contract
        self._size = (self.picture.width, self.picture.height) if self.picture else (0, 0)
        self._decode = (DECODERS.get(decoder) or load_function(decoder, code)) if decoder else None
        if task in ("detection", "segmentation") and self.picture is None:
            raise BuildError(
                f"The task {task} needs a model that takes an image.", "Use `generic`, or your own `metric`."
            )

    @property
    def finds_boxes(self) -> bool:
        return self.task == "detection" and self.decoder is not None

    def decode(self, outputs: Tensors) -> Array:
        if self._decode is None:
            return next(iter(outputs.values()))
        answer = np.asarray(self._decode(self._parted(outputs)[0], *self._size))
        return _rows(answer) if self.finds_boxes else answer

    def verify(self, references: Sequence[Tensors]) -> None:
        """Refuses a decoder of ours that makes nonsense of the float model's outputs, and names those that do not."""
        if self.decoder not in DECODERS:
            return
        try:
            self._confident_boxes(references)
        except MisfitError as error:
            fitting = [name for name in DECODERS if self.reading_as(name)._fits(references)]
            if not fitting:
                raise
            raise MisfitError(self.decoder, references[0], error.why, f'`decoder = "{fitting[0]}"` fits.') from None

    def reading_as(self, decoder: str) -> "Reader":
        return Reader(self._contract, {}, self.task, decoder)

    def read_outputs(self, references: Sequence[Tensors]) -> set[str]:
        """Those that go into the boxes. A user's decoder does not say, so each is blanked in turn."""
        names = list(references[0])
        if self.decoder in BEFORE_CLASSES or len(names) == 1:
            return {names[0]}
        return {name for name in names if any(self._needs(name, outputs) for outputs in references)}

    def beside_boxes(self, outputs: Tensors, read: set[str]) -> Tensors:
        """All that a detector gives and its boxes do not show."""
        return self._parted(outputs)[1] | {name: value for name, value in outputs.items() if name not in read}

    def _parted(self, outputs: Tensors) -> tuple[Tensors, Tensors]:
        """The outputs without the key points, mask weights or angle that follow a YOLO's classes, and those."""
        if self.decoder not in BEFORE_CLASSES or self._contract.classes is None:
            return outputs, {}
        name, rows = next(iter(outputs)), table(outputs, self.decoder, *self._size)
        end = BEFORE_CLASSES[self.decoder] + self._contract.classes
        return outputs | {name: rows[None, :, :end]}, {f"{name} from column {end}": rows[:, end:]}

    def _needs(self, name: str, outputs: Tensors) -> bool:
        try:
            return not np.array_equal(self.decode(outputs), self.decode(outputs | {name: np.zeros_like(outputs[name])}))
        except BuildError:
            return True

    def _fits(self, references: Sequence[Tensors]) -> bool:
        try:
            return len(self._confident_boxes(references)) > 0
        except MisfitError:
            return False

    def _confident_boxes(self, references: Sequence[Tensors]) -> Array:
        assert self.decoder
        rows = np.concatenate([self.decode(outputs) for outputs in references])
        if (best := rows[:, 4].max(initial=0)) > 1 + SCORE_SLACK:
            raise MisfitError(
                self.decoder,
                references[0],
                f"it finds a score of {best:.3g}, where scores end at 1",
                "If key points, mask weights or an angle follow the classes, export the model with Ultralytics' "
                "metadata. If these are logits or finished boxes, write a `decoder` as module:function.",
            )
        rows = rows[rows[:, 4] >= CONFIDENT]
        sides = rows[:, 2:4] - rows[:, :2]
        if 4 * ((sides < 0) | (sides > WIDEST_BOX * max(self._size))).any(1).sum() > len(rows):
            raise MisfitError(self.decoder, references[0], "the boxes have impossible sizes")
        return rows


def _rows(found: Array) -> Array:
    if found.size and (found.ndim != 2 or found.shape[1] != 6):
        raise BuildError(
            f"The decoder gave an array of shape {list(found.shape)}.",
            "Return a row for each box: left, top, right, bottom, score, class.",
        )
    rows = found.reshape(-1, 6).astype(np.float64)
    return rows[np.isfinite(rows).all(1)]
