"""Reads an ONNX file with its external data, and mends what older exporters wrote."""

from pathlib import PurePosixPath

import onnx.inliner
from onnx import GraphProto, ModelProto, TensorProto

from toolchain.errors import BuildError
from toolchain.onnx_graph.index import replace_all
from toolchain.records.codec import Files
from toolchain.sources.external_data import load_bare, tensors_in
from toolchain.sources.workers.generating_graphs import refuse_generating_graph

MAX_BYTES = 2**31 - 1  # protobuf's own limit
INTEGER_OPERATORS = ("QLinear", "QGemm", "ConvInteger", "MatMulInteger", "DynamicQuantize")


def read_onnx(files: Files, main: str, title: str) -> ModelProto:
    """Returns the model in the file `main`, with all its weights and without functions. Messages call it `title`."""
    if sum(path.stat().st_size for path in files.values()) > MAX_BYTES:
        raise BuildError(f"{title} is larger than 2 GB, the limit for a model.", "Use a smaller one.")
    model = load_bare(files[main], title)
    graph = model.graph
    refuse_generating_graph(graph, title)
    for tensor in tensors_in(model):
        if tensor.data_location == TensorProto.EXTERNAL:
            _read_external_data(tensor, files, title)
    for node in graph.node:
        if node.op_type.startswith(INTEGER_OPERATORS):
            raise BuildError(
                f"{title} is quantized with integer operators: the node {node.name!r} is a {node.op_type}.",
                "Name the float model, or one quantized in QDQ form.",
            )
    _mend_batch_norms(graph)

    # Before IR version 4, constants had to be listed as inputs.
    constants = {tensor.name for tensor in graph.initializer}
    replace_all(graph.input, [value for value in graph.input if value.name not in constants])
    model.ir_version = max(model.ir_version, 4)
    return onnx.inliner.inline_local_functions(model) if model.functions else model


def _read_external_data(tensor: TensorProto, files: Files, title: str) -> None:
    """Reads a tensor's values into it. onnx would look for the file by name, but the store keeps it under its hash."""
    where = {entry.key: entry.value for entry in tensor.external_data}
    with files[str(PurePosixPath(where["location"]))].open("rb") as file:
        file.seek(int(where.get("offset", 0)))
        tensor.raw_data = file.read(int(where.get("length", -1)))
    if len(tensor.raw_data) < int(where.get("length", 1)):
        raise BuildError(f"{where['location']}, with the weights of {title}, is cut short.", "Copy it again.")
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")


def _mend_batch_norms(graph: GraphProto) -> None:
    """Removes MXNet's `spatial = 0`, which asks for a scale for each value although there is one for each channel."""
    ranks = {tensor.name: len(tensor.dims) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "BatchNormalization" and ranks.get(node.input[1]) == 1:
            replace_all(node.attribute, [each for each in node.attribute if each.name != "spatial"])
