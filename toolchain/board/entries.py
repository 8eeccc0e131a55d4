"""As much of a model's entry in the manifest as is read on a board."""

from __future__ import annotations

from typing import Any

from toolchain.board.hints import TypedDict


class TensorEntry(TypedDict, total=False):
    """An input or an output of a compiled file."""

    name: str
    shape: list[Any]  # None for a length that varies
    dtype: str
    layout: str
    image: dict[str, Any]
    array: dict[str, Any]
    sound: dict[str, Any]
    state: dict[str, Any]
    tokens: dict[str, Any]
    normalization: dict[str, Any]
    quantization: dict[str, float]
    native: dict[str, float]  # the quantization inside the accelerator
    transpose: list[int]


class WiredPort(TypedDict):
    """A port of an accelerator that has its own order of axes."""

    tensor: str
    shape: list[int]
    chip_shape: list[int]


class DecodingEntry(TypedDict, total=False):
    """How outputs become answers. Functions are named as module:function."""

    decoder: str
    head: dict[str, Any]  # of which `decoder` is made, if that is a class
    direct_head: dict[str, Any]  # stands in for the tail and `head` together
    own_decoder: str
    suppression: str
    join: str
    answers: str
    code: str  # the folder of the user's modules
    settings: dict[str, Any]


class ModelEntry(TypedDict, total=False):
    file: str
    precision: str
    runtime: dict[str, Any]
    inputs: list[TensorEntry]
    outputs: list[TensorEntry]
    segments: list[str]
    holds: list[str]
    files: list[dict[str, str]]
    self_test: dict[str, Any]
    name: str
    task: str
    labels: str
    tokenizer: str
    host_tail: str
    host_steps: str
    host_spectrogram: str
    fed_inputs: list[TensorEntry]  # the source's own, of which that makes the `inputs`
    decoding: DecodingEntry
    judged_on: str


class PipelineEntry(TypedDict):
    name: str
    stages: list[str]  # the names of its models
    joins: dict[str, dict[str, Any]]  # by the later stages' names
