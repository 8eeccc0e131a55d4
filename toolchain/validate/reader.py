"""Makes sense of a compiled model's outputs: runs the part that was cut off, and decodes."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
from onnx import ModelProto

from toolchain.contract import Contract
from toolchain.data.records import Array, Tensors
from toolchain.data.usercode import load_function
from toolchain.errors import BuildError
from toolchain.graphs.runtime import Session
from toolchain.validate.decoders import DECODERS


def through(tail: Path | ModelProto | None, outputs: Iterable[Tensors]) -> Iterator[Tensors]:
    return map(Session(tail), outputs) if tail else iter(outputs)


class Reader:
    def __init__(self, contract: Contract, code: Mapping[str, Path], task: str, decoder: str | None) -> None:
        self.task, self.picture = task, contract.picture
        self.has_decoder = decoder is not None
        self._decoder = (DECODERS.get(decoder) or load_function(decoder, code)) if decoder else None
        if task in ("detection", "segmentation") and self.picture is None:
            raise BuildError(
                f"The task {task} needs a model that takes an image.", "Use `generic`, or your own `metric`."
            )

    def decode(self, outputs: Tensors) -> Array:
        if self._decoder is None:
            return next(iter(outputs.values()))
        size = (self.picture.width, self.picture.height) if self.picture else (0, 0)
        return np.asarray(self._decoder(outputs, *size))
