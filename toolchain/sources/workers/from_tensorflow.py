"""Converts SavedModels and frozen graphs to ONNX, with a probe of what TensorFlow computes."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import tensorflow as tf
import tf2onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import ModelProto, defs
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from toolchain.engine.files import copy_files
from toolchain.engine.worker import announce
from toolchain.errors import BuildError, abbreviate, suggest, summarise
from toolchain.onnx_graph.files import write_parts
from toolchain.onnx_graph.index import rename
from toolchain.records.source import Declared, Hints
from toolchain.sources.requests import Convert
from toolchain.sources.shapes import Shapes, plain
from toolchain.sources.workers.probe import Probe, probe_inputs
from toolchain.sources.workers.side_effects import refuse_side_effects
from toolchain.sources.workers.state import keeps_state

OPSET = 17
NO_RESULT = ("Const", "NoOp", "Assert", "Placeholder")
CONVOLUTIONS = ("Conv2D", "DepthwiseConv2dNative")
KEEPING_CHANNELS = ("Identity", "Cast", "Add", "AddV2", "Sub", "Mul", "RealDiv", "Pad", "MirrorPad")
ASSIGNING = ("Assign", "ResourceScatter", "ResourceStridedSliceAssign", "ScatterUpdate")  # how their names start


Named = Mapping[str, Any]  # TensorFlow's tensors, or their specs


def saved_model(out: Path, request: Convert) -> None:
    announce("converting")
    try:
        if not request.trust:
            for each in SavedModel.FromString(request.model["saved_model.pb"].read_bytes()).meta_graphs:
                refuse_side_effects(_nodes_of(each.graph_def), "The SavedModel")
        loaded = tf.saved_model.load(str(copy_files(request.model, Path("model"))))
    except (OSError, ValueError, DecodeError, tf.errors.OpError) as error:
        raise BuildError(
            f"The SavedModel cannot be loaded: {summarise(error)}", "Name the whole folder, with variables/."
        ) from None
    signatures = dict(loaded.signatures)
    if "serving_default" not in signatures and len(signatures) != 1:
        raise BuildError(
            f"The SavedModel has no default signature, only: {abbreviate(signatures) or 'none'}.",
            "Save it with one named serving_default.",
        )
    signature = signatures.get("serving_default") or next(iter(signatures.values()))
    specs = dict(sorted(signature.structured_input_signature[1].items()))
    export(out, lambda inputs: dict(sorted(signature(**inputs).items())), specs, request.shapes, Hints())


def frozen(out: Path, request: Convert) -> None:
    announce("converting")
    main = request.main
    definition = tf.compat.v1.GraphDef.FromString(request.model[main].read_bytes())
    nodes = {node.name: node for node in definition.node}
    if any(node.op.startswith(("Variable", "VarHandle")) for node in definition.node):
        raise BuildError(f"{main} is not frozen: its weights are elsewhere.", "Freeze it, or export a SavedModel.")
    read = {_node_name(name) for node in definition.node for name in node.input}
    inputs = request.inputs or [name for name, node in nodes.items() if node.op == "Placeholder"]
    outputs = request.outputs or [name for name, node in nodes.items() if name not in read and node.op not in NO_RESULT]
    for name in (*inputs, *outputs):
        if _node_name(name) not in nodes:
            raise BuildError(f"models.toml names {name!r}, which {main} lacks. {suggest(name, nodes)}")
    feeds, fetches = ([name if ":" in name else f"{name}:0" for name in side] for side in (inputs, outputs))

    if not request.trust:
        refuse_side_effects([*_nodes_between(nodes, inputs, outputs), *_function_nodes(definition)], main)

    with tf.Graph().as_default() as graph:
        tf.import_graph_def(definition, name="")
    specs = {plain(name): _with_its_channels(graph.get_tensor_by_name(name)) for name in feeds}
    declared, closed = _close(specs, request.shapes)
    values = probe_inputs((spec.name, list(spec.shape), spec.dtype.as_numpy_dtype) for spec in closed)
    with tf.compat.v1.Session(graph=graph) as session:
        try:
            answers = session.run(fetches, dict(zip(feeds, values.values(), strict=True)))
        except tf.errors.OpError as error:
            raise BuildError(
                f"{main} does not run on {_described(values)}: {_cause_of(error)}",
                "Check `inputs`, `outputs`, `size` and `shapes`, or the options of those names for `edgekiln init`.",
            ) from None
    converted, _ = tf2onnx.convert.from_graph_def(
        definition,
        input_names=feeds,
        output_names=fetches,
        opset=OPSET,
        shape_override={name: list(value.shape) for name, value in zip(feeds, values.values(), strict=True)},
    )
    probe = Probe(values, dict(zip(map(plain, fetches), answers, strict=True)))
    save(out, converted, probe, Hints(declared), (feeds, fetches))


def export(out: Path, model: Callable[[Named], Named], specs: Named, sizes: Shapes, hints: Hints) -> None:
    """Converts a function from named tensors to named tensors."""
    declared, closed = _close(specs, sizes)
    values = probe_inputs(
        (name, list(spec.shape), spec.dtype.as_numpy_dtype) for name, spec in zip(specs, closed, strict=True)
    )

    try:
        answers = model({name: tf.constant(value) for name, value in values.items()})
    except tf.errors.OpError as error:
        raise BuildError(
            f"The model does not run on {_described(values)}: {_cause_of(error)}",
            "Check `size` and `shapes`, or the options of those names for `edgekiln init`.",
        ) from None

    @tf.function  # type: ignore[untyped-decorator]
    def positional(*arguments: Any) -> list[Any]:
        return list(model(dict(zip(specs, arguments, strict=True))).values())

    numbered = [tf.TensorSpec(spec.shape, spec.dtype, f"argument{at}") for at, spec in enumerate(closed)]
    for node in _nodes_of(positional.get_concrete_function(*numbered).graph.as_graph_def()):
        if node.op.startswith(ASSIGNING):
            raise keeps_state(f"its node {node.name!r} assigns a variable")
    converted, _ = tf2onnx.convert.from_function(positional, numbered, opset=OPSET)
    names = [spec.name for spec in numbered], [value.name for value in converted.graph.output]
    probe = Probe(values, {name: value.numpy() for name, value in answers.items()})
    save(out, converted, probe, replace(hints, declared=declared), names)


def save(out: Path, converted: ModelProto, probe: Probe, hints: Hints, names: tuple[list[str], list[str]]) -> None:
    """`names` are the converter's for the probe's inputs and outputs, which get the source's back."""
    for node in converted.graph.node:
        if not defs.has(node.op_type, node.domain):
            raise BuildError(
                f"The operator {node.op_type} (node {node.name!r}) has no equal in ONNX.",
                "Export the model without it. In a frozen graph, set `outputs` to the tensors before it.",
            )
    rename(converted.graph, dict(zip([*names[0], *names[1]], [*probe.inputs, *probe.outputs], strict=True)))
    write_parts(out, converted, None)
    probe.write(out / "probe.npz")
    hints.save(out)


