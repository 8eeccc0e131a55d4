"""A tokenizer of whole words, a small text classifier with attention, and texts for it."""

import json
import random

import numpy as np
from onnx import TensorProto

from kit import models

SPECIAL = ["[UNK]", "[CLS]", "[SEP]", "[PAD]"]
TOPICS = {
    "fruit": ["apple", "pear", "plum", "cherry"],
    "metal": ["iron", "zinc", "copper", "silver"],
    "bird": ["robin", "wren", "heron", "swift"],
}
FILLERS = ["the", "with", "and", "some", "near"]
# The words that matter have ids that float16 could not hold.
WORDS = [
    *SPECIAL,
    *FILLERS,
    *(f"unused{number}" for number in range(4088)),
    *(word for words in TOPICS.values() for word in words),
]
ID = {word: number for number, word in enumerate(WORDS)}
WIDTH = 16


def write_tokenizer(path):
    def special(token, type_id=0):
        return {"SpecialToken": {"id": token, "type_id": type_id}}

    single = [special("[CLS]"), {"Sequence": {"id": "A", "type_id": 0}}, special("[SEP]")]
    description = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": single,
            "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}, special("[SEP]", 1)],
            "special_tokens": {each: {"id": each, "ids": [ID[each]], "tokens": [each]} for each in SPECIAL[1:3]},
        },
        "model": {"type": "WordLevel", "vocab": ID, "unk_token": "[UNK]"},
    }
    path.write_text(json.dumps(description))
    return path


def encoder(length="tokens"):
    """Gives each token a vector, and names a text's topic by their sum over its real tokens."""
    dice = np.random.default_rng(0)
    table = dice.normal(0, 0.1, (len(WORDS), WIDTH))
    for channel, words in enumerate(TOPICS.values()):
        table[[ID[word] for word in words], channel] += 2
    constants = {
        "table": table,
        "queries": dice.normal(0, 0.3, (WIDTH, WIDTH)),
        "keys": dice.normal(0, 0.3, (WIDTH, WIDTH)),
        "widening": np.eye(WIDTH, 8 * WIDTH),
        "narrowing": np.eye(8 * WIDTH, WIDTH),
        "classes": np.eye(WIDTH, len(TOPICS)),
        "in_heads": np.array([1, -1, 2, WIDTH // 2]),
        "whole": np.array([1, -1, WIDTH]),
        "second": np.array([1]),
        "one": np.array(1.0),
        "lowest": np.array(np.finfo(np.float32).min),
    }
    nodes = [
        ("Gather", "table input_ids", "words"),
        ("Cast", "attention_mask", "mask", {"to": TensorProto.FLOAT}),
        ("Unsqueeze", "mask second", "row"),
        ("Unsqueeze", "row second", "for_heads"),
        ("Sub", "one for_heads", "padding"),
        ("Mul", "padding lowest", "lowering"),
        ("MatMul", "words keys", "key"),
        ("Reshape", "key in_heads", "split_key"),
        ("Reshape", "words in_heads", "split_words"),
        ("Transpose", "split_key", "turned", {"perm": [0, 2, 3, 1]}),
        ("Transpose", "split_words", "heads", {"perm": [0, 2, 1, 3]}),
        ("MatMul", "words queries", "query"),
        ("Reshape", "query in_heads", "split_query"),
        ("Transpose", "split_query", "asking", {"perm": [0, 2, 1, 3]}),
        ("MatMul", "asking turned", "scores"),
        ("Add", "scores lowering", "masked"),
        ("Softmax", "masked", "weights"),
        ("MatMul", "weights heads", "by_head"),
        ("Transpose", "by_head", "by_token", {"perm": [0, 2, 1, 3]}),
        ("Reshape", "by_token whole", "mixed"),
        ("Add", "mixed words", "joined"),
        ("MatMul", "joined widening", "wide"),
        ("Relu", "wide", "active"),
        ("MatMul", "active narrowing", "vectors"),
        ("MatMul", "row vectors", "total"),
        ("Flatten", "total", "flat"),
        ("MatMul", "flat classes", "logits"),
    ]
    inputs = {"input_ids": [1, length], "attention_mask": [1, length]}
    model = models.graph(nodes, inputs, {"vectors": [1, length, WIDTH], "logits": [1, len(TOPICS)]}, constants)
    for value in model.graph.input:
        value.type.tensor_type.elem_type = TensorProto.INT64
    return model


def labelled_texts(count, seed):
    """Returns pairs of a text and its topic."""
    dice = random.Random(seed)
    topics = [list(TOPICS)[number % len(TOPICS)] for number in range(count)]
    texts = []
    for topic in topics:
        words = dice.choices(TOPICS[topic], k=3) + dice.choices(FILLERS, k=dice.randint(3, 7))
        texts.append(" ".join(dice.sample(words, len(words))))
    return list(zip(texts, topics, strict=True))
