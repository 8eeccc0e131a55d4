"""A model's entry in manifest.json: all that someone needs to feed the compiled file and read its outputs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
from onnx import helper

from toolchain.engine.digests import sha256_of
from toolchain.engine.files import read_json, under
from toolchain.graphs.index import Index, dtype_of, shape_of
from toolchain.release.privacy import without_image_names
from toolchain.sources.kept import graph_file

ARRANGING = {"Concat", "Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Split", "Identity", "Sigmoid"}
EXTRAS = {"labels": "labels.txt", "license_file": "LICENSE", "frigate": "frigate/model.yml"}


def model_entry(
    name: str, about: Mapping[str, Any], facts: Mapping[str, Path], files: Mapping[str, Path], paths: Mapping[str, str]
) -> dict[str, Any]:
    """`paths` says where in the bundle each of the model's `files` is."""
    artifact, score, origin = (read_json(facts[file]) for file in ("artifact.json", "score.json", "origin.json"))
    del score["objections"], score["recovery"]
    lineage = origin.pop("lineage")
    if not about["calibrated"]:
        lineage["datasets"] = {"validation": lineage["datasets"]["validation"]}
    return {
        "name": name,
        "task": about["task"],
        "decoder": about["decoder"],
        **origin,
        "reproducible": True,
        **{key: value if key in ("inputs", "outputs") else _located(value, paths) for key, value in artifact.items()},
        **(_describe_tail(files[artifact["host_tail"]]) if "host_tail" in artifact else {}),
        **{key: paths[file] for key, file in EXTRAS.items() if file in paths},
        "validation": score,
        "warnings": without_image_names(about["warnings"], under(facts, "indexes/").values()),
        "lineage": lineage | {"target_settings": about["options"], "compiled_from": sha256_of(graph_file(facts))},
    }


def listing(files: Mapping[str, Path]) -> list[dict[str, Any]]:
    return [{"path": name, "sha256": sha256_of(path), "bytes": path.stat().st_size} for name, path in files.items()]


def _located(value: Any, paths: Mapping[str, str]) -> Any:
    """Whatever a target calls the fields that name its files, they become paths from the bundle's root."""
    if isinstance(value, dict):
        return {key: _located(each, paths) for key, each in value.items()}
    if isinstance(value, list):
        return [_located(each, paths) for each in value]
    return paths.get(value, value) if isinstance(value, str) else value


def _describe_tail(path: Path) -> dict[str, Any]:
    """A tail that only puts split outputs together is also spelt out, for programs that have no onnxruntime."""
    graph = onnx.load_model_from_string(path.read_bytes()).graph
    index = Index(graph)
    outputs = [{"name": each.name, "shape": shape_of(each), "dtype": dtype_of(each)} for each in graph.output]
    if not all(node.op_type in ARRANGING for node in graph.node):
        return {"host_outputs": outputs}
    join = [
        {
            "op": node.op_type,
            "inputs": [name if (fixed := index.constant(name)) is None else fixed.tolist() for name in node.input],
            "outputs": list(node.output),
            **{each.name: helper.get_attribute_value(each) for each in node.attribute},
        }
        for node in graph.node
    ]
    return {"host_outputs": outputs, "join": join}
