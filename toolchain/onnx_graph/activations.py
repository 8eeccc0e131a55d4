"""The values inside a graph as it runs."""

from collections.abc import Iterable, Iterator, Sequence

from onnx import ModelProto

from toolchain.board.arrays import Tensors
from toolchain.onnx_graph.index import Index, copy_of, prune, replace_all
from toolchain.onnx_graph.runtime import Session


def activations(
    model: ModelProto, tensors: Sequence[str], feed: Iterable[Tensors], *, optimize: bool = False
) -> Iterator[Tensors]:
    """Yields these tensors and the inputs, for each sample. `model` must have its shapes inferred.

    `optimize` makes it several times faster where few tensors are wanted, but changes how a quantized graph rounds.
    """
    exposed = copy_of(model)
    index = Index(model.graph)
    inner = [index.values[name] for name in tensors if name in index.producer]
    replace_all(exposed.graph.output, inner or model.graph.output)
    prune(exposed.graph)
    for inputs, outputs in Session(exposed, optimize=optimize).beside_outputs(feed):
        yield {**inputs, **outputs}
