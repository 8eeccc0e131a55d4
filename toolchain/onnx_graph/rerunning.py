"""Runs variations of one graph on the same samples, and computes again only what a change can have reached."""

import hashlib
import math
from collections import OrderedDict
from collections.abc import Collection, Iterable, Sequence

from onnx import GraphProto, ModelProto, ValueInfoProto, helper

from toolchain.board.arrays import Array, Tensors
from toolchain.onnx_graph.index import Index, prune, reads, replace_all
from toolchain.onnx_graph.runtime import Session

MOST_BYTES = 256 * 2**20  # of remembered values
STRETCHES = 10  # into which checkpoints divide a graph


class Rerunner:
    """Remembers some inner tensors by a fingerprint of all that they are computed from."""

    def __init__(self, samples: Sequence[Tensors]) -> None:
        self._samples = samples
        self._known: OrderedDict[bytes, list[Array]] = OrderedDict()
        self.nodes_run = 0

    def outputs(self, model: ModelProto, checkpoints: Iterable[str]) -> list[Tensors]:
        """Returns the outputs for each sample, and remembers the `checkpoints` on the way. `model` may be changed."""
        graph = model.graph
        hashes = fingerprints(graph)
        wanted = [each.name for each in graph.output]
        known = {name: self._known[fingerprint] for name, fingerprint in hashes.items() if fingerprint in self._known}
        missing = [name for name in wanted if name not in known]
        needed = Index(graph).upstream(missing, stop=known)
        if missing:
            computed = [*missing, *(name for name in checkpoints if name in needed and name not in known)]
            given = {name: values for name, values in known.items() if name in needed}
            known |= self._run(model, given, list(dict.fromkeys(computed)))
        for name in sorted(known.keys() & {*needed, *wanted}):
            self._remember(hashes[name], known[name])
        return [{name: known[name][row] for name in wanted} for row in range(len(self._samples))]

    def _run(self, model: ModelProto, given: dict[str, list[Array]], names: list[str]) -> dict[str, list[Array]]:
        """Computes the named tensors for each sample, starting from the `given` ones."""
        graph = model.graph
        replace_all(graph.output, [ValueInfoProto(name=name) for name in names])
        prune(graph, stop=given)
        written = {name for node in graph.node for name in node.output}
        given = {name: values for name, values in given.items() if name not in written}  # a Split writes all its parts
        replace_all(graph.input, [each for each in graph.input if each.name not in given])
        graph.input.extend(_described(name, values[0]) for name, values in given.items())
        self.nodes_run += len(graph.node)
        rows = enumerate(self._samples)
        feed = (sample | {name: values[row] for name, values in given.items()} for row, sample in rows)
        results = list(Session(model).outputs_for(feed))
        return {name: [each[name] for each in results] for name in names}

    def _remember(self, fingerprint: bytes, values: list[Array]) -> None:
        self._known[fingerprint] = values
        self._known.move_to_end(fingerprint)
        while sum(each.nbytes for values in self._known.values() for each in values) > MOST_BYTES:
            self._known.popitem(last=False)


def fingerprints(graph: GraphProto) -> dict[str, bytes]:
    """Returns for each tensor a hash of all that it is computed from. Equal hashes mean equal values."""
    found = {each.name: _sha256(each.name.encode()) for each in graph.input}
    found |= {each.name: _sha256(each.SerializeToString()) for each in graph.initializer}
    for node in graph.node:
        operands = [found.get(name, name.encode()) for name in (*node.input, *reads(node))]
        attributes = [each.SerializeToString() for each in node.attribute]
        whole = _sha256(f"{node.domain}:{node.op_type}:{len(node.output)}".encode(), *attributes, *operands)
        found |= {name: _sha256(whole, str(position).encode()) for position, name in enumerate(node.output)}
    return found


def narrow_places(graph: GraphProto, *, avoided: Collection[str] = ()) -> list[str]:
    """Picks checkpoints: in each stretch of the graph, the tensors that are alive where they hold the fewest values.

    The graph must have its shapes inferred.
    """
    index = Index(graph)
    last_read = {name: position for position, node in enumerate(graph.node) for name in reads(node)}
    alive: dict[str, int] = {}
    least: dict[int, dict[str, int]] = {}  # for each stretch, the smallest set of live tensors so far
    for position, node in enumerate(graph.node):
        alive |= {name: math.prod(size or 1 for size in index.shape(name)) for name in node.output}
        alive = {name: size for name, size in alive.items() if last_read.get(name, -1) > position}
        stretch = position * STRETCHES // len(graph.node)
        is_less = stretch not in least or sum(alive.values()) < sum(least[stretch].values())
        if is_less and not any(name in avoided for name in alive):
            least[stretch] = dict(alive)
    return list(dict.fromkeys(name for each in least.values() for name in each))


def _sha256(*parts: bytes) -> bytes:
    running = hashlib.sha256()
    for part in parts:
        running.update(len(part).to_bytes(8, "little"))
        running.update(part)
    return running.digest()


def _described(name: str, value: Array) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
