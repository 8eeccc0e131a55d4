"""What the ends of a text model's graph are: its table of tokens, its outputs for each token, and their pooling."""

from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper

from toolchain.errors import BuildError
from toolchain.onnx_graph.heads import SELECTING
from toolchain.onnx_graph.index import Index, attribute, dtype_of, rename, replace_all, shape_of, with_shapes
from toolchain.records.tokens import Pool, role_of

EMBEDDING = "embedding"
POOLED_ALREADY = ("sentence_embedding", "text_embeds")  # as sentence-transformers and CLIP export theirs
INTEGERS = (TensorProto.INT32, TensorProto.INT64)
RESHAPING = ("Reshape", "Squeeze", "Flatten")


def vocabulary_of(name: str, index: Index) -> int | None:
    """Returns the rows of the table in which an input's integers are looked up, if they are."""
    for node in index.consumers[name]:
        is_lookup = node.op_type == "Gather" and node.input[1] == name and attribute(node, "axis", 0) == 0
        if is_lookup and index.shape(node.input[0]):
            return index.shape(node.input[0])[0]
        if node.op_type in (*SELECTING, "Cast") and (rows := vocabulary_of(node.output[0], index)):
            return rows
    return None


def take_ids_as_integers(graph: GraphProto) -> dict[str, str]:
    """Makes integers of the float inputs that are only cast and looked up, and returns each one's new type.

    Keras gives ids a float input. A chip would hold that in float16, which has no odd number above 2,048.
    """
    index = Index(graph)
    changed = {}
    for value in graph.input:
        readers = index.consumers[value.name]
        casts = {attribute(node, "to") if node.op_type == "Cast" else None for node in readers}
        are_integers = len(casts) == 1 and casts <= set(INTEGERS)
        if index.is_float(value.name) and are_integers and vocabulary_of(value.name, index):
            value.type.tensor_type.elem_type = casts.pop()
            changed[value.name] = dtype_of(value)
    return changed


def outputs_for_each_token(graph: GraphProto) -> list[str]:
    """Names the outputs whose second axis counts the tokens of a text."""
    lengths = {shape_of(value)[1] for value in graph.input if _may_take_ids(value)}
    index = Index(graph)
    found = []
    for value in graph.output:
        shape = shape_of(value)
        if len(shape) < 2 or shape[1] not in lengths:
            continue
        # An embedding may be as long as the text by chance. A score for each token has lost a last axis of 1.
        writer = index.producer.get(value.name)
        was_a_column = writer is not None and writer.op_type in RESHAPING and index.shape(writer.input[0])[-1:] == [1]
        if len(shape) > 2 or was_a_column:
            found.append(value.name)
    return found


def add_pooling(model: ModelProto, pool: Pool) -> None:
    """Gives a model whose first output has a vector for each token a new first output: one of length 1 for the text.

    A model that has such an output already gets it first. The inputs must have fixed shapes.
    """
    graph = model.graph
    if any(value.name in POOLED_ALREADY for value in graph.output) and not pool.is_required:
        replace_all(graph.output, sorted(graph.output, key=lambda value: value.name not in POOLED_ALREADY))
        return
    vectors = graph.output[0]
    rank = len(shape_of(vectors)) or len(shape_of(with_shapes(model).graph.output[0]))
    if rank != 3 or not any(map(_may_take_ids, graph.input)):
        if pool.is_required:
            raise BuildError(
                f"models.toml sets `pooling`, but the output {vectors.name!r} has no vector for each token.",
                "Remove `pooling`, or name such an output first in `outputs`.",
            )
        return

    nodes = _NewNodes(graph)
    floats = vectors.type.tensor_type.elem_type
    if pool.how == "cls":
        pooled = nodes.add("Gather", vectors.name, nodes.constant([0]), axis=1)
    else:
        real = vectors.name
        masks = [value.name for value in graph.input if role_of(value.name) == "attention_mask"]
        if mask := pool.mask or next(iter(masks), None):
            weights = nodes.add("Reshape", nodes.add("Cast", mask, to=floats), nodes.constant([1, -1, 1]))
            real = nodes.add("Mul", vectors.name, weights)
        # The padding's zeros shorten this mean, and do not turn it. A sum could pass float16's range.
        pooled = nodes.add("GlobalAveragePool", nodes.add("Transpose", real, perm=[0, 2, 1]))
    nodes.add("LpNormalization", nodes.add("Flatten", pooled), axis=1)
    rename(graph, {graph.node[-1].output[0]: EMBEDDING})
    replace_all(graph.output, [helper.make_tensor_value_info(EMBEDDING, floats, [None, None]), *graph.output])


class _NewNodes:
    """Appends the nodes of pooling to a graph."""

    def __init__(self, graph: GraphProto) -> None:
        self._graph = graph

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """Appends a node, and returns the name of its result."""
        name = f"pooling/{operator}"
        self._graph.node.append(helper.make_node(operator, inputs, [f"{name}/result"], name, **attributes))
        return f"{name}/result"

    def constant(self, values: list[int]) -> str:
        self._graph.initializer.append(numpy_helper.from_array(np.array(values, np.int64), "pooling/constant"))
        return "pooling/constant"


def _may_take_ids(value: ValueInfoProto) -> bool:
    is_integer = value.type.tensor_type.elem_type in INTEGERS
    return is_integer and len(shape_of(value)) == 2