def _with_its_channels(tensor: Any) -> Any:
    """Gives an image input's spec. Where its channels are open, the first convolution's filter tells how many."""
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


def _described(values: Named) -> str:
    return ", ".join(f"{name} {list(value.shape)}" for name, value in values.items())


def _cause_of(error: Any) -> str:
    """Gives the node and the cause of a failed run. TensorFlow puts them after a trace of where the node was made."""
    message = re.sub(r"\{\{function_node \S+\}\}", "", error.message.rpartition("Node: ")[2])
    lines = [line.strip() for line in message.splitlines()]
    return ": ".join(line for line in lines if line and not line.startswith("[["))[:500]


def _nodes_of(definition: Any) -> Iterator[Any]:
    """Those of a GraphDef, and of its functions."""
    yield from definition.node
    yield from _function_nodes(definition)


def _function_nodes(definition: Any) -> Iterator[Any]:
    for function in definition.library.function:
        yield from function.node_def


def _node_name(tensor: str) -> str:
    return tensor.lstrip("^").partition(":")[0]


def _nodes_between(nodes: Mapping[str, Any], inputs: Sequence[str], outputs: Sequence[str]) -> Iterator[Any]:
    """Those that run. Many a frozen graph still has its training's readers before its inputs."""
    seen = set(map(_node_name, inputs))
    waiting = list(map(_node_name, outputs))
    while waiting:
        name = waiting.pop()
        if name in nodes and name not in seen:
            seen.add(name)
            yield nodes[name]
            waiting += map(_node_name, nodes[name].input)


def _close(specs: Named, sizes: Shapes) -> tuple[dict[str, Declared | None], list[Any]]:
    sizes.check_names(specs)
    declared = {name: None if spec.shape.rank is None else spec.shape.as_list() for name, spec in specs.items()}
    return declared, [
        tf.TensorSpec(sizes.close(name, declared[name], "nhwc"), spec.dtype, name) for name, spec in specs.items()
    ]
