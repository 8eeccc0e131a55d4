"""Quantizes a float model to int8 QDQ. Never sees the validation set or the gate."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import onnx
from onnx import ModelProto

from toolchain.contract import Contract
from toolchain.data.feed import Feed
from toolchain.errors import BuildError, suggest
from toolchain.graphs.cost import float_mac_share
from toolchain.graphs.index import with_shapes
from toolchain.graphs.runtime import Session
from toolchain.quantize.calibration import Calibration
from toolchain.quantize.qdq import Recipe, write_qdq


def quantize(out: Path, model: Path, contract: Path, samples: Path, settings: dict[str, Any]) -> str:
    _, recipe, floats = prepare(model, contract, samples, settings)
    return finish(out, floats, recipe, settings["method"])


def prepare(
    model: Path, contract: Path, samples: Path, settings: Mapping[str, Any]
) -> tuple[Calibration, Recipe, ModelProto]:
    floats, settled = with_shapes(onnx.load_model_from_string(model.read_bytes())), Contract.read(contract)
    float_nodes = _float_nodes(floats, settings["float_ops"], settings["float_layers"])
    calibration = Calibration(floats, Feed(samples, settled), settled)
    recipe = Recipe(calibration.ranges(settings["method"]), float_nodes, settings["per_channel"], settings["symmetric"])
    return calibration, recipe, floats


def finish(out: Path, floats: ModelProto, recipe: Recipe, how: str) -> str:
    quantized = write_qdq(floats, recipe)
    onnx.checker.check_model(quantized)
    Session(quantized)  # proves that it loads
    (out / "model.onnx").write_bytes(quantized.SerializeToString())
    return f"{how}, {1 - float_mac_share(quantized):.1%} of multiply-adds in int8"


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
        matched = {node.name for node in nodes if node.name == pattern or fnmatchcase(node.name, pattern)}
        if not matched:
            names = [node.name for node in nodes]
            raise BuildError(f"`float_layers` in models.toml: no node is named {pattern!r}. {suggest(pattern, names)}")
        chosen |= matched
    return frozenset(chosen)
