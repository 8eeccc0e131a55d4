"""The values inside a graph as it runs."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from onnx import ModelProto

from toolchain.board.arrays import Tensors
from toolchain.engine.worker import warn
from toolchain.errors import abbreviate
from toolchain.onnx_graph.index import Index, copy_of, prune, replace_all, with_shapes
from toolchain.onnx_graph.runtime import Session

FLOAT16_MAX = 65504


def activations(model: ModelProto, tensors: Sequence[str], feed: Iterable[Tensors]) -> Iterator[Tensors]:
    """These tensors and the inputs, for each sample. `model` must have its shapes inferred."""
    exposed, index = copy_of(model), Index(model.graph)
    inner = [index.values[name] for name in tensors if name in index.producer]
    replace_all(exposed.graph.output, inner or model.graph.output)
    prune(exposed.graph)
    for inputs, outputs in Session(exposed, optimize=False).beside_outputs(feed):
        yield {**inputs, **outputs}


def warn_of_float16_overflow(model: ModelProto, feed: Iterable[Tensors], nodes: Iterable[str]) -> None:
    """For the outputs of these nodes, which an NPU will hold in float16."""
    model, chosen = with_shapes(model), set(nodes)
    index = Index(model.graph)
    tensors = [name for node in model.graph.node if node.name in chosen for name in node.output if index.is_float(name)]
    beyond = {
        name: None
        for values in (activations(model, tensors, feed) if tensors else ())
        for name in tensors
        if np.abs(values[name][np.isfinite(values[name])]).max(initial=0) > FLOAT16_MAX
    }
    if beyond:
        warn(
            f"Values in {abbreviate(beyond)} pass {FLOAT16_MAX}, where a device's float16 overflows. `cut` before them."
        )
