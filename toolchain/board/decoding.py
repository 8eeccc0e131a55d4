"""What every decoder is given, and how it refuses."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.hints import Protocol
from toolchain.board.misfit import MisfitError as MisfitError

ROUNDING = 0.1  # by which a quantized probability may pass 0 or 1


class Settings(NamedTuple):
    """A model's `decode` table, over what the model says of itself and what its decoder's makers use."""

    min_score: float = 0.01
    max_overlap: float = 0.65
    max_boxes: int = 100
    multi_label: bool = False
    classes: int | None = None
    keypoints: int | None = None
    anchors: Sequence[Sequence[float]] | None = None
    sigmas: Sequence[float] | None = None
    pose_head: Mapping[str, Any] | None = None  # of a model that gives one pose. Empty until it is bound to outputs
    pixel_score: float = 0.3
    unclip: float = 1.5
    blank: int = 0
    alphabet: str | None = None  # a symbol in each line
    form: str | None = None  # the name of the `Form` that the float model's class scores have
    ranks_only: bool | None = None  # the answer is the best class, so a runtime's integers serve as they are
    # Of an output that is a picture:
    meaning: str | None = None  # a picture, a change to the input, a matte or a depth
    range: Sequence[Any] | None = None  # the values of black and of white, which may differ by channel
    color: str | None = None  # the order of its channels


class Decoder(Protocol):
    """A function that reads a model's final outputs, for an input of this width and height."""

    def __call__(self, outputs: Tensors, width: int, height: int, settings: Settings) -> Array: ...


class OwnDecoder(Protocol):
    """A user's decoder. It takes the outputs, the width and the height, and perhaps the settings."""

    def __call__(self, *arguments: Any) -> Any: ...


def as_decoder(own: OwnDecoder) -> Decoder:
    """Gives a user's function the form of ours. It gets the settings if it has a fourth parameter of that name.

    Its result is copied, since it may fill the same array for every frame.
    """
    takes_settings = list(inspect.signature(own).parameters)[3:4] == ["settings"]

    def decode(outputs: Tensors, width: int, height: int, settings: Settings) -> Array:
        if takes_settings:
            return np.array(own(outputs, width, height, settings))
        return np.array(own(outputs, width, height))

    return decode


def sigmoid(logits: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))


def softmax(logits: Array, axis: int = -1) -> Array:
    odds = np.exp(logits - logits.max(axis, keepdims=True))
    return np.asarray(odds / odds.sum(axis, keepdims=True))


def are_logits(scores: Array) -> bool:
    """Tells whether scores are logits, of which some lie far outside 0 to 1.

    Exporters differ on whether the last sigmoid or softmax is in the model.
    """
    return bool(scores.min() < -ROUNDING or scores.max() > 1 + ROUNDING)


def probabilities(scores: Array) -> Array:
    """Returns scores from 0 to 1, whether these are logits or probabilities already."""
    return sigmoid(scores) if are_logits(scores) else scores
