"""Splits the spectrogram that a model begins with off for the host, where it runs in float32 for every target."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, helper

from toolchain.board.arrays import Tensors
from toolchain.board.host_spectrogram import HostSpectrogram
from toolchain.board.steps import Steps
from toolchain.onnx_graph.cost import LAYERS
from toolchain.onnx_graph.index import Index, copy_of, giving, prune, reads, redirect, replace_all
from toolchain.onnx_graph.runtime import Session
from toolchain.onnx_graph.spectrograms import MOVING, leading_spectrogram
from toolchain.onnx_graph.steps import steps_of

TOLERANCE = 1e-3  # of a tensor's size, between numpy and onnxruntime


@dataclass(frozen=True, kw_only=True)
class WithoutSpectrogram:
    """A network, and the steps that make its inputs of the source's."""

    network: ModelProto
    steps: Steps


def split_off_spectrogram(model: ModelProto, feed: Tensors, *, kept: Collection[str]) -> WithoutSpectrogram | None:
    """Splits a canonical graph behind its spectrogram. Returns None if it has none that the host can compute.

    That is so too if the spectrogram reads one of the `kept` inputs, or if no layer would be left.
    """
    graph = model.graph
    index = Index(graph)
    nodes = leading_spectrogram(graph)
    made = {name for node in nodes for name in node.output}
    rest = [node for node in graph.node if made.isdisjoint(node.output)]
    sounds = [value.name for value in graph.input if any(value.name in node.input for node in nodes)]
    if not nodes or any(name in kept for name in sounds) or not any(node.op_type in LAYERS for node in rest):
        return None

    needed = [*(name for node in rest for name in reads(node)), *(value.name for value in graph.output)]
    seam = [name for name in dict.fromkeys(needed) if name in made]
    if not all(index.is_float(name) and None not in index.shape(name) for name in seam):
        return None
    names = _input_names(seam, sounds, needed, index)
    # These come last, since they may overwrite the sound.
    naming = [helper.make_node("Identity", [tensor], [name]) for tensor, name in names.items()]
    steps = steps_of([*nodes, *naming], graph.initializer, list(names.values()))
    if steps is None or not _agrees(steps, model, names, feed):
        return None
    return WithoutSpectrogram(network=_network(model, rest, names), steps=steps)


def operators_if_only_a_spectrogram(graph: GraphProto) -> list[str] | None:
    """Returns the operators that a graph computes with, if it has a spectrogram and no other layer."""
    nodes = leading_spectrogram(graph)
    made = {node.output[0] for node in nodes}
    if not nodes or any(node.op_type in LAYERS and node.output[0] not in made for node in graph.node):
        return None
    return list(dict.fromkeys(node.op_type for node in nodes if node.op_type not in MOVING))


def _input_names(seam: Sequence[str], sounds: Sequence[str], needed: Collection[str], index: Index) -> dict[str, str]:
    """Names the network's input for each tensor that the host hands over.

    The first that is made of a sound takes that input's name, so that models.toml's names still hold.
    """
    free = [name for name in sounds if name not in needed]
    names = {}
    for tensor in seam:
        source = next((name for name in free if name in index.upstream([tensor])), None)
        if source:
            free.remove(source)
        names[tensor] = source or f"{tensor}/from_host"
    return names


def _agrees(steps: Steps, model: ModelProto, names: dict[str, str], feed: Tensors) -> bool:
    """Says whether the steps, once stored, give what onnxruntime does."""
    expected = Session(giving(model, names), optimize=False)(feed)
    try:
        found = HostSpectrogram(json.loads(json.dumps(steps)))(feed)
    except (ValueError, TypeError, LookupError) as error:  # an attribute or an operand that the board's steps lack
        print(f"The spectrogram stays in the model: {error!r}")
        return False
    for tensor, name in names.items():
        ours = found[name]
        theirs = expected[tensor]
        if ours.shape != theirs.shape or ours.dtype != theirs.dtype:
            return False
        if not np.linalg.norm(ours - theirs) <= TOLERANCE * np.linalg.norm(theirs):
            return False
    return True


def _network(model: ModelProto, nodes: Sequence[NodeProto], names: dict[str, str]) -> ModelProto:
    """Returns a model of these nodes, with an input for each tensor that the host hands over."""
    index = Index(model.graph)
    network = copy_of(model)
    graph = network.graph
    replace_all(graph.node, nodes)
    inputs = {value.name: value for value in model.graph.input}
    for tensor, name in names.items():
        inputs[name] = helper.make_value_info(name, index.values[tensor].type)
        redirect(graph, tensor, name)
        if tensor in index.outputs:
            graph.node.append(helper.make_node("Identity", [name], [tensor], name=f"{tensor}/handed_on"))
    replace_all(graph.input, inputs.values())
    prune(graph)
    return network
