"""Presents the toolkit as a `Compiler`, so that the nodes it cannot build go to float or to the host."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from onnx import ModelProto

from toolchain.engine.worker import announce
from toolchain.errors import BuildError
from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.selection import WEIGHTED
from toolchain.targets.rknn.chips import CHIPS
from toolchain.targets.rknn.rates.layer import Layer
from toolchain.targets.rknn.requests import Approach, Compile
from toolchain.targets.rknn.workers.attempts import Attempts, Compiled
from toolchain.targets.rknn.workers.kernels import unrunnable_layers
from toolchain.targets.rknn.workers.matching import node_behind
from toolchain.targets.rknn.workers.network import Network
from toolchain.targets.workers.fitting import Build, Compiler, Fitted, Fitting, UnbuildableError, compiles


@dataclass(frozen=True, kw_only=True)
class Product:
    """What the toolkit has made of a network."""

    compiled: Compiled
    network: Network
    unrunnable: list[Layer]  # on the CPU, where the board's runtime has no kernel for them
    setbacks: list[str]


@dataclass(frozen=True, kw_only=True)
class Toolkit:
    """rknn-toolkit2, as a `Compiler` for one model."""

    whole: Network
    attempts: Attempts
    may_float: bool = False
    vouched: Collection[str] = ()  # operators that the user knows their runtime to run

    def compile(self, graph: ModelProto, *, checked: bool) -> Build[Product]:
        network = self.whole if graph is self.whole.graph else self.whole.with_graph(graph)
        compiled = self.attempts.compile(network, checked=checked)
        layers = unrunnable_layers(compiled.table, network.model, CHIPS[network.chip], self.vouched) if checked else []
        return Build(
            Product(compiled=compiled, network=network, unrunnable=layers, setbacks=list(self.attempts.setbacks)),
            unrunnable=_nodes_behind(layers, network) if layers else None,
            miscompiled=compiled.divergence.layer if compiled.divergence else None,
        )

    def leaving_in_float(self, nodes: Collection[str]) -> "Toolkit | None":
        in_float = {name for each in self.attempts.approaches for name in each.float_nodes}
        if not self.may_float or (self.whole.model.encodings.integer_nodes - in_float).isdisjoint(nodes):
            return None
        attempts = self.attempts.leaving_in_float(nodes)
        return replace(self, attempts=attempts) if attempts.approaches else None


def fit(network: Network, tail: ModelProto | None, request: Compile) -> Fitted[Product]:
    """Compiles as much of the network as the toolkit builds rightly and the board runs."""
    first, *others = map(Approach, request.routes)
    toolkit = Toolkit(
        whole=network,
        attempts=Attempts([network.fused_by or first, *others]),
        may_float=CHIPS[network.chip].scheme.has_float and not request.all_int8,
        vouched=request.cpu_operators,
    )
    fitting = Fitting(toolkit, network.graph, tail=tail, fused=network.model.fused)
    try:
        return fitting.run()
    except UnbuildableError as error:
        node = error.node
        raise BuildError(
            f"rknn-toolkit2 cannot build the node {node.name!r} ({node.op_type}) for the {network.chip}: {error}",
            _cure(error, fitting.compiler, network, is_float16=first.route == "float16"),
        ) from None


def _cure(error: UnbuildableError, compiler: Compiler[Product], network: Network, *, is_float16: bool) -> str:
    """Returns a cure for a node that cannot be built. It advises only what it has just seen to work."""
    announce("looking for a cure")
    in_float16 = Toolkit(whole=network, attempts=Attempts([Approach("float16")]))
    if not is_float16 and CHIPS[network.chip].scheme.has_float and compiles(in_float16, network.graph):
        return 'It builds with precision = "float16" under [targets.rknn].'
    if error.cut and compiles(compiler, error.cut.head):
        return (
            f"It builds with cut = {json.dumps(error.cut.cut)}, which leaves {error.cut.share:.0%} of the "
            "multiply-adds to the host. To keep those on the chip, replace that operator."
        )
    return "Neither float16 nor a cut before it gets round that. Replace that operator in the model."


def _nodes_behind(layers: Sequence[Layer], network: Network) -> set[str]:
    """Names the nodes that these layers were made for."""
    index = Index(network.model.structure)
    found: set[str] = set()
    for layer in layers:
        node = node_behind(layer.label, index)
        if node is None:
            continue
        # A layer that the toolkit has put after a convolution is there for the sake of what follows that.
        is_added = node.op_type in WEIGHTED and not layer.op.startswith(WEIGHTED)
        readers = index.consumers[node.output[0]] if is_added else []
        found.update(each.name for each in readers or [node])
    return found
