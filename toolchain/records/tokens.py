"""How a text reaches a model's inputs."""

import re
from typing import Literal

from toolchain.records.codec import Record

TOKENIZER = "tokenizer.json"
USUAL_LENGTH = 128  # tokens, for a model that leaves their number open

Role = Literal["ids", "attention_mask", "type_ids"]
Pooling = Literal["mean", "cls"]

# How the inputs of text models are named by transformers, TensorFlow Hub and Keras. The first match counts.
ROLE_NAMES: dict[Role, str] = {
    "attention_mask": r"(attention|attn|input)_?mask$|^(padding_)?mask$",
    "type_ids": r"type_?ids?|segment",
    "ids": r"(input|word|token|text)_?ids?|^ids$|^tokens$",
}


class Tokens(Record, kw_only=True):
    """Says which of a tokenizer's results an input takes. Only the input of ids has the other fields."""

    role: Role
    pad_id: int | None = None
    vocabulary: int | None = None  # the number of ids that the model knows
    lower_case: bool | None = None  # a text is put in lower case before the tokenizer sees it
    outputs: tuple[str, ...] | None = None  # those of the model's outputs whose second axis counts the tokens


class TokenizerInfo(Record, file="tokenizer-info.json", kw_only=True):
    """What a tokenizer, and the files that came with it, say."""

    vocabulary: int
    pad_id: int
    most_tokens: int | None = None  # that the model was made for
    lower_case: bool = False
    pooling: Pooling | None = None  # by which its makers turn the tokens' vectors into an embedding


class Pool(Record, kw_only=True):
    """How a model's vectors for each token become one for the text."""

    how: Pooling
    mask: str | None = None  # the input that marks the padding, where its name does not say so
    is_required: bool = False  # models.toml asks for it, so a model with nothing to pool is refused


def role_of(input_name: str) -> Role | None:
    """Tells from an input's name which of a tokenizer's results it takes, if any."""
    for role, pattern in ROLE_NAMES.items():
        if re.search(pattern, input_name.lower().removesuffix(":0")):
            return role
    return None
