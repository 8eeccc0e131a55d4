"""Reads an ONNX file without the weights that it keeps in other files."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from toolchain.errors import BuildError

if TYPE_CHECKING:  # The doit process imports this module on every build, and onnx imports numpy.
    from onnx import ModelProto, NodeProto, TensorProto


def load_bare(path: Path, title: str) -> "ModelProto":
    """Reads an ONNX file, and none of its external data."""
    import onnx
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

    try:
        return onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        raise BuildError(f"{title} is a damaged ONNX file.", "Download or export it again.") from None


def external_data_of(onnx_file: Path, title: str) -> list[str]:
    """Returns the names by which an ONNX model refers to the files that hold its weights."""
    names: set[str] = set()
    for tensor in tensors_in(load_bare(onnx_file, title)):
        names.update(as_text(entry.value) for entry in tensor.external_data if entry.key == "location")
    return sorted(names)


def input_names_of(onnx_file: Path, title: str) -> tuple[str, ...]:
    """Returns the names of an ONNX model's inputs. Older files list their weights as inputs too."""
    graph = load_bare(onnx_file, title).graph
    weights = {tensor.name for tensor in graph.initializer}
    return tuple(as_text(value.name) for value in graph.input if value.name not in weights)


def tensors_in(model: "ModelProto") -> Iterator["TensorProto"]:
    """Yields every tensor that a model stores, in its graph, its subgraphs and its functions."""
    yield from model.graph.initializer
    yield from _tensors_of_nodes(model.graph.node)
    for function in model.functions:
        yield from _tensors_of_nodes(function.node)


def _tensors_of_nodes(nodes: Iterable["NodeProto"]) -> Iterator["TensorProto"]:
    for node in nodes:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield attribute.t
            yield from attribute.tensors
            for graph in (attribute.g, *attribute.graphs):
                yield from graph.initializer
                yield from _tensors_of_nodes(graph.node)


def as_text(value: str | bytes) -> str:
    """Returns a protobuf string as text. Protobuf gives bytes for one that is not UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="replace")
