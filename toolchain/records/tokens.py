"""How a text reaches an input."""

from typing import Literal

from toolchain.records.codec import Record


class Tokens(Record, kw_only=True):
    """Says which of a tokenizer's results an input takes."""

    role: Literal["ids", "attention_mask", "type_ids"]
