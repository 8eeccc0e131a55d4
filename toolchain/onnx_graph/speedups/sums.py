"""Moves a sum into the weights of the convolutions that read it through a Concat.

`W (u + v)` is `W u + W v`. Where the Concat already holds `u`, as after a residual block, it takes `v` in place of the
sum and grows no wider. The sum is no longer computed or rounded.
"""

import zlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from onnx import NodeProto

from toolchain.board.arrays import Array
from toolchain.onnx_graph.speedups.channels import is_along_channels
from toolchain.onnx_graph.speedups.convolution import Convolution, is_dense
from toolchain.onnx_graph.speedups.draft import Change, Draft


def fold_sum(node: NodeProto, graph: Draft) -> Iterator[Change]:
    """Proposes that the convolutions after this Add's Concat read its two terms in place of the sum."""
    total = node.output[0]
    join = graph.only_consumer(total) if node.op_type == "Add" else None
    if join is None or not is_along_channels(join, "Concat", graph) or join.output[0] in graph.outputs:
        return
    layers = graph.consumers[join.output[0]]
    if not all(is_dense(layer, graph) for layer in layers):
        return
    if not all(graph.is_map(term) and graph.sizes(term) == graph.sizes(total) for term in node.input):
        return

    terms = [list(node.input) if name == total else [name] for name in join.input]  # of each old operand
    parts = list(dict.fromkeys(name for each in terms for name in each))
    change = Change(f"move the sum {node.name} into weights", graph)
    # The name tells its parts, so that it means one thing whichever other rewrites are made.
    checksum = zlib.crc32(repr(parts).encode())
    joined = change.fresh(f"{join.output[0]}/terms{checksum:08x}")
    change.redo(join, parts, [joined])
    edges = np.cumsum([graph.channels(name) for name in join.input])[:-1]
    for reader in layers:
        layer = Convolution.from_node(reader, graph)
        blocks: dict[str, list[Array]] = {part: [] for part in parts}  # the weights that each part is multiplied by
        for operand_terms, block in zip(terms, np.split(layer.weights, edges, axis=1), strict=True):
            for term in operand_terms:
                blocks[term].append(block)
        weights = np.concatenate([np.sum(blocks[part], axis=0) for part in parts], axis=1)
        replace(layer, weights=weights).add_to(change, joined, reader.output[0], instead_of=reader)
    yield change
