"""Converts a TensorFlow function to ONNX, with a probe of what TensorFlow computes."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import tensorflow as tf
import tf2onnx

from toolchain.board.arrays import Tensors
from toolchain.errors import BuildError
from toolchain.records.source import Declared, Hints
from toolchain.sources.shapes import Shapes
from toolchain.sources.workers.converted import OPSET, save_converted
from toolchain.sources.workers.probe import Probe, probe_inputs
from toolchain.sources.workers.state import keeps_state

# The names of the operators that assign a variable start with one of these.
ASSIGNING = ("Assign", "ResourceScatter", "ResourceStridedSliceAssign", "ScatterUpdate")

Named = Mapping[str, Any]  # TensorFlow's tensors, or their specs, by name


class Network(Protocol):
    def __call__(self, inputs: Named) -> Named:
        """Runs the model in inference mode."""


def export(out: Path, network: Network, *, specs: Named, shapes: Shapes, hints: Hints) -> None:
    """Writes the ONNX form of a network whose inputs have these specs, with its probe and its hints."""
    values = probe_for(specs, shapes)
    try:
        answers = network({name: tf.constant(value) for name, value in values.items()})
    except tf.errors.OpError as error:
        raise BuildError(
            f"The model does not run on {describe_inputs(values)}: {cause_of(error)}",
            "Check `size` and `shapes`, or the options of those names for `edgekiln init`.",
        ) from None

    @tf.function  # type: ignore[untyped-decorator]
    def positional(*arguments: Any) -> list[Any]:
        return list(network(dict(zip(specs, arguments, strict=True))).values())

    arguments = [
        tf.TensorSpec(value.shape, specs[name].dtype, f"argument{position}")
        for position, (name, value) in enumerate(values.items())
    ]
    for node in nodes_of(positional.get_concrete_function(*arguments).graph.as_graph_def()):
        if node.op.startswith(ASSIGNING):
            raise keeps_state(f"its node {node.name!r} assigns a variable")
    converted, _ = tf2onnx.convert.from_function(positional, arguments, opset=OPSET)
    save_converted(
        out,
        converted,
        inputs=[spec.name for spec in arguments],
        outputs=[value.name for value in converted.graph.output],
        probe=Probe(inputs=values, outputs={name: value.numpy() for name, value in answers.items()}),
        hints=replace(hints, declared=declared_shapes(specs)),
    )


def declared_shapes(specs: Named) -> dict[str, Declared | None]:
    return {name: None if spec.shape.rank is None else spec.shape.as_list() for name, spec in specs.items()}


def probe_for(specs: Named, shapes: Shapes) -> Tensors:
    """Returns seeded values for inputs with these specs, whose open dimensions are closed as the user asks."""
    shapes.check_names(specs)
    return probe_inputs(
        (name, shapes.close(name, declared, "nhwc"), specs[name].dtype.as_numpy_dtype)
        for name, declared in declared_shapes(specs).items()
    )


def describe_inputs(values: Named) -> str:
    return ", ".join(f"{name} {list(value.shape)}" for name, value in values.items())


def cause_of(error: Any) -> str:
    """Returns the node and the cause of a failed run. TensorFlow puts them after a trace of where the node was made."""
    after_trace = error.message.rpartition("Node: ")[2]
    message = re.sub(r"\{\{function_node \S+\}\}", "", after_trace)
    lines = [line.strip() for line in message.splitlines()]
    return ": ".join(line for line in lines if line and not line.startswith("[["))[:500]


def nodes_of(definition: Any) -> Iterator[Any]:
    """Yields the nodes of a GraphDef, and those of its functions."""
    yield from definition.node
    yield from function_nodes(definition)


def function_nodes(definition: Any) -> Iterator[Any]:
    for function in definition.library.function:
        yield from function.node_def
