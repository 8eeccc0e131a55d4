"""Works out which tensor each of a DFP's ports carries, between the models that the compiler left to the host."""

import math
from collections.abc import Mapping, Sequence

from onnx import ModelProto, ValueInfoProto

from toolchain.board.entries import WiredPort
from toolchain.errors import BuildError, abbreviate
from toolchain.onnx_graph.index import Index, shape_of, with_shapes
from toolchain.targets.memryx.dfp import Port

Shapes = dict[str, list[int]]


def wire(
    source: ModelProto, host: Mapping[str, ModelProto], inputs: Sequence[Port], outputs: Sequence[Port]
) -> dict[str, list[WiredPort]]:
    """Matches a model's ports to the tensors that they carry. `host` may have a `pre` and a `post` model."""
    offered = _shapes(source.graph.input)
    wanted = _shapes(source.graph.output)
    if pre := host.get("pre"):
        offered = _shapes(with_shapes(pre).graph.output) | _without(offered, _shapes(pre.graph.input))
    if post := host.get("post"):
        wanted = _shapes(post.graph.input) | _without(wanted, _shapes(post.graph.output))
    wanted = _without(wanted, offered | _shapes(source.graph.input))
    if len(wanted) != len(outputs):
        raise _mismatch(outputs, wanted)
    layers = Index(source.graph).producer.items()
    aliases = {node.name: tensor for tensor, node in layers}
    return {"inputs": _matched(inputs, offered, aliases), "outputs": _matched(outputs, wanted, aliases)}


def _matched(ports: Sequence[Port], tensors: Shapes, aliases: Mapping[str, str]) -> list[WiredPort]:
    """Gives each port its tensor.

    A port is named after a tensor or a layer. One named after neither takes the first tensor left of its size.
    """
    named: dict[int, str] = {}
    for port in ports:
        if port.name in tensors:
            named[port.port] = port.name
        elif port.name in aliases and aliases[port.name] in tensors:
            named[port.port] = aliases[port.name]
    left = [name for name in tensors if name not in named.values()]
    wired: list[WiredPort] = []
    for port in ports:
        candidates = [named[port.port]] if port.port in named else left
        fitting = [name for name in candidates if name and math.prod(tensors[name]) == math.prod(port.chip_shape)]
        if not fitting:
            raise _mismatch(ports, tensors)
        tensor = fitting[0]
        left = [name for name in left if name != tensor]
        wired.append({"tensor": tensor, "shape": tensors[tensor], "chip_shape": port.chip_shape})
    return wired


def _mismatch(ports: Sequence[Port], tensors: Shapes) -> BuildError:
    has = abbreviate((f"{port.name} {port.shape or port.chip_shape}" for port in ports), 6)
    needs = abbreviate((f"{name} {shape}" for name, shape in tensors.items()), 6)
    return BuildError(
        f"The DFP has the ports {has}, but the model and the parts that mx_nc left to the host have {needs}.",
        "Use the model's own `cut` in place of the compiler's cropping.",
    )


def _shapes(values: Sequence[ValueInfoProto]) -> Shapes:
    return {each.name: [size or 1 for size in shape_of(each)] for each in values}


def _without(shapes: Shapes, others: Shapes) -> Shapes:
    return {name: shape for name, shape in shapes.items() if name not in others}
