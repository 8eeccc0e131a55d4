"""Takes a part of a float or QDQ graph: its first so many nodes, or all but what follows on from some."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Set
from dataclasses import dataclass

from onnx import ModelProto, NodeProto

from toolchain.errors import BuildError
from toolchain.onnx_graph.cost import mac_share
from toolchain.onnx_graph.index import Index, copy_of, downstream, reads, with_shapes
from toolchain.quantize.workers.unpacking import ROUNDING
from toolchain.sources.workers.cutting import move_to_tail, past_quantization, set_outputs


@dataclass(frozen=True)
class Split:
    """A model in two parts, for the chip and for the host."""

    head: ModelProto
    tail: ModelProto
    share: float  # of the multiply-adds, that went to the tail

    @property
    def cut(self) -> list[str]:
        """The tensors between the two parts, as `cut` in models.toml would name them."""
        read = {name for node in self.tail.graph.node for name in reads(node)}
        return [each.name.removesuffix("/rounded") for each in self.head.graph.output if each.name in read]


def first_breaking(model: ModelProto, works: Callable[[ModelProto], bool], fused: Set[str]) -> NodeProto:
    """Bisects a model that does not work, and returns the first node up to which it does not.

    `fused` names the tensors inside the chip's fused layers. An activation there goes by the node before it.
    """
    varying = _computed(model)
    nodes = [node for node in _layers(model) if not varying.intersection(reads(node)) <= fused]
    first = bisect_left(nodes, True, hi=len(nodes) - 1, key=lambda node: not works(up_to(model, node, fused)))
    return nodes[first]


def up_to(model: ModelProto, last: NodeProto, fused: Set[str]) -> ModelProto:
    """Cuts the model behind this node and its fused activation. The part gives all that the rest would read."""
    index = Index(model.graph)
    nodes = _layers(model)
    varying = _computed(model)
    count = [node.name for node in nodes].index(last.name) + 1
    computed = {name for node in nodes[:count] for name in node.output}
    for node in nodes[count:]:
        read = varying.intersection(reads(node))
        if read <= computed and read <= fused:
            computed.update(node.output)
    later = (name for node in nodes if node.output[0] not in computed for name in reads(node))
    wanted = {before_rounding(name, index) for name in (*index.outputs, *later)}
    ends = [name for node in nodes for name in node.output if name in computed and name in wanted]
    head = copy_of(model)
    set_outputs(head, past_quantization(model, ends))
    return head


def split_off(model: ModelProto, tail: ModelProto | None, names: Collection[str]) -> Split | None:
    """Moves these nodes, and all that follows them, to the tail.

    Returns None if the tail would have to read the model's input, or if nothing would be left.
    """
    model = with_shapes(model)
    index = Index(model.graph)
    computed = _computed(model)
    lost = downstream(model.graph, (name for node in model.graph.node if node.name in names for name in node.output))
    lost |= index.upstream(lost, stop=computed - lost) - computed  # the weights that they dequantize
    moved = [node for node in model.graph.node if not lost.isdisjoint(node.output)]
    if any(each.name in reads(node) for node in moved for each in model.graph.input):
        return None
    try:
        head, joined = move_to_tail(model, tail, moved)
    except BuildError:
        return None
    is_empty = all(node.op_type in ROUNDING for node in head.graph.node)
    if is_empty:
        return None
    return Split(head=head, tail=joined, share=mac_share(moved, model.graph))


def _computed(model: ModelProto) -> set[str]:
    """Returns the tensors that depend on an input."""
    return downstream(model.graph, (each.name for each in model.graph.input))


def _layers(model: ModelProto) -> list[NodeProto]:
    computed = _computed(model)
    return [node for node in model.graph.node if node.op_type not in ROUNDING and node.output[0] in computed]


def before_rounding(name: str, index: Index) -> str:
    """Returns the tensor that a Q/DQ pair rounds to this one, or else this one."""
    while (node := index.producer.get(name)) is not None and node.op_type in ROUNDING:
        name = node.input[0]
    return name
