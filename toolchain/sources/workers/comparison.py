"""Runs an imported model beside its source."""

from functools import cached_property

from onnx import ModelProto

from toolchain.board.arrays import Tensors
from toolchain.errors import BuildError
from toolchain.onnx_graph.index import Index, giving, with_shapes
from toolchain.onnx_graph.runtime import Session
from toolchain.onnx_graph.static import FILTERING
from toolchain.sources.workers.loading import Loaded
from toolchain.sources.workers.probe import Probe

CHOOSING = (*FILTERING, "TopK", "ArgMax", "ArgMin", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")


class Comparison:
    def __init__(self, source: Loaded, head: ModelProto, tail: ModelProto | None, *, optimize: bool) -> None:
        self._source = source
        self._parts = [head, tail] if tail else [head]
        self._sessions = [Session(part, optimize=optimize) for part in self._parts]

    def check(self, expected: Probe) -> float:
        """The largest relative error. Where the model picks among near ties, it is that of what it picks from."""
        found = expected.inputs
        for session in self._sessions:
            found = session(found)
        try:
            return expected.check(found, self._source.tolerance, self._source.steps)
        except BuildError:
            if not self._before_choices:
                raise
        wanted = _values(self._source.model, self._before_choices, expected.inputs)
        found = {}
        feed = expected.inputs
        for part, session in zip(self._parts, self._sessions, strict=True):
            found = found | _values(part, self._before_choices, feed)
            feed = session(feed)
        return Probe(expected.inputs, wanted | expected.outputs).check(
            found, self._source.tolerance, self._source.steps
        )

    @cached_property
    def _before_choices(self) -> list[str]:
        """The last tensors of both graphs that no choice has touched. There are none if the model makes no choice."""
        graph = with_shapes(self._source.model).graph
        index = Index(graph)
        chosen: set[str] = set()
        for node in graph.node:
            if not chosen.isdisjoint(node.input) or (node.op_type in CHOOSING and index.is_float(node.input[0])):
                chosen.update(node.output)
        kept = {name for part in self._parts for node in part.graph.node for name in node.output} - chosen
        last = index.upstream(index.outputs, stop=kept) & kept
        return sorted(filter(index.is_float, last)) if chosen else []


def _values(model: ModelProto, tensors: list[str], feed: Tensors) -> Tensors:
    exposed = giving(model, filter(Index(model.graph).producer.__contains__, tensors))
    return Session(exposed, optimize=False)(feed) if exposed.graph.output else {}
