"""Hands our quantization to the toolkit's hybrid mode.

The toolkit gets a float graph, and fuses it as it does for everyone. Then, between its two steps, its own ranges,
float layers and weight grids are replaced by ours.
"""

import json
import pickle
from collections.abc import Iterator, Mapping, Set
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import onnx
from onnx import GraphProto

from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.exporting import Exportable
from toolchain.quantize.workers.grids import Grid
from toolchain.quantize.workers.selection import WEIGHTED
from toolchain.records.codec import Files
from toolchain.targets.rknn.requests import Matching
from toolchain.targets.rknn.workers.matching import REARRANGING, TensorMatcher, named_after
from toolchain.targets.rknn.workers.ranges import Ranges, widened
from toolchain.targets.rknn.workers.weights import Ends, lossless_ends

# What the toolkit's first step writes, and its second reads.
FUSED = "model.model"  # its graph, in ONNX
DATA = "model.data"  # a pickle of its settings and its weights' ranges
TABLE = "model.quantization.cfg"  # its activations' ranges
FILES = (FUSED, DATA, TABLE)


class Entry(TypedDict):
    """A tensor in the toolkit's table. Each list has a number for each channel, or one for all."""

    dtype: str
    min: list[float]
    max: list[float]
    ori_min: list[float]
    ori_max: list[float]


def impose(model: Exportable, ranges: Ranges, matcher: TensorMatcher, *, integer_nodes: Set[str] | None) -> Matching:
    """Puts our ranges, float layers and weight grids into the toolkit's files.

    Without `integer_nodes`, as for a chip without float16, it leaves no further layer in float.
    """
    fused = onnx.load_model_from_string(Path(FUSED).read_bytes()).graph
    table = json.loads(Path(TABLE).read_bytes())
    entries: dict[str, Entry] = table["quantize_parameters"]
    origins = _origins(entries, _by_layer_name(fused, model.floats.graph), matcher)
    matched = 0
    for name, entry in entries.items():
        measured = (entry["min"][0], entry["max"][0])
        ours = ranges.find(origins[name], measured) if name in origins else None
        if ours is not None:
            matched += 1
        low, high = ours or widened(measured)
        entry["min"] = [float(low)]
        entry["max"] = [float(high)]
    if integer_nodes is not None:
        in_int8 = {name for name, entry in entries.items() if "int" in entry["dtype"]}
        in_float = in_int8.intersection(_float_tensors(fused, model.floats.graph, integer_nodes, origins))
        table["custom_quantize_layers"] = (table["custom_quantize_layers"] or {}) | dict.fromkeys(in_float, "float16")
    Path(TABLE).write_text(json.dumps(table, sort_keys=True))

    data = _read_data(Path(DATA))
    data["ori_model_path"] = Path(data["ori_model_path"]).name  # these files are stored, and hold no machine's path
    _keep_weights(Index(fused), data["quant_tab"], model.constant_grids)
    Path(DATA).write_bytes(pickle.dumps(data))
    return Matching(matched=matched, widened=len(entries) - matched)


def take_up(stored: Files, chip: str) -> None:
    """Puts the stored files in the working folder. They were made for this chip, or for its twin."""
    for name in stored.keys() & {FUSED, TABLE, Matching.FILE}:
        Path(name).symlink_to(stored[name])
    Path(DATA).write_bytes(_named_for(chip, stored[DATA]))


def for_simulator(chip: str) -> dict[str, bytes]:
    """Returns the files' contents, under this chip's name. Where twins' are then equal, one simulation serves both."""
    return {name: Path(name).read_bytes() for name in (FUSED, TABLE)} | {DATA: _named_for(chip, Path(DATA))}


def _named_for(chip: str, path: Path) -> bytes:
    data = _read_data(path)
    data["args"].target_platform = chip
    return pickle.dumps(data)


def _read_data(path: Path) -> dict[str, Any]:
    """Reads the toolkit's pickle, and asserts that it has the fields that are replaced here."""
    data: dict[str, Any] = pickle.loads(path.read_bytes())
    assert data.keys() >= {"args", "ori_model_path", "quant_tab"}, f"this toolkit's {DATA} has other fields"
    assert hasattr(data["args"], "target_platform"), f"this toolkit's {DATA} does not name its chip"
    return data


def _origins(entries: Mapping[str, Entry], likely: Mapping[str, str], matcher: TensorMatcher) -> dict[str, str]:
    """Names our tensor for each of the toolkit's that has one. Where values do not tell, `likely` names do."""
    origins = {}
    for name, entry in entries.items():
        extremes = (min(entry["ori_min"]), max(entry["ori_max"]))
        if origin := matcher.find(likely.get(name, name), extremes):
            origins[name] = origin
    return origins


def _by_layer_name(fused: GraphProto, ours: GraphProto) -> dict[str, str]:
    """Returns our names for the results of the layers that the toolkit has kept.

    Where it swaps two layers, their results swap names.
    """
    results = {(node.name, node.op_type): node.output[0] for node in ours.node if node.op_type not in WEIGHTED}
    return {layer.output[0]: results[key] for layer in fused.node if (key := (layer.name, layer.op_type)) in results}


def _float_tensors(
    fused: GraphProto, ours: GraphProto, integer_nodes: Set[str], origins: Mapping[str, str]
) -> Iterator[str]:
    """Yields the outputs of the layers that are to run in float, which is how the toolkit is told so."""
    nodes = {node.name: node for node in ours.node}
    producer = Index(ours).producer
    index = Index(fused)
    floats: dict[str, bool] = {}  # by each layer's first output
    for layer in reversed(fused.node):
        result = layer.output[0]
        source = nodes.get(named_after(layer.name, nodes) or "")
        if layer.op_type not in WEIGHTED or source is None or source.op_type not in WEIGHTED:
            source = producer.get(origins.get(result, ""))
        if source is not None:
            floats[result] = source.name not in integer_nodes
        else:  # a part of something, which goes with the rest
            floats[result] = any(floats[reader.output[0]] for reader in index.consumers[result])

    marked: set[str] = set()
    for layer in fused.node:
        is_float = layer.input[0] in marked if layer.op_type in REARRANGING else floats[layer.output[0]]
        if is_float:
            marked.update(layer.output)
            yield from layer.output


def _keep_weights(fused: Index, table: Mapping[str, Entry], grids: Mapping[str, Grid]) -> None:
    for name, entry in table.items():
        if entry["dtype"] == "int8" and (values := fused.constant(name)) is not None:
            theirs = Ends(np.array(entry["min"]), np.array(entry["max"]))
            ends = lossless_ends(values, theirs, Ends(*grids[name].ends) if name in grids else None)
            entry["min"] = ends.low.tolist()
            entry["max"] = ends.high.tolist()
