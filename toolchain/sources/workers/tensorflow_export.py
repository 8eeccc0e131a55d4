"""Converts a TensorFlow function to ONNX, with a probe of what TensorFlow computes."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import tensorflow as tf
import tf2onnx

from toolchain.board.arrays import Tensors
from toolchain.errors import BuildError, summarise
from toolchain.records.source import Declared, Hints
from toolchain.sources.shapes import Shapes
from toolchain.sources.workers.constants import with_constants
from toolchain.sources.workers.converted import OPSET, save_converted
from toolchain.sources.workers.probe import Probe, probe_inputs
from toolchain.sources.workers.state import state_names, state_starting_at, stream_inputs
from toolchain.sources.workers.tensorflow_variables import ASSIGNING, PureFunction

Named = Mapping[str, Any]  # TensorFlow's tensors, or their specs, by name


class Network(Protocol):
    def __call__(self, inputs: Named) -> Named:
        """Runs the model in inference mode."""


def export(out: Path, network: Network, *, specs: Named, shapes: Shapes, hints: Hints) -> None:
    """Writes the ONNX form of a network whose inputs have these specs, with its probe and its hints.

    Each variable that the network assigns becomes a further input and output, and starts with the value that it has.
    """
    values = probe_for(specs, shapes)
    output_names: list[str] = []

    @tf.function  # type: ignore[untyped-decorator]
    def positional(*arguments: Any) -> list[Any]:
        answers = network(dict(zip(specs, arguments, strict=True)))
        output_names[:] = answers
        return list(answers.values())

    with _running_on(values):
        traced = positional.get_concrete_function(*_specs_of(values))
    hints = replace(hints, declared=declared_shapes(specs))
    if not any(node.op.startswith(ASSIGNING) for node in nodes_of(traced.graph.as_graph_def())):
        probe = Probe(inputs=values, outputs=_run(network, values))
        _convert(out, positional, probe, hints)
        return

    pure = PureFunction(traced)
    names = state_names([variable.name for variable in pure.variables], taken=[*specs, *output_names])
    variables = dict(zip(names, pure.variables, strict=True))
    states = {name: state_starting_at(name, variable.numpy()) for name, variable in variables.items()}
    steps = []
    for given in stream_inputs(values, shapes):
        present = {name: variable.numpy() for name, variable in variables.items()}
        answers = _run(network, given)
        following = {states[name].output: variable.numpy() for name, variable in variables.items()}
        steps.append(Probe(inputs=given | present, outputs=answers | following))
    function = tf.function(lambda *arguments: pure(arguments), autograph=False)
    _convert(out, function, Probe.of_stream(steps), replace(hints, states=states))


def _run(network: Network, values: Tensors) -> Tensors:
    with _running_on(values):
        answers = network({name: tf.constant(value) for name, value in values.items()})
    return {name: answer.numpy() for name, answer in answers.items()}


@contextmanager
def _running_on(values: Tensors) -> Iterator[None]:
    """Turns TensorFlow's refusal of these inputs into an error with a cure."""
    try:
        yield
    except (tf.errors.OpError, ValueError) as error:
        cause = cause_of(error) if isinstance(error, tf.errors.OpError) else summarise(error)
        raise BuildError(
            f"The model does not run on {describe_inputs(values)}: {cause}",
            "Check `size` and `shapes`, or the options of those names for `edgekiln init`.",
        ) from None


def _convert(out: Path, function: Any, probe: Probe, hints: Hints) -> None:
    """Converts a function that takes the probe's inputs and gives its outputs, both in order."""
    arguments = _specs_of(probe.inputs)
    converted, _ = tf2onnx.convert.from_function(function, arguments, opset=OPSET)
    save_converted(
        out,
        converted,
        inputs=[spec.name for spec in arguments],
        outputs=[value.name for value in converted.graph.output],
        probe=probe,
        hints=hints,
    )


def _specs_of(values: Tensors) -> list[Any]:
    return [
        tf.TensorSpec(value.shape, value.dtype, f"argument{position}") for position, value in enumerate(values.values())
    ]


def declared_shapes(specs: Named) -> dict[str, Declared | None]:
    return {name: None if spec.shape.rank is None else spec.shape.as_list() for name, spec in specs.items()}


def probe_for(specs: Named, shapes: Shapes) -> Tensors:
    """Returns seeded values for inputs with these specs, whose open dimensions are closed as the user asks."""
    shapes.check_names(specs)
    noise = probe_inputs(
        (name, shapes.close(name, declared, "nhwc"), specs[name].dtype.as_numpy_dtype)
        for name, declared in declared_shapes(specs).items()
    )
    return with_constants(noise, shapes)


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
