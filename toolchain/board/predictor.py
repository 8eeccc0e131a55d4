"""What `load` gives a program: a model of a bundle, to call on images and to draw its answers."""

from __future__ import annotations

import json
import os
from pathlib import Path

from toolchain.board.answers import Answer
from toolchain.board.arrays import Array, Tensors
from toolchain.board.drawing import Canvas
from toolchain.board.entries import ModelEntry
from toolchain.board.interpreter import SHOWN
from toolchain.board.model import Model
from toolchain.board.network import Network
from toolchain.board.own_decoder import absolute
from toolchain.board.stages import Stages


class BundlePredictor:
    def __init__(self, folder: Path, model: str | None = None, unit: str | None = None) -> None:
        self.stages = self._open(folder, model, unit)

    def __call__(
        self, image: Array | str | os.PathLike[str], min_score: float = SHOWN, *, color: str = "rgb"
    ) -> list[Answer]:
        """Gives the answers for a file or an array, in that image's pixels. OpenCV's frames need `color="bgr"`."""
        job = self.stages.prepare(self.stages.read(image, color))
        return self.stages.finish(job, self.stages.infer(job), min_score)

    def draw(
        self,
        image: Array | str | os.PathLike[str],
        answers: list[Answer],
        path: str | os.PathLike[str],
        *,
        color: str = "rgb",
    ) -> None:
        """Writes a picture of the image with its answers."""
        canvas = Canvas(self.stages.read(image, color).rgb(), self.stages.library)
        canvas.paint(answers)
        self.stages.library.write(absolute(path), canvas.pixels)

    @property
    def entry(self) -> ModelEntry:
        """The model's entry in the manifest."""
        return self._model().entry

    def run(self, sample: Tensors) -> Tensors:
        """Gives the final outputs by name, for an array under each input's name.

        An image is 1 x height x width x channels of uint8, already resized and in the model's colour order.
        """
        model = self._model()
        return model.tail(model.run(sample))

    def close(self) -> None:
        self.stages.close()

    def _model(self) -> Model:
        if not isinstance(self.stages, Model):
            raise TypeError("a pipeline has no inputs and outputs of its own. Load one of its models")
        return self.stages

    def _open(self, folder: Path, name: str | None, unit: str | None) -> Stages:
        entries: list[ModelEntry] = json.loads((folder / "manifest.json").read_bytes())["models"]
        matching = [each for each in entries if not name or each["name"] == name]
        if len(matching) != 1:
            raise ValueError(f"name one of this bundle's models: {', '.join(each['name'] for each in entries)}")
        return Model(folder, matching[0], self._open_network(folder, matching[0], unit))

    def _open_network(self, folder: Path, entry: ModelEntry, unit: str | None) -> Network:
        """The check before a release overrides this, to stand in for a runtime that cannot run there."""
        return Network(folder, entry, unit)
