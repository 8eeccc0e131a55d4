"""Describes a model's inputs and its state to the firmware, as the structures of ek_stream.h."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from toolchain.records.artifact import TensorSpec
from toolchain.records.manifest import BundledModel
from toolchain.targets.c.workers.model_files import CModel
from toolchain.targets.c.workers.syntax import Code, enumerator, literal, numbers

ALIGNMENT = 8  # of each state in a stream's memory


@dataclass(frozen=True, kw_only=True)
class Source:
    """Where the firmware finds a state's next value."""

    is_from_tail: bool
    index: int
    is_alike: bool  # it is stored as the input is, so its bytes can be copied


def state_obstacle(entry: BundledModel, model: CModel) -> str | None:
    """Says why the firmware could not carry the model's state, or returns None if it can."""
    for spec in entry.inputs:
        if spec.state and _source_of(spec, entry, model) is None:
            return f"its state {spec.name!r} comes from a tail that does not run in C"
    return None


def state_bytes(entry: BundledModel) -> int:
    """Returns the size of a stream's memory."""
    return sum(_aligned_bytes(spec) for spec in entry.inputs if spec.state)


def inputs_header(entry: BundledModel, model: CModel) -> str:
    inputs = [_described_input(spec, index) for index, spec in enumerate(entry.inputs)]
    states = _states(entry, model) if state_bytes(entry) else ""
    return model.written("inputs.h.in", inputs=literal(inputs), states=states)


def _described_input(spec: TensorSpec, index: int) -> Sequence[object]:
    """Returns the members of an `ek_input`, in their order."""
    shape = cast(list[int], spec.shape)
    channels = 1
    cells = 1
    if spec.layout == "NHWC":
        channels = shape[-1]
        cells = math.prod(shape[1:-1])
    grid = spec.quantization
    return [
        index,
        math.prod(shape),
        enumerator("uint8" if spec.dtype == "bool" else spec.dtype),
        float(grid.scale if grid else 1),
        grid.zero_point if grid else 0,
        channels,
        cells,
    ]


def _states(entry: BundledModel, model: CModel) -> str:
    states = []
    initials = []
    offset = 0
    for index, spec in enumerate(entry.inputs):
        if spec.state is None:
            continue
        source = _source_of(spec, entry, model)
        assert source
        initial = [float(value) for value in spec.state.initial or (0,)]
        symbol = f"{model.name}_initial{index}"
        initials.append(f"static const float {symbol}[] = {numbers(initial)};")
        states.append(
            [
                Code(f"&{model.name}_feed[{index}]"),
                offset,
                _bytes_of(spec),
                source.is_from_tail,
                source.index,
                source.is_alike,
                len(initial),
                Code(symbol),
            ]
        )
        offset += _aligned_bytes(spec)
    return model.written(
        "states.h.in",
        count=len(states),
        bytes=offset,
        initials="\n".join(initials),
        states=literal(states),
    )


def _source_of(spec: TensorSpec, entry: BundledModel, model: CModel) -> Source | None:
    assert spec.state
    for index, output in enumerate(entry.outputs):
        if output.name == spec.state.output:
            has_same_grid = output.dtype == spec.dtype and output.quantization == spec.quantization
            has_same_order = output.transpose is None and spec.layout != "NHWC"
            return Source(is_from_tail=False, index=index, is_alike=has_same_grid and has_same_order)
    for index, result in enumerate(model.tail.results if model.tail else ()):
        if result.name == spec.state.output:
            return Source(is_from_tail=True, index=index, is_alike=False)
    return None


def _bytes_of(spec: TensorSpec) -> int:
    return math.prod(cast(list[int], spec.shape)) * np.dtype(spec.dtype).itemsize


def _aligned_bytes(spec: TensorSpec) -> int:
    return math.ceil(_bytes_of(spec) / ALIGNMENT) * ALIGNMENT
