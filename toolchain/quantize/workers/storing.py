"""Writes a float graph with its encodings into one file, and reads them back.

The file is an ONNX model: the float graph, with the encodings' arrays as constants and the rest as metadata.
"""

import json
from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from toolchain.board.arrays import Array
from toolchain.onnx_graph.files import read_model
from toolchain.onnx_graph.index import Index, copy_of, replace_all
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.encodings import Encodings
from toolchain.quantize.workers.grids import Grid, Rounded
from toolchain.quantize.workers.roundings import Rounding
from toolchain.quantize.workers.weights import Weights
from toolchain.records.codec import Record
from toolchain.records.files import ENCODINGS, ModelFiles
from toolchain.records.scheme import QuantScheme

KEY = "edgekiln.encodings"  # of the metadata, and the start of each array's name


class _Activation(Record, kw_only=True):
    scale: float
    zero_point: int
    dtype: str


class _Layer(Record, kw_only=True):
    axis: int | None
    hollow: str | None  # the name of its float weights, if they were left out of the file


class _Outline(Record, kw_only=True):
    scheme: QuantScheme
    float_nodes: list[str]
    integer_nodes: list[str]
    rounded: dict[str, Rounding]
    grids: dict[str, _Activation]
    layers: dict[str, _Layer]
    rescaled: bool
    state_outputs: dict[str, str] | None = None


def write_candidate(path: Path, candidate: Candidate, *, exact: bool) -> None:
    """Stores all but the tail. Unless `exact`, integer layers lose their float weights, which no export reads."""
    encodings = candidate.encodings
    model = copy_of(candidate.floats)
    hollow = {} if exact else _private_weights(candidate)
    outline = _Outline(
        scheme=encodings.scheme,
        float_nodes=sorted(encodings.float_nodes),
        integer_nodes=sorted(encodings.integer_nodes),
        rounded=dict(encodings.rounded),
        grids={name: _activation(grid) for name, grid in sorted(encodings.grids.items())},
        layers={
            name: _Layer(axis=each.kernel.grid.axis, hollow=hollow.get(name))
            for name, each in encodings.weights.items()
        },
        rescaled=candidate.rescaled,
        state_outputs=dict(encodings.state_outputs) or None,
    )
    left_out = set(hollow.values())
    for tensor in model.graph.initializer:
        if tensor.name in left_out:
            tensor.CopyFrom(TensorProto(name=tensor.name))
    for layer, weights in encodings.weights.items():
        for part, values in _arrays(weights).items():
            model.graph.initializer.append(numpy_helper.from_array(values, f"{KEY}/{part}/{layer}"))
    helper.set_model_props(model, _metadata(model) | {KEY: json.dumps(outline.to_json())})
    path.write_bytes(model.SerializeToString())


def read_candidate(files: ModelFiles) -> Candidate:
    """Reads what `write_candidate` stored. Weights that were left out come back with their rounded values."""
    model = read_model(files[ENCODINGS])
    metadata = _metadata(model)
    outline = _Outline.from_json(json.loads(metadata.pop(KEY)))
    helper.set_model_props(model, metadata)
    index = Index(model.graph)
    weights = {name: _weights(name, layer, index) for name, layer in outline.layers.items()}
    for name, layer in outline.layers.items():
        if layer.hollow:
            index.constants[layer.hollow].CopyFrom(numpy_helper.from_array(weights[name].kernel.values, layer.hollow))
    replace_all(model.graph.initializer, [each for each in model.graph.initializer if not each.name.startswith(KEY)])
    encodings = Encodings(
        scheme=outline.scheme,
        float_nodes=frozenset(outline.float_nodes),
        integer_nodes=frozenset(outline.integer_nodes),
        rounded=outline.rounded,
        grids={name: _grid(each) for name, each in outline.grids.items()},
        weights=weights,
        state_outputs=outline.state_outputs or {},
    )
    tail = read_model(files.tail) if files.tail else None
    return Candidate(floats=model, encodings=encodings, tail=tail, rescaled=outline.rescaled)


def _private_weights(candidate: Candidate) -> dict[str, str]:
    """Names the float weights of each integer layer that shares them with no other node."""
    index = Index(candidate.floats.graph)
    layers = candidate.encodings.integer_nodes & candidate.encodings.weights.keys()
    nodes = (node for node in candidate.floats.graph.node if node.name in layers)
    return {node.name: node.input[1] for node in nodes if index.only_consumer(node.input[1]) is not None}


def _metadata(model: ModelProto) -> dict[str, str]:
    return {each.key: each.value for each in model.metadata_props}


def _activation(grid: Grid) -> _Activation:
    return _Activation(scale=grid.scale.item(), zero_point=grid.zero_point.item(), dtype=grid.zero_point.dtype.name)


def _grid(stored: _Activation) -> Grid:
    return Grid(scale=np.array(stored.scale, np.float32), zero_point=np.array(stored.zero_point, stored.dtype))


def _arrays(weights: Weights) -> dict[str, Array]:
    kernel = weights.kernel
    arrays = {"integers": kernel.integers, "scale": kernel.grid.scale, "zero_point": kernel.grid.zero_point}
    if weights.bias is not None:
        arrays["bias"] = weights.bias
    return arrays


def _weights(name: str, layer: _Layer, index: Index) -> Weights:
    def array(part: str) -> Array:
        return numpy_helper.to_array(index.constants[f"{KEY}/{part}/{name}"])

    grid = Grid(scale=array("scale"), zero_point=array("zero_point"), axis=layer.axis)
    return Weights(kernel=Rounded(grid=grid, integers=array("integers")), bias=index.constant(f"{KEY}/bias/{name}"))
