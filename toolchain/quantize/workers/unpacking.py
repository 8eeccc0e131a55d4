"""Takes apart the QDQ graph of a source that came quantized, into a float graph and its encodings."""

from dataclasses import replace

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper

from toolchain.onnx_graph.index import (
    Index,
    attribute,
    copy_of,
    giving,
    prune,
    reads,
    redirect,
    replace_all,
    with_shapes,
)
from toolchain.onnx_graph.integers import readers_until_dequantized
from toolchain.onnx_graph.runtime import Session
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.encodings import Encodings
from toolchain.quantize.workers.grids import Grid, Rounded
from toolchain.quantize.workers.layers import layers_of
from toolchain.quantize.workers.roundings import Rounding
from toolchain.quantize.workers.selection import WEIGHTED, is_fused, keeps_range
from toolchain.quantize.workers.weights import Weights
from toolchain.records.scheme import PORTABLE, QuantScheme

ROUNDING = ("QuantizeLinear", "DequantizeLinear")


def unpack(model: ModelProto, scheme: QuantScheme = PORTABLE) -> Candidate:
    """Removes the rounding from a graph, and describes it as encodings. The scheme says only what fuses.

    The float graph keeps the source's names, and holds the rounded constants. The grids of those are among the
    encodings' grids. Rounding that encodings cannot describe, such as a scale for each channel of an activation, stays.
    """
    model = copy_of(model)
    dequantized = _dequantized_constants(model.graph)
    constants = _stored_integers(model.graph)
    _fold_constants(model)
    _pair_up(model.graph)
    activations = _remove_pairs(model.graph)
    del model.graph.value_info[:]
    prune(model.graph)
    floats = with_shapes(model)

    index = Index(floats.graph)
    integer_nodes, rounded = _integer_part(floats.graph, scheme, activations, dequantized)
    kernels = {name: layer.node.input[1] for name, layer in layers_of(floats.graph, index).items()}
    encodings = Encodings(
        scheme=scheme,
        float_nodes=frozenset(node.name for node in floats.graph.node) - integer_nodes,
        integer_nodes=integer_nodes,
        rounded=rounded,
        grids=activations | {name: each.grid for name, each in constants.items() if name in index.constants},
        weights={layer: Weights(constants[name]) for layer, name in kernels.items() if name in constants},
    )
    return Candidate(floats, encodings)


def unrounded(int8: ModelProto) -> ModelProto:
    """Gives a QDQ graph with the same weights and the same clipping, whose activations are never rounded."""
    model = copy_of(int8)
    index = Index(int8.graph)
    for node in model.graph.node:
        if pair := _pair_ending_in(node, index):
            quantize, grid = pair
            bounds = [f"{node.output[0]}/lowest", f"{node.output[0]}/highest"]
            for name, value in zip(bounds, grid.range, strict=True):
                model.graph.initializer.append(numpy_helper.from_array(np.array(value, np.float32), name))
            node.CopyFrom(helper.make_node("Clip", [quantize.input[0], *bounds], node.output, node.name))
    return model


def _grid_of(node: NodeProto, index: Index, usual: np.dtype[np.generic]) -> Grid | None:
    """Reads the grid of a Q or DQ node, if that is constant. Without a zero point, its integers have the usual type."""
    scale = index.constant(node.input[1])
    if scale is None:
        return None
    zero_point = index.constant(node.input[2]) if any(node.input[2:]) else np.zeros(scale.shape, usual)
    return None if zero_point is None else Grid(scale, zero_point)


def _integer_part(
    graph: GraphProto, scheme: QuantScheme, grids: dict[str, Grid], dequantized: set[str]
) -> tuple[frozenset[str], dict[str, Rounding]]:
    """Finds the nodes that read only integers, and that multiply or give integers. Also lists the rounded tensors."""
    index = Index(graph)
    every_node = {node.name for node in graph.node}
    known = index.producer.keys() | {each.name for each in graph.input}
    rounded = {name: Rounding(owner=name) for name in grids if name in known}

    def ends_rounded(name: str) -> bool:
        readers = index.consumers[name]
        if name in rounded or not (readers or name in index.outputs):
            return True
        return is_fused(name, index, scheme, every_node) and ends_rounded(readers[-1].output[0])

    in_integers = dequantized | rounded.keys()
    integer_nodes = set()
    for node in graph.node:
        multiplies = node.op_type in WEIGHTED
        operands = node.input[:2] if multiplies else [name for name in node.input if name not in index.constants]
        if node.op_type in ROUNDING or any(index.is_float(name) and name not in in_integers for name in operands):
            continue
        if keeps_range(node) and node.input[0] in rounded:
            for name in filter(index.is_float, node.output):
                rounded.setdefault(name, Rounding(owner=rounded[node.input[0]].owner))
        gives_integers = all(map(ends_rounded, node.output))
        if gives_integers:
            in_integers.update(node.output)
        if gives_integers or multiplies:
            integer_nodes.add(node.name)

    from_integers = {name for node in graph.node if node.name in integer_nodes for name in node.output}
    for name in rounded.keys() - from_integers:
        rounded[name] = Rounding(owner=name, on_reading=True)
    return frozenset(integer_nodes), rounded


