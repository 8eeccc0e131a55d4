"""Runs an imported model beside its source."""

from functools import cached_property
from typing import cast

from onnx import ModelProto

from toolchain.board.arrays import Array, Tensors
from toolchain.board.entries import TensorEntry
from toolchain.board.host_spectrogram import HostSpectrogram
from toolchain.board.state import Carrier
from toolchain.errors import BuildError
from toolchain.onnx_graph.index import Index, giving, with_shapes
from toolchain.onnx_graph.runtime import Session
from toolchain.onnx_graph.static import FILTERING
from toolchain.records.state import State
from toolchain.sources.workers.loading import Loaded
from toolchain.sources.workers.probe import Probe

CHOOSING = (*FILTERING, "TopK", "ArgMax", "ArgMin", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")


class Comparison:
    """A source, and the parts that were made of it."""

    def __init__(
        self,
        source: Loaded,
        head: ModelProto,
        tail: ModelProto | None,
        *,
        spectrogram: HostSpectrogram | None = None,
        optimize: bool,
    ) -> None:
        self._source = source
        self._spectrogram = spectrogram
        self._parts = [head, tail] if tail else [head]
        self._sessions = [Session(part, optimize=optimize) for part in self._parts]

    def check(self, expected: Probe) -> float:
        """Refuses an import that does not give the expected outputs, and returns its largest relative error.

        Along a stream, the import starts from the state that it declares, and carries its own.
        """
        if not expected.earlier:
            return self._check_step(expected, self._run(expected.inputs))
        carrier = Carrier(
            [_entry(name, state, expected.inputs[name]) for name, state in self._source.variables.items()]
        )
        return max(self._check_step(step, carrier.step(self._run, step.inputs)) for step in expected.stream)

    def _check_step(self, expected: Probe, found: Tensors) -> float:
        """Checks one run. Where the model picks among near ties, it is enough that what it picks from agrees."""
        try:
            return expected.check(found, self._source.tolerance, self._source.steps)
        except BuildError:
            if not self._before_choices:
                raise
        return self._check_before_choices(expected)

    def _for_head(self, feed: Tensors) -> Tensors:
        return self._spectrogram(feed) if self._spectrogram else feed

    def _run(self, feed: Tensors) -> Tensors:
        feed = self._for_head(feed)
        for session in self._sessions:
            feed = session(feed)
        return feed

    def _check_before_choices(self, expected: Probe) -> float:
        wanted = _values(self._source.model, self._before_choices, expected.inputs)
        found: Tensors = {}
        feed = self._for_head(expected.inputs)
        for part, session in zip(self._parts, self._sessions, strict=True):
            found |= _values(part, self._before_choices, feed)
            feed = session(feed)
        inner = Probe(inputs=expected.inputs, outputs=wanted | expected.outputs)
        return inner.check(found, self._source.tolerance, self._source.steps)

    @cached_property
    def _before_choices(self) -> list[str]:
        """The last tensors of both graphs that no choice has touched. There are none if the model makes no choice."""
        graph = with_shapes(self._source.model).graph
        index = Index(graph)
        chosen: set[str] = set()
        for node in graph.node:
            chooses = node.op_type in CHOOSING and index.is_float(node.input[0])
            if chooses or not chosen.isdisjoint(node.input):
                chosen.update(node.output)
        if not chosen:
            return []
        imported: set[str] = set()
        for part in self._parts:
            imported.update(Index(part.graph).producer)
        untouched = imported - chosen
        last = index.upstream(index.outputs, stop=untouched) & untouched
        return sorted(name for name in last if index.is_float(name))


def _entry(name: str, state: State, like: Array) -> TensorEntry:
    """Describes a state input to the board's carrier."""
    return cast(TensorEntry, {"name": name, "shape": like.shape, "dtype": like.dtype.name, "state": state.to_json()})


def _values(model: ModelProto, tensors: list[str], feed: Tensors) -> Tensors:
    """Computes those of the tensors that the model has."""
    computed = Index(model.graph).producer
    present = [name for name in tensors if name in computed]
    if not present:
        return {}
    return Session(giving(model, present), optimize=False)(feed)
