"""Stores what tf2onnx made of a TensorFlow or TFLite model."""

from collections.abc import Sequence
from pathlib import Path

from onnx import GraphProto, ModelProto, defs

from toolchain.errors import BuildError
from toolchain.onnx_graph.files import write_parts
from toolchain.onnx_graph.index import Index, rename, replace_all
from toolchain.records.source import Hints
from toolchain.sources.workers.probe import Probe

OPSET = 17


def save_converted(
    out: Path, converted: ModelProto, *, inputs: Sequence[str], outputs: Sequence[str], probe: Probe, hints: Hints
) -> None:
    """Writes the model, its probe and its hints.

    `inputs` and `outputs` are the converter's names for those of the probe. They get the source's names back.
    """
    for node in converted.graph.node:
        if not defs.has(node.op_type, node.domain):
            raise BuildError(
                f"The operator {node.op_type} (node {node.name!r}) has no equal in ONNX.",
                "Export the model without it. In a frozen graph, set `outputs` to the tensors before it.",
            )
    _drop_captured_inputs(converted.graph, inputs)
    names = dict(zip(inputs, probe.inputs, strict=True))
    names.update(zip(outputs, probe.outputs, strict=True))
    rename(converted.graph, names)
    write_parts(out, converted, None)
    probe.save(out)
    hints.save(out)


def _drop_captured_inputs(graph: GraphProto, inputs: Sequence[str]) -> None:
    """Drops the unread inputs that tf2onnx leaves of the tensors that a function has captured, which it has stored."""
    read = Index(graph).upstream(value.name for value in graph.output)
    replace_all(graph.input, [value for value in graph.input if value.name in inputs or value.name in read])
