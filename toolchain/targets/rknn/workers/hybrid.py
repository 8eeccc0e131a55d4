"""Hands our quantization to the toolkit's hybrid mode.

The toolkit gets a float graph, and fuses it as it does for everyone. Then, between its two steps, its own ranges,
float layers and weight grids are replaced by ours.
"""

import json
import pickle
from collections.abc import Iterator, Mapping, Set
from pathlib import Path
from typing import TypedDict

import numpy as np
import onnx
from onnx import GraphProto

from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.grids import Grid, Range
from toolchain.quantize.workers.selection import WEIGHTED
from toolchain.quantize.workers.unpacking import Unpacked
from toolchain.records.codec import Files
from toolchain.targets.rknn.requests import Matching
from toolchain.targets.rknn.workers.matching import REARRANGING, Counterparts, named_after
from toolchain.targets.rknn.workers.weights import Ends, lossless_ends

FILES = FUSED, DATA, TABLE = "model.model", "model.data", "model.quantization.cfg"
HEADROOM = 1.5  # for a tensor of the toolkit's own making, which it has measured on a few samples only


class Entry(TypedDict):
    """A tensor in the toolkit's table. Each list has a number for each channel, or one for all."""

    dtype: str
    min: list[float]
    max: list[float]
    ori_min: list[float]
    ori_max: list[float]


def impose(ours: Unpacked, extremes: Mapping[str, Range], counterparts: Counterparts, *, mixed: bool) -> None:
    """Edits FILES. Unless `mixed`, for a chip without float16, it leaves no layer in float that the toolkit did not."""
    fused, table = onnx.load_model_from_string(Path(FUSED).read_bytes()).graph, json.loads(Path(TABLE).read_bytes())
    entries: dict[str, Entry] = table["quantize_parameters"]
    likely = _by_layer_name(fused, ours.floats.graph)
    origins = {
        name: origin
        for name, entry in entries.items()
        if (origin := counterparts.of_tensor(likely.get(name, name), (min(entry["ori_min"]), max(entry["ori_max"]))))
    }
    # Values may be rounded only after a reshape or two. The first rounding counts.
    ranges = {**extremes, **{counterparts.origin(name): span for name, span in reversed(ours.ranges.items())}}
    matched = sum(origins.get(name) in ranges for name in entries)
    Matching(matched=matched, widened=len(entries) - matched).save(Path())
    for name, entry in entries.items():
        own = (HEADROOM * entry["min"][0], HEADROOM * entry["max"][0])
        low, high = ranges.get(origins.get(name, ""), own)
        entry["min"], entry["max"] = [float(low)], [float(high)]
    if mixed:
        in_int8 = {name for name, entry in entries.items() if "int" in entry["dtype"]}
        in_float = [name for name in _float_tensors(fused, ours, origins) if name in in_int8]
        table["custom_quantize_layers"] = (table["custom_quantize_layers"] or {}) | dict.fromkeys(in_float, "float16")
    Path(TABLE).write_text(json.dumps(table, sort_keys=True))

    data = pickle.loads(Path(DATA).read_bytes())
    data["ori_model_path"] = Path(data["ori_model_path"]).name  # these files are stored, and hold no machine's path
    _keep_weights(Index(fused), data["quant_tab"], ours.weights)
    Path(DATA).write_bytes(pickle.dumps(data))


def take_up(stored: Files, chip: str) -> None:
    """Puts FILES here that were made for this chip, or for its twin."""
    for name in stored.keys() & {FUSED, TABLE, Matching.FILE}:
        Path(name).symlink_to(stored[name])
    Path(DATA).write_bytes(_named_for(chip, stored[DATA]))


def for_simulator(chip: str) -> dict[str, bytes]:
    """FILES, under this chip's name. Where twins' files are then equal, one simulation serves both."""
    return {name: Path(name).read_bytes() for name in (FUSED, TABLE)} | {DATA: _named_for(chip, Path(DATA))}


def _named_for(chip: str, path: Path) -> bytes:
    data = pickle.loads(path.read_bytes())
    data["args"].target_platform = chip
    return pickle.dumps(data)


def _by_layer_name(fused: GraphProto, ours: GraphProto) -> dict[str, str]:
    """Our names for the results of the layers that it has kept. Where it swaps two, their results swap names."""
    results = {(node.name, node.op_type): node.output[0] for node in ours.node if node.op_type not in WEIGHTED}
    return {layer.output[0]: results[key] for layer in fused.node if (key := (layer.name, layer.op_type)) in results}


def _float_tensors(fused: GraphProto, ours: Unpacked, origins: Mapping[str, str]) -> Iterator[str]:
    """The toolkit runs a layer in float if its outputs are marked so."""
    nodes, producer = {node.name: node for node in ours.floats.graph.node}, Index(ours.floats.graph).producer
    index, floats = Index(fused), dict[str, bool]()  # by each layer's first output
    for layer in reversed(fused.node):
        result = layer.output[0]
        source = nodes.get(named_after(layer.name, nodes) or "")
        if layer.op_type not in WEIGHTED or source is None or source.op_type not in WEIGHTED:
            source = producer.get(origins.get(result, ""))
        if source is not None:
            floats[result] = source.name not in ours.int8_nodes
        else:  # a part of something, which goes with the rest
            floats[result] = any(floats[reader.output[0]] for reader in index.consumers[result])

    marked: set[str] = set()
    for layer in fused.node:
        if _is_float(layer, floats[layer.output[0]], marked):
            marked.update(layer.output)
            yield from layer.output


def _is_float(layer: onnx.NodeProto, by_origin: bool, marked: Set[str]) -> bool:
    return layer.input[0] in marked if layer.op_type in REARRANGING else by_origin


def _keep_weights(fused: Index, table: Mapping[str, Entry], grids: Mapping[str, Grid]) -> None:
    for name, entry in table.items():
        if entry["dtype"] == "int8" and (values := fused.constant(name)) is not None:
            theirs = Ends(np.array(entry["min"]), np.array(entry["max"]))
            ends = lossless_ends(values, theirs, Ends(*grids[name].ends) if name in grids else None)
            entry["min"] = ends.low.tolist()
            entry["max"] = ends.high.tolist()
