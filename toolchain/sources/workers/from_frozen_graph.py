"""Converts a frozen TensorFlow graph to ONNX, with a probe of what TensorFlow computes."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
import tf2onnx

from toolchain.engine.worker import announce
from toolchain.errors import BuildError, suggest
from toolchain.records.source import Hints
from toolchain.sources.requests import Convert
from toolchain.sources.shapes import plain
from toolchain.sources.workers.converted import OPSET, save_converted
from toolchain.sources.workers.probe import Probe
from toolchain.sources.workers.side_effects import refuse_side_effects
from toolchain.sources.workers.tensorflow_export import (
    cause_of,
    declared_shapes,
    describe_inputs,
    function_nodes,
    probe_for,
)

NO_RESULT = ("Const", "NoOp", "Assert", "Placeholder")
CONVOLUTIONS = ("Conv2D", "DepthwiseConv2dNative")
KEEPING_CHANNELS = ("Identity", "Cast", "Add", "AddV2", "Sub", "Mul", "RealDiv", "Pad", "MirrorPad")

Nodes = Mapping[str, Any]  # a graph's NodeDefs, by name


def convert(out: Path, request: Convert) -> None:
    announce("converting")
    title = request.main
    definition = tf.compat.v1.GraphDef.FromString(request.model[title].read_bytes())
    nodes = {node.name: node for node in definition.node}
    if any(node.op.startswith(("Variable", "VarHandle")) for node in definition.node):
        raise BuildError(f"{title} is not frozen: its weights are elsewhere.", "Freeze it, or export a SavedModel.")
    inputs = _tensor_names(request.inputs or _placeholders(nodes), nodes, title)
    outputs = _tensor_names(request.outputs or _last_nodes(nodes), nodes, title)
    if not request.trust:
        refuse_side_effects([*_nodes_between(nodes, inputs, outputs), *function_nodes(definition)], title)

    with tf.Graph().as_default() as graph:
        tf.import_graph_def(definition, name="")
    specs = {plain(name): _spec_of(graph.get_tensor_by_name(name)) for name in inputs}
    values = probe_for(specs, request.shapes)
    feed = dict(zip(inputs, values.values(), strict=True))
    with tf.compat.v1.Session(graph=graph) as session:
        try:
            answers = session.run(outputs, feed)
        except tf.errors.OpError as error:
            raise BuildError(
                f"{title} does not run on {describe_inputs(values)}: {cause_of(error)}",
                "Check `inputs`, `outputs`, `size` and `shapes`, or the options of those names for `edgekiln init`.",
            ) from None

    converted, _ = tf2onnx.convert.from_graph_def(
        definition,
        input_names=inputs,
        output_names=outputs,
        opset=OPSET,
        shape_override={name: list(value.shape) for name, value in feed.items()},
    )
    save_converted(
        out,
        converted,
        inputs=inputs,
        outputs=outputs,
        probe=Probe(inputs=values, outputs=dict(zip(map(plain, outputs), answers, strict=True))),
        hints=Hints(declared=declared_shapes(specs)),
    )


def _placeholders(nodes: Nodes) -> list[str]:
    return [name for name, node in nodes.items() if node.op == "Placeholder"]


def _last_nodes(nodes: Nodes) -> list[str]:
    read = {_node_name(tensor) for node in nodes.values() for tensor in node.input}
    return [name for name, node in nodes.items() if name not in read and node.op not in NO_RESULT]


def _tensor_names(names: Sequence[str], nodes: Nodes, title: str) -> list[str]:
    """Returns each name as a tensor's. A node's name stands for its first output."""
    for name in names:
        if _node_name(name) not in nodes:
            raise BuildError(f"models.toml names {name!r}, which {title} lacks. {suggest(name, nodes)}")
    return [name if ":" in name else f"{name}:0" for name in names]


def _node_name(tensor: str) -> str:
    return tensor.lstrip("^").partition(":")[0]


def _nodes_between(nodes: Nodes, inputs: Sequence[str], outputs: Sequence[str]) -> Iterator[Any]:
    """Yields the nodes that run. Many a frozen graph still has its training's readers before its inputs."""
    seen = set(map(_node_name, inputs))
    waiting = list(map(_node_name, outputs))
    while waiting:
        name = waiting.pop()
        if name in nodes and name not in seen:
            seen.add(name)
            yield nodes[name]
            waiting += map(_node_name, nodes[name].input)


def _spec_of(tensor: Any) -> Any:
    """Returns an input's spec. Where an image's channels are open, the first convolution's filter tells how many."""
    shape = [None] * 4 if tensor.shape.rank is None else tensor.shape.as_list()
    if len(shape) != 4:
        return tensor
    waiting = list(tensor.consumers())
    while waiting:
        reader = waiting.pop()
        if reader.type in CONVOLUTIONS:
            axis = reader.get_attr("data_format").index(b"C")
            shape[axis] = shape[axis] or reader.inputs[1].shape[2]
            return tf.TensorSpec(shape, tensor.dtype)
        if reader.type in KEEPING_CHANNELS:
            waiting += reader.outputs[0].consumers()
    return tensor
