"""The two ends of every quantization: Neural Compressor's calibration, and writing the result."""

from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import Any

import onnx
from onnx import ModelProto

from toolchain.contract import Contract, Output
from toolchain.data.feed import Feed
from toolchain.errors import BuildError, suggest
from toolchain.graphs.activations import warn_of_float16_overflow
from toolchain.graphs.cost import float_mac_share
from toolchain.graphs.index import Index, dtype_of, names_of, shape_of, with_shapes
from toolchain.quantize.attention import attention_nodes
from toolchain.quantize.calibration import Calibration
from toolchain.quantize.coverage import int8_nodes
from toolchain.quantize.qdq import Recipe
from toolchain.quantize.recovery.candidate import Candidate


def calibrated(model: Mapping[str, Path], feed: Feed, settings: Mapping[str, Any]) -> tuple[Candidate, Calibration]:
    floats = with_shapes(onnx.load_model_from_string(model["model.onnx"].read_bytes()))
    tail = onnx.load_model_from_string(model["tail.onnx"].read_bytes()) if "tail.onnx" in model else None
    float_nodes = _float_nodes(floats, settings["float_ops"], settings["float_layers"])
    if settings["float_budget"]:
        float_nodes |= attention_nodes(floats.graph)
    calibration = Calibration(floats, feed, Contract.read(model["contract.json"]))
    recipe = Recipe(calibration.ranges(settings["method"]), float_nodes, settings["per_channel"], settings["symmetric"])
    return Candidate(floats, recipe, tail), calibration


def save(out: Path, chosen: Candidate, contract: Contract, feed: Feed) -> str:
    """Writes the model, with the tail and the contract that now go with it."""
    quantized, graph = chosen.quantized(), chosen.floats.graph
    onnx.checker.check_model(quantized)
    (out / "model.onnx").write_bytes(quantized.SerializeToString())
    if chosen.tail:
        (out / "tail.onnx").write_bytes(chosen.tail.SerializeToString())
    outputs = [Output(each.name, shape_of(each), dtype_of(each)) for each in graph.output]
    replace(contract, outputs=outputs).write(out / "contract.json")

    in_float = {node.name for node in graph.node} - int8_nodes(graph, Index(graph), chosen.recipe.float_nodes)
    warn_of_float16_overflow(chosen.floats, islice(feed, 8), in_float)
    return f"{1 - float_mac_share(quantized):.1%} of multiply-adds in int8"


def _float_nodes(model: ModelProto, op_types: list[str], patterns: list[str]) -> frozenset[str]:
    nodes, chosen = model.graph.node, set()
    for op_type in op_types:
        if not any(onnx.defs.has(name) for name in (op_type, op_type.title())):
            known = {schema.name for schema in onnx.defs.get_all_schemas()}
            raise BuildError(
                f"`float_ops` in models.toml: {op_type!r} is no operator. {suggest(op_type, sorted(known))}"
            )
        chosen |= {node.name for node in nodes if node.op_type.lower() == op_type.lower()}
    for pattern in patterns:
        matched = {
            node.name for node in nodes for name in names_of(node) if name == pattern or fnmatchcase(name, pattern)
        }
        if not matched:
            names = [node.name for node in nodes]
            raise BuildError(f"`float_layers` in models.toml: no node is named {pattern!r}. {suggest(pattern, names)}")
        chosen |= matched
    return frozenset(chosen)
