"""Recognises models that generate text, which take a loop around the network that no bundle has."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from toolchain.errors import BuildError
from toolchain.records.tokens import role_of

if TYPE_CHECKING:
    from onnx import GraphProto, NodeProto

# How the names of transformers' generating architectures end.
GENERATING = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration", "EncoderDecoderModel", "ForSpeechToText")
WHISPER = "WhisperForConditionalGeneration"  # of which the encoder is taken
NOT_GENERATING = ("XLMWithLMHeadModel", "FlaubertWithLMHeadModel")  # These fill in masked words.
SEARCHES = ("BeamSearch", "GreedySearch", "Sampling", "WhisperBeamSearch")  # onnxruntime's own operators
# How the names of a decoder's inputs and outputs start. A model that takes no ids may have the later ones too.
CACHE = "past_key_values"
DECODER_ENDS = ("past", "present", "decoder_input_ids", "encoder_hidden_states")
CURE = (
    "edgekiln builds encoders, which run once for a text or a sound. Name such a model, or this one's encoder as an "
    "ONNX file."
)


def generating_architecture(config_file: Path) -> str | None:
    """Returns the architecture that a transformers config.json names, if it generates text."""
    try:
        architectures = json.loads(config_file.read_bytes())["architectures"]
        return next((name for name in architectures if name.endswith(GENERATING) and name not in NOT_GENERATING), None)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):  # It is some other config.json.
        return None


def refuse_generating_folder(config_file: Path, title: str) -> None:
    """Refuses a transformers model that generates text, unless its encoder is of use alone."""
    architecture = generating_architecture(config_file)
    if architecture and architecture != WHISPER:
        raise refusal(title, f"it is a {architecture}")


def refuse_generating_graph(graph: "GraphProto", title: str) -> None:
    """Refuses an ONNX graph that is a loop which generates text, or one step of such a loop."""
    takes_ids = any(role_of(value.name) == "ids" for value in graph.input)
    for value in (*graph.input, *graph.output):
        if value.name.startswith(CACHE) or (takes_ids and value.name.startswith(DECODER_ENDS)):
            raise refusal(title, f"it is a decoder, with {value.name!r}")
    for node in graph.node:
        if node.op_type in SEARCHES:
            raise refusal(title, f"the node {node.name!r} is a {node.op_type}")
        if node.op_type == "Loop" and _picks_tokens(node):
            raise refusal(title, f"the node {node.name!r} is a Loop that picks one token after another")


def refusal(title: str, sign: str) -> BuildError:
    return BuildError(f"{title} generates text in a loop, which is not supported: {sign}.", CURE)


def _picks_tokens(loop: "NodeProto") -> bool:
    """Says whether a loop's body has layers, and picks among their results. A loop over boxes has no layers."""
    operators = set(_operators_in([loop]))
    has_layers = not operators.isdisjoint(("MatMul", "Gemm"))
    return has_layers and not operators.isdisjoint(("ArgMax", "TopK", "Multinomial"))


def _operators_in(nodes: Iterable["NodeProto"]) -> Iterable[str]:
    for node in nodes:
        yield node.op_type
        for attribute in node.attribute:
            yield from _operators_in(attribute.g.node)
