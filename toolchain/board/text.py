"""Turns a text into a model's inputs, and leaves the padding out of its outputs."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Tuple, Union

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.entries import TensorEntry

NO_ID = -1

Text = Union[str, Tuple[str, str]]  # one text, or a pair such as a query and a passage


def as_text(parts: Sequence[str]) -> Text:
    """Makes a text of its one part, or a pair of two."""
    return parts[0] if len(parts) == 1 else (parts[0], parts[1])


class Tokenized(NamedTuple):
    arrays: Tensors  # by input name
    truncated: bool


class Tokenizer:
    """A tokenizer.json that pads nothing, and cuts a text only to `most_tokens`."""

    def __init__(self, file: Path, most_tokens: int | None = None) -> None:
        import tokenizers

        description = json.loads(file.read_bytes())
        description["padding"] = None
        description["truncation"] = None
        if most_tokens:
            description["truncation"] = {
                "max_length": most_tokens,
                "strategy": "LongestFirst",
                "direction": "Right",
                "stride": 0,
            }
        loaded: Any = tokenizers.Tokenizer.from_str(json.dumps(description))
        # Version 1 has a step of compiling. A board with an older Python than 3.11 has version 0, which has none.
        self._library = loaded.compile() if hasattr(loaded, "compile") else loaded

    def encode(self, text: Text) -> tuple[list[int], list[int]]:
        """Returns the id and the type id of each token, with the special tokens around the text."""
        (encoding,) = self._library.encode_batch([text])
        return encoding.ids, encoding.type_ids

    def vocabulary(self) -> dict[str, int]:
        return dict(self._library.get_vocab())


class TextReader:
    """Makes the arrays of a model's token inputs. A shorter text is padded, and a longer one is cut at its end."""

    def __init__(self, tokenizer: Path, inputs: Sequence[TensorEntry]) -> None:
        self._file = tokenizer
        self._inputs = [each for each in inputs if "tokens" in each]
        ids = _input_for("ids", inputs)
        assert ids is not None
        self._length: int = ids["shape"][-1]
        self._pad_id: int = ids["tokens"]["pad_id"]
        self._lower_case: bool = ids["tokens"].get("lower_case", False)
        self._whole = Tokenizer(tokenizer)
        self._cutting: Tokenizer | None = None  # It takes as much memory again, and may never be needed.

    def __call__(self, text: Text) -> Tokenized:
        if self._lower_case:
            text = text.lower() if isinstance(text, str) else (text[0].lower(), text[1].lower())
        ids, type_ids = self._whole.encode(text)
        truncated = len(ids) > self._length
        if truncated:
            self._cutting = self._cutting or Tokenizer(self._file, most_tokens=self._length)
            ids, type_ids = self._cutting.encode(text)

        padding = self._length - len(ids)
        by_role = {
            "ids": ids + [self._pad_id] * padding,
            "attention_mask": [1] * len(ids) + [0] * padding,
            "type_ids": type_ids + [0] * padding,
        }
        arrays = {}
        for spec in self._inputs:
            arrays[spec["name"]] = np.array(by_role[spec["tokens"]["role"]], np.int64).reshape(spec["shape"])
        return Tokenized(arrays=arrays, truncated=truncated)


class Padding:
    """Knows where a sample's padding is, and which of a model's outputs have values for it."""

    def __init__(self, inputs: Sequence[TensorEntry]) -> None:
        self._ids = _input_for("ids", inputs)
        self._mask = _input_for("attention_mask", inputs)
        self.outputs: Sequence[str] = self._ids["tokens"].get("outputs", ()) if self._ids else ()

    def cut_from(self, outputs: Mapping[str, Array], sample: Mapping[str, Array]) -> Tensors:
        """Returns the outputs, of which those with a row for each token keep only the rows of the real tokens."""
        kept = dict(outputs)
        for name in self._per_token(outputs):
            kept[name] = outputs[name][:, self._real_tokens(sample)]
        return kept

    def hidden_in(self, outputs: Mapping[str, Array], sample: Mapping[str, Array]) -> Tensors:
        """Returns the outputs in their own shapes, with the real tokens' rows repeated in place of the padding's.

        So whatever is computed from them has not seen the padding, and gives each text the same weight.
        """
        filled = dict(outputs)
        for name in self._per_token(outputs):
            repeated = np.resize(self._real_tokens(sample), outputs[name].shape[1])
            filled[name] = outputs[name][:, repeated]
        return filled

    def _per_token(self, outputs: Mapping[str, Array]) -> list[str]:
        return [name for name in self.outputs if name in outputs]

    def _real_tokens(self, sample: Mapping[str, Array]) -> Array:
        """Returns their positions. A sample that is all padding keeps its first."""
        assert self._ids is not None
        if self._mask is not None:
            is_real = sample[self._mask["name"]] != 0
        else:
            is_real = sample[self._ids["name"]] != self._ids["tokens"].get("pad_id", NO_ID)
        return np.flatnonzero(is_real) if is_real.any() else np.zeros(1, np.intp)


def _input_for(role: str, inputs: Sequence[TensorEntry]) -> TensorEntry | None:
    return next((each for each in inputs if each.get("tokens", {}).get("role") == role), None)
