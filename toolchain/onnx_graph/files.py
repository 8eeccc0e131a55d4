"""Reads and writes a model's files. A stored file has no extension, by which onnx would choose its format."""

from dataclasses import replace
from pathlib import Path

import onnx
from onnx import GraphProto, ModelProto

from toolchain.onnx_graph.index import dtype_of, shape_of
from toolchain.records.contract import Contract, Output
from toolchain.records.files import MODEL, TAIL, ModelFiles


def read_model(path: Path) -> ModelProto:
    return onnx.load_model_from_string(path.read_bytes())


def read_parts(model: ModelFiles) -> tuple[ModelProto, ModelProto | None]:
    """Reads a model's head, and its tail if it has one."""
    return read_model(model.onnx), read_model(model.tail) if model.tail else None


def write_parts(out: Path, head: ModelProto, tail: ModelProto | None, contract: Contract | None = None) -> None:
    """Writes a head, its tail if it has one, and the contract with the head's outputs."""
    for name, part in ((MODEL, head), (TAIL, tail)):
        if part:
            (out / name).write_bytes(part.SerializeToString())
    if contract:
        replace(contract, outputs=outputs_of(head.graph)).save(out)


def outputs_of(graph: GraphProto) -> list[Output]:
    return [Output(name=each.name, shape=shape_of(each), dtype=dtype_of(each)) for each in graph.output]
