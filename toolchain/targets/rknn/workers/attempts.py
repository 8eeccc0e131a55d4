"""Builds a network by the first route that works, without the rewrites that the toolkit trips over."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from toolchain.board.arrays import Tensors
from toolchain.data.workers.feed import Feed
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.worker import announce
from toolchain.onnx_graph.index import Index
from toolchain.targets.rknn.chips import CHIPS, platform_of
from toolchain.targets.rknn.header import read_header
from toolchain.targets.rknn.requests import Approach, Matching
from toolchain.targets.rknn.workers import hybrid
from toolchain.targets.rknn.workers.layers import Table, read_table
from toolchain.targets.rknn.workers.matching import node_behind
from toolchain.targets.rknn.workers.network import Network
from toolchain.targets.rknn.workers.output import attempt, blamed_rule, table_as_printed
from toolchain.targets.rknn.workers.toolkit import NATIVE_LOG, Built, rewrites_of
from toolchain.targets.workers.isolation import AttemptError
from toolchain.targets.workers.parity import Divergence, Expected, first_divergence

T = TypeVar("T")

MOST_RULES = 12
MOST_SUSPECTS = 4
# The toolkit clips what these read to where they saturate, so such a tensor says nothing by itself.
SATURATING = ("Relu", "Clip", "Sigmoid", "Tanh", "HardSigmoid", "HardSwish")


@dataclass(frozen=True, kw_only=True)
class Compiled:
    """One RKNN file, and what was learnt in making it."""

    approach: Approach
    content: bytes
    table: Table
    printed_table: str
    matching: Matching | None  # on the hybrid route
    fused: dict[str, bytes]  # the hybrid route's files, from which the simulator builds the very same network
    divergence: Divergence | None  # where its simulation leaves the int8 graph


class Attempts:
    """The approaches to try, in order.

    What one attempt has learnt serves the next, also on another part of the same model.
    """

    def __init__(self, approaches: Iterable[Approach]) -> None:
        self.approaches = list(approaches)
        self.setbacks: list[str] = []
        self._suspects: set[str] = set()  # rules that have been left out on trial

    def leaving_in_float(self, nodes: Collection[str]) -> "Attempts":
        """Returns the attempts that can leave these nodes in float too, which only the hybrid route can."""
        hybrid = (each for each in self.approaches if each.route == "hybrid")
        other = Attempts(replace(each, float_nodes=[*each.float_nodes, *nodes]) for each in hybrid)
        other.setbacks = list(self.setbacks)
        return other

    def compile(self, network: Network, *, checked: bool = True) -> Compiled:
        """Returns the first result that agrees with the int8 graph, or else one that does not.

        Raises AttemptError if no approach gives a file.
        """
        results = []
        failures = []
        for position, approach in enumerate(self.approaches):
            try:
                doing = f"compiling ({approach.route})" if checked else None
                first = self.without_failing_rules(position, partial(_compile, checked=checked), network, doing=doing)
                results.append(self._mended(first, network))
            except AttemptError as failure:
                failures.append(failure)
                self._note(f"{approach.route}: {failure}", checked)
                continue
            self.approaches[position] = results[-1].approach
            if not results[-1].divergence:
                return results[-1]
            self._note(f"{approach.route}: it parts from the int8 graph at {results[-1].divergence}", checked)
        if not results:
            raise failures[0]
        # Only the hybrid route shows its inner tensors, and so the very node where the values part.
        return next((each for each in results if each.approach.route == "hybrid"), results[0])

    def without_failing_rules(
        self, position: int, work: Callable[[Network, Approach], T], network: Network, *, doing: str | None
    ) -> T:
        """Tries one approach again and again, each time without the rule that the toolkit blames."""
        if doing:
            announce(doing)
        while True:
            approach = self.approaches[position]
            print(f"== {approach}")
            try:
                return attempt(partial(work, network, approach))
            except AttemptError as failure:
                rules = approach.disabled_rules
                rule = blamed_rule(failure)
                if rule is None or rule in rules or len(rules) == MOST_RULES:
                    raise
                self.approaches[position] = replace(approach, disabled_rules=[*rules, rule])

    def _mended(self, result: Compiled, network: Network) -> Compiled:
        """Compiles again without each rule that replaced the node where the values part.

        A rule may be wrong without failing.
        """
        if result.divergence is None or result.approach.route != "hybrid":  # no other shows the inner tensors
            return result
        approach = result.approach
        node = result.divergence.layer
        rules = []
        with suppress(AttemptError):
            rules = attempt(partial(rewrites_of, node, network, approach))
        for rule in rules:
            if rule in self._suspects or len(self._suspects) == MOST_SUSPECTS:
                continue
            self._suspects.add(rule)
            announce(f"compiling without {rule}")
            without = replace(approach, disabled_rules=[*approach.disabled_rules, rule])
            with suppress(AttemptError):
                other = attempt(partial(_compile, network, without, checked=True))
                if other.divergence is None or other.divergence.layer != node:
                    return self._mended(other, network)
        return result

    def _note(self, setback: str, checked: bool) -> None:
        print(f"== {setback}")
        if checked and setback not in self.setbacks:
            self.setbacks.append(setback)


def _compile(network: Network, approach: Approach, *, checked: bool) -> Compiled:
    built = Built(network, approach, to_export=True)
    path = Path("model.rknn")
    built.export(path)
    header = read_header(path) if path.exists() else None
    if header is None:
        raise AttemptError("it reported success, but wrote no RKNN file")
    inputs = [each.name for each in header.inputs]
    if inputs != [each.name for each in network.contract.inputs]:
        raise AttemptError(f"it changed the model's inputs to {inputs}")
    outputs = [each.name for each in header.outputs]
    if outputs != [each.name for each in network.contract.outputs]:
        raise AttemptError(f"it changed the model's outputs to {outputs}")
    log = NATIVE_LOG.read_text(errors="replace")
    table = read_table(log)
    divergence = None
    if approach.route in ("hybrid", "qdq"):
        divergence = _divergence(built, network, approach, checked=checked)
    if approach.route == "hybrid" and checked:
        divergence = divergence or _rounded_choice(table, network)
    is_hybrid = approach.route == "hybrid"
    return Compiled(
        approach=approach,
        content=path.read_bytes(),
        table=table,
        printed_table=table_as_printed(log),
        matching=Matching.read(Path(Matching.FILE)) if is_hybrid else None,
        fused=hybrid.for_simulator(platform_of(network.chip)) if is_hybrid else {},
        divergence=divergence,
    )


def _divergence(built: Built, network: Network, approach: Approach, *, checked: bool) -> Divergence | None:
    assert network.samples
    records = list(TensorFile(network.samples))
    if not checked:
        built.simulate(records[0])  # which may crash too
        return None
    int8 = network.for_qdq_reader() if approach.route == "qdq" else network.model.qdq
    known = Expected.read(network.expected) if network.expected and int8 is network.model.qdq else None

    def trace() -> list[Tensors]:
        index = Index(int8.graph)
        inner = [
            name for name in index.producer if all(node.op_type not in SATURATING for node in index.consumers[name])
        ]
        return [built.trace(records[0], inner)]

    feed = list(Feed(network.samples, network.contract))
    return first_divergence(int8, feed, list(map(built.simulate, records)), inner=trace, known=known)


def _rounded_choice(table: Table, network: Network) -> Divergence | None:
    """Finds a layer that gives only integers, and that reads in int8 what it should read in float.

    The hybrid route cannot put such a layer in float, and a few samples would not show that.
    """
    if not CHIPS[network.chip].scheme.has_float:
        return None
    index = Index(network.model.structure)
    if all(map(index.is_float, index.producer)):  # as in most graphs
        return None
    for layer in (each for each in table.layers if each.dtype == "INT8"):
        node = node_behind(layer.label, index)
        if node is None or layer.op != node.op_type or any(map(index.is_float, node.output)):
            continue
        read = node.input[0]
        if index.is_float(read) and read not in network.model.encodings.rounded:
            return Divergence(layer=node.name, op_type=node.op_type, how=f"it reads {read!r} in int8, and not in float")
    return None
