"""Carries a model's state from each run to the next. Calibration, recovery, the gate and a bundle all do it here."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.entries import ModelEntry, TensorEntry
from toolchain.board.tensors import graph_shape

Given = TypeVar("Given", bound="Mapping[str, Array]")  # a run's outputs by name


class Carrier:
    """The state of one stream. For a model without state, it changes nothing.

    It holds real values in the float model's layout. So an output and its input may differ in their grids and in the
    order of their axes, and are converted as any other output and input are. `tail` is run only where a state is
    not among the compiled file's own outputs.
    """

    def __init__(self, inputs: Sequence[TensorEntry], tail: Callable[[Tensors], Tensors] | None = None) -> None:
        states = [spec for spec in inputs if "state" in spec]
        self._sources = {spec["name"]: spec["state"]["output"] for spec in states}
        self._initial = {spec["name"]: initial_state(spec) for spec in states}
        self._tail = tail
        self.values: Tensors = dict(self._initial)  # by input, for the next run

    @property
    def has_state(self) -> bool:
        return bool(self._sources)

    def reset(self) -> None:
        """Starts a new recording."""
        self.values = dict(self._initial)

    def resume(self, values: Mapping[str, Array]) -> None:
        """Goes on from a state that was stored, by the names of its inputs."""
        self.values = {name: values[name] for name in self._initial}

    def step(self, run: Callable[[Tensors], Given], sample: Mapping[str, Array]) -> Given:
        """Runs a sample with this state, whatever state the sample holds. Keeps the next, and returns all outputs."""
        outputs = run({**sample, **self.values})
        self.keep(outputs)
        return outputs

    def keep(self, outputs: Mapping[str, Array]) -> None:
        """Takes the next state from a run's outputs. It is copied, since a runtime may overwrite them."""
        if any(output not in outputs for output in self._sources.values()):
            if self._tail is None:
                raise ValueError("the model's state comes from its tail, which is missing")
            outputs = {**outputs, **self._tail(dict(outputs))}
        self.values = {
            name: np.array(outputs[self._sources[name]], initial.dtype).reshape(initial.shape)
            for name, initial in self._initial.items()
        }

    def along(
        self, run: Callable[[Tensors], Given], rows: Iterable[Mapping[str, Array]], starts: Container[int]
    ) -> Iterator[Given]:
        """Yields the outputs of each row in turn. A new recording begins at each row whose number is in `starts`."""
        for number, row in enumerate(rows):
            if number in starts:
                self.reset()
            yield self.step(run, row)

    def answers(self, outputs: Mapping[str, Array]) -> Tensors:
        """Returns the outputs that are not state."""
        return {name: outputs[name] for name in outputs if name not in self._sources.values()}


def initial_state(spec: TensorEntry) -> Array:
    """Returns the value that a state has at the start of a recording, as the float model takes it."""
    shape = graph_shape(spec)
    dtype = "float32" if "quantization" in spec else spec["dtype"]
    values = np.array(spec["state"].get("initial", [0]), dtype)
    return np.full(shape, values[0]) if values.size == 1 else values.reshape(shape)


class OnnxTail:
    """A model's tail in onnxruntime, which is imported only if the tail is ever run."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._session: Any = None

    def __call__(self, given: Tensors) -> Tensors:
        if self._session is None:
            import onnxruntime

            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1
            content = self._path.read_bytes()
            self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        names = [each.name for each in self._session.get_outputs()]
        feed = {each.name: given[each.name] for each in self._session.get_inputs()}
        return dict(zip(names, self._session.run(names, feed)))


def carrier_beside(folder: Path, artifact: ModelEntry) -> Carrier:
    """Makes the carrier for a compiled file that lies in a folder with its tail, as the compiler left them."""
    tail = OnnxTail(folder / artifact["host_tail"]) if "host_tail" in artifact else None
    return Carrier(artifact["inputs"], tail)
