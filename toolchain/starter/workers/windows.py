"""Finds from a graph how much sound a model with state takes in one step, and how far it then moves on.

Such a model cuts its window into a few frames, and gives one answer for them. So its window is the shortest that
gives the most frames that it accepts, and its hop is the one at which the next window's frames go on where these end.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from onnx import ModelProto

from toolchain.onnx_graph.index import attribute, downstream, dtype_of, giving, shape_of
from toolchain.onnx_graph.runtime import Session
from toolchain.records.inherited import inherited
from toolchain.sources.requests import Load
from toolchain.sources.shapes import Shapes
from toolchain.sources.state_names import are_named_alike, paired
from toolchain.sources.workers.constants import constant_array, likely_constants
from toolchain.sources.workers.loading import load
from toolchain.sources.workers.onnx_file import read_onnx
from toolchain.starter.requests import FitWindow, WindowFit

TRIED_LENGTHS = [2**power for power in range(5, 17)]
USUAL_WINDOW = 512  # samples, for a model that takes a window of any length

OutputShapes = list[tuple[int, ...]]


class Framing(NamedTuple):
    """How a model's first strided convolution cuts a window."""

    frames: int
    stride: int
    spare: int  # samples by which the window could be shorter, and still give as many frames


def fit_window(out: Path, request: FitWindow) -> None:
    _fit(request).save(out)


def _fit(request: FitWindow) -> WindowFit:
    model = read_onnx(request.model, request.main, request.title)
    constants = likely_constants(model, request.shapes)
    inputs = [each for each in model.graph.input if each.name not in constants]
    outputs = [each.name for each in model.graph.output]
    states = paired({each.name: [name for name in outputs if are_named_alike(each.name, name)] for each in inputs})
    sound = next((each for each in inputs if each.name not in states), None)
    if not states or sound is None or sum(size not in (None, 1) for size in shape_of(sound)) > 1:
        return WindowFit()

    shapes = replace(request.shapes, constants=constants, states=states, samples={})
    fixed = max(shapes.close(sound.name, shape_of(sound)))
    if fixed > 1 and None in shape_of(sound)[1:] and not shapes.given:  # these are the bands of a spectrogram
        return WindowFit()
    longest = fixed if fixed > 1 else _longest_window(_runner(model, shapes, sound.name))
    length = longest or USUAL_WINDOW
    loading = replace(Load(**inherited(request, Load)), shapes=replace(shapes, windows={sound.name: length}))
    framing = _framing(load(loading).model, sound.name)
    if framing is None:
        return WindowFit(window=length)
    window = length - framing.spare if longest and fixed == 1 else length
    hop = framing.frames * framing.stride
    return WindowFit(window=window, hop=hop if hop <= window else None)


def _runner(model: ModelProto, shapes: Shapes, sound: str) -> Callable[[int], OutputShapes | None]:
    """Returns a function that gives the shapes of the outputs for a window's length, or None if it does not run."""
    session = cache(partial(Session, model, optimize=False))

    def run(length: int) -> OutputShapes | None:
        closing = replace(shapes, windows={sound: length})
        feed = {}
        for each in model.graph.input:
            shape = closing.close(each.name, shape_of(each))
            value = closing.constant_for(each.name)
            feed[each.name] = constant_array(each.name, 0 if value is None else value, shape, dtype_of(each))
        try:
            return [each.shape for each in session()(feed).values()]
        except Exception:  # onnxruntime's errors share no base class
            return None

    return run


def _longest_window(run: Callable[[int], OutputShapes | None]) -> int | None:
    """Returns the longest window that gives one answer, as the shortest does. Some models have no longest."""
    outcomes = {length: run(length) for length in TRIED_LENGTHS}
    shortest = next((length for length, shapes in outcomes.items() if shapes), None)
    if shortest is None:
        return None
    too_long = next((each for each in TRIED_LENGTHS if each > shortest and outcomes[each] != outcomes[shortest]), None)
    if too_long is None:
        return None
    lengths = range(too_long // 2, too_long)
    fitting = bisect_left(lengths, True, key=lambda length: run(length) != outcomes[shortest])
    return lengths[fitting - 1]


def _framing(model: ModelProto, sound: str) -> Framing | None:
    """Measures the first convolution that moves along the sound in strides, if there is one."""
    from_sound = downstream(model.graph, [sound])
    for node in model.graph.node:
        if node.op_type != "Conv" or node.input[0] not in from_sound:
            continue
        strides = attribute(node, "strides", [1])
        if len(strides) > 1 or strides[0] == 1:
            return None
        given, weights, result = _shapes_of(model, [node.input[0], node.input[1], node.output[0]])
        padded = given[-1] + sum(attribute(node, "pads", []))
        frames = result[-1]
        covered = (frames - 1) * strides[0] + weights[-1]
        return Framing(frames=frames, stride=strides[0], spare=max(0, padded - covered))
    return None


def _shapes_of(model: ModelProto, tensors: list[str]) -> OutputShapes:
    """Measures some tensors in a run on silence, since inference may not know their shapes."""
    feed = {}
    for each in model.graph.input:
        feed[each.name] = np.zeros([size or 1 for size in shape_of(each)], dtype_of(each))
    shapes = {name: values.shape for name, values in feed.items()}
    shapes |= {each.name: tuple(each.dims) for each in model.graph.initializer}
    computed = Session(giving(model, [name for name in tensors if name not in shapes]), optimize=False)(feed)
    shapes |= {name: values.shape for name, values in computed.items()}
    return [shapes[name] for name in tensors]