def _constant_nodes(graph: GraphProto) -> list[NodeProto]:
    """Lists the nodes whose results depend on no input."""
    known = {each.name for each in graph.initializer}
    found = []
    for node in graph.node:
        if known.issuperset(reads(node)):
            known.update(node.output)
            found.append(node)
    return found


def _dequantized_constants(graph: GraphProto) -> set[str]:
    """Names the constants that were rounded, however they have been moved since."""
    found: set[str] = set()
    for node in _constant_nodes(graph):
        if node.op_type == "DequantizeLinear" or (keeps_range(node) and node.input[0] in found):
            found.update(node.output)
    return found


def _stored_integers(graph: GraphProto) -> dict[str, Rounded]:
    """Reads the constants that are stored as integers, by the names of their real values."""
    index = Index(graph)
    found = {}
    for node in graph.node:
        integers = index.constant(node.input[0]) if node.op_type == "DequantizeLinear" else None
        if integers is None or integers.dtype.kind not in "iu" or attribute(node, "block_size"):
            continue
        if grid := _grid_of(node, index, integers.dtype):
            axis = attribute(node, "axis", 1) % integers.ndim if grid.scale.size > 1 else None
            found[node.output[0]] = Rounded(grid=replace(grid, axis=axis), integers=integers)
    return found


def _fold_constants(model: ModelProto) -> None:
    graph = model.graph
    computed = [name for node in _constant_nodes(graph) for name in node.output]
    if not computed:
        return
    values = Session(giving(model, computed), optimize=False)({})
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in values.items())
    replace_all(graph.node, [node for node in graph.node if node.output[0] not in values])


def _pair_up(graph: GraphProto) -> None:
    """Puts a DQ right behind each Q whose integers are moved before they are dequantized, as some converters do."""
    index = Index(graph)
    nodes = []
    for node in graph.node:
        nodes.append(node)
        after = readers_until_dequantized(node.output[0], index) if node.op_type == "QuantizeLinear" else None
        if not after or all(each.op_type == "DequantizeLinear" for each in after):
            continue
        real = node.output[0]
        node.output[0] = f"{real}/integer"
        nodes.append(helper.make_node("DequantizeLinear", [node.output[0], *node.input[1:]], [real], f"{real}/real"))
        for each in after:
            if each.op_type == "DequantizeLinear":
                each.CopyFrom(helper.make_node("Identity", each.input[:1], each.output, each.name))
    replace_all(graph.node, nodes)


def _remove_pairs(graph: GraphProto) -> dict[str, Grid]:
    """Bypasses each Q/DQ pair, and gives the grid of each tensor that had one. Of two, the first counts."""
    index = Index(graph)
    grids: dict[str, Grid] = {}
    for node in graph.node:
        if not (pair := _pair_ending_in(node, index)):
            continue
        quantize, grid = pair
        before = quantize.input[0]
        after = node.output[0]
        writer = index.producer.get(before)
        is_private = index.only_consumer(before) is quantize and index.only_consumer(node.input[0]) is node
        if writer is not None and is_private and writer.op_type not in ROUNDING and not after.startswith(before):
            replace_all(writer.output, [after if name == before else name for name in writer.output])
            node.output[0] = f"{after}/unused"
            index.producer[after] = writer
            grids[after] = grids.pop(before, grid)
            continue
        if after in index.outputs:
            node.CopyFrom(helper.make_node("Identity", [before], [after], node.name))
            grids[after] = grid
        else:
            redirect(graph, after, before)
        grids.setdefault(before, grid)
    return grids


def _pair_ending_in(node: NodeProto, index: Index) -> tuple[NodeProto, Grid] | None:
    """Finds the Q before this DQ, and their one scale."""
    quantize = index.producer.get(node.input[0]) if node.op_type == "DequantizeLinear" else None
    if quantize is None or quantize.op_type != "QuantizeLinear":
        return None
    grid = _grid_of(node, index, np.dtype(np.uint8))
    return (quantize, grid) if grid and grid.scale.size == 1 else None
