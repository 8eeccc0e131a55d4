"""Recognises an ONNX graph that generates text: the whole loop, or one step of it."""

from onnx import GraphProto, NodeProto

from toolchain.onnx_graph.index import nested_nodes
from toolchain.records.tokens import role_of
from toolchain.sources.generators import refusal

SEARCHES = ("BeamSearch", "GreedySearch", "Sampling", "WhisperBeamSearch")  # onnxruntime's own operators
# How the names of a decoder's inputs and outputs start. A model that takes no ids may have the later ones too.
CACHE = "past_key_values"
DECODER_ENDS = ("past", "present", "decoder_input_ids", "encoder_hidden_states")


def refuse_generating_graph(graph: GraphProto, title: str) -> None:
    takes_ids = any(role_of(value.name) == "ids" for value in graph.input)
    for value in (*graph.input, *graph.output):
        if value.name.startswith(CACHE) or (takes_ids and value.name.startswith(DECODER_ENDS)):
            raise refusal(title, f"it is a decoder, with {value.name!r}")
    for node in graph.node:
        if node.op_type in SEARCHES:
            raise refusal(title, f"the node {node.name!r} is a {node.op_type}")
        if node.op_type == "Loop" and _picks_tokens(node):
            raise refusal(title, f"the node {node.name!r} is a Loop that picks one token after another")


def _picks_tokens(loop: NodeProto) -> bool:
    """Says whether a loop's body has layers, and picks among their results. A loop over boxes has no layers."""
    operators = {node.op_type for node in nested_nodes([loop])}
    has_layers = not operators.isdisjoint(("MatMul", "Gemm"))
    return has_layers and not operators.isdisjoint(("ArgMax", "TopK", "Multinomial"))
