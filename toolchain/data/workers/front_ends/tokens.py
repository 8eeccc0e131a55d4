"""Feeds a text model's inputs the tokens of a text, or arrays that hold those already."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.text import TextReader, as_text
from toolchain.data.requests import MakeSamples, SettleContract
from toolchain.data.workers.front_ends.base import Asked, Given
from toolchain.data.workers.token_entries import token_entries
from toolchain.errors import BuildError, abbreviate
from toolchain.records.contract import Input
from toolchain.records.feed import FeedSettings
from toolchain.records.source import Signature, SourceInput
from toolchain.records.tokens import Role, TokenizerInfo, Tokens, role_of
from toolchain.sources.shapes import plain

# A table may have spare rows, to make its size a round number. With many more it was made for another tokenizer.
FEWEST_USED = 0.9


def default_settings(source: SourceInput, signature: Signature, request: SettleContract) -> FeedSettings | None:
    """Returns the settings of an input with no table, if it is a text's ids or goes with them."""
    ids = _input_of_ids(signature, request)
    if ids is None or source.shape != ids.shape:
        return None
    role = "ids" if source is ids else role_of(source.name)
    if role is None or (role == "ids" and source is not ids):
        return None
    return FeedSettings(front_end="tokens", tokens=Tokens(role=role))


def settle(asked: Asked) -> Input:
    tokens = asked.settings.tokens
    source = asked.source
    assert tokens
    ids = _input_of_ids(asked.signature, asked.request)
    if ids is None or (tokens.role == "ids" and source is not ids):
        raise BuildError(
            f"models.toml: {asked.table} is for a text, which needs just one input that takes its ids.",
            'Set `role = "ids"` for that input, and another `role` for the others.',
        )
    if not _is_a_row_of_integers(ids) or source.shape != ids.shape:
        raise BuildError(
            f"The input {source.name!r} takes {source.shape} of {source.dtype}, which a text's tokens cannot fill.",
            "A text's ids are 1 x length integers, and its mask and type ids have the same shape.",
        )
    if tokens.role == "ids":
        tokens = _settled_ids(asked)
    return replace(asked.spec, tokens=tokens)


def describe(spec: Input) -> str:
    assert spec.tokens
    if spec.tokens.role == "ids":
        return f"{spec.name}, the ids of {spec.shape[1]} tokens"
    return f"{spec.name}, their {spec.tokens.role.replace('_', ' ')}"


def reader(inputs: Sequence[Input], request: MakeSamples) -> "TokenReader":
    return TokenReader(inputs, request)


class TokenReader:
    """Makes the rows of all of a model's token inputs."""

    def __init__(self, inputs: Sequence[Input], request: MakeSamples) -> None:
        self._inputs = {each.tokens.role: each for each in inputs if each.tokens}
        self._ids = self._inputs["ids"]
        assert self._ids.tokens
        self._tokens = self._ids.tokens
        self._read_text = TextReader(request.tokenizer, token_entries(inputs)) if request.tokenizer else None

    def __call__(self, given: Given, /) -> list[Tensors]:
        if given.arrays is not None:
            arrays = self._from_arrays(given.arrays, f"{given.title}, {given.sample.name}")
        else:
            assert self._read_text and given.text
            arrays = self._read_text(as_text(given.text)).arrays
        return [{each.name: arrays[each.name].astype(each.dtype) for each in self._inputs.values()}]

    def _from_arrays(self, stored: Tensors, title: str) -> Tensors:
        """Pads a sample's arrays. Where it has only ids, the others are made as a tokenizer would make them."""
        ids = self._stored_for("ids", stored)
        if ids is None:
            raise BuildError(
                f"{title} has no array named {self._ids.name!r}, only {abbreviate(stored)}.",
                "Use an .npz file with an array for each of the model's inputs, under its name.",
            )
        self._check_ids(ids, title)
        rows = {}
        for role, spec in self._inputs.items():
            values = self._stored_for(role, stored)
            if values is None:
                values = self._made_of_ids(ids, role, title)
            elif values.shape != ids.shape:
                raise BuildError(f"{title} has {len(ids)} ids, and {len(values)} values for {spec.name!r}.")
            filling = (self._tokens.pad_id or 0) if role == "ids" else 0
            rows[spec.name] = np.pad(values, (0, spec.shape[1] - len(values)), constant_values=filling)[None]
        return rows

    def _stored_for(self, role: Role, stored: Tensors) -> Array | None:
        """Returns the array that is named as the input or as its role. One with no such name is the ids."""
        name = plain(self._inputs[role].name)
        found = [value for key, value in stored.items() if plain(key) == name]
        found += [value for key, value in stored.items() if role_of(key) == role]
        if role == "ids":
            unnamed = [value for key, value in stored.items() if value.size > 1 and role_of(key) is None]
            found += unnamed if len(unnamed) == 1 else []
        return np.atleast_1d(found[0].squeeze()) if found else None

    def _check_ids(self, ids: Array, title: str) -> None:
        length = self._ids.shape[1]
        can_be_padded = "attention_mask" in self._inputs or self._tokens.pad_id is not None
        if ids.ndim > 1 or len(ids) > length or (len(ids) < length and not can_be_padded):
            raise BuildError(
                f"{title} has ids of shape {list(ids.shape)}, but {self._ids.name!r} takes {self._ids.shape}.",
                f"Save one text in each row, padded or cut to {length} tokens.",
            )
        if (ids != ids.round()).any() or ids.dtype == np.float16:
            raise BuildError(f"{title} has ids of {ids.dtype} that are not exact.", "Save them as integers.")
        vocabulary = self._tokens.vocabulary
        if vocabulary and (ids.min() < 0 or ids.max() >= vocabulary):
            raise BuildError(
                f"{title} has ids outside 0 to {vocabulary - 1}, which are all that the model knows.",
                "Make them with the model's own tokenizer.",
            )

    def _made_of_ids(self, ids: Array, role: Role, title: str) -> Array:
        if role == "type_ids":
            return np.zeros_like(ids)
        if self._tokens.pad_id is None:
            raise BuildError(
                f"{title} has no array named {self._inputs[role].name!r}, so its padding is unknown.",
                "Save the attention mask beside the ids, or name the model's `tokenizer`.",
            )
        return np.asarray(ids != self._tokens.pad_id)


def _input_of_ids(signature: Signature, request: SettleContract) -> SourceInput | None:
    """Finds the input that takes a text's ids: by its table, by its name, or as the only one that is looked up."""
    tables = {plain(name): settings for name, settings in request.feed.items()}
    for source in signature.inputs:
        settings = tables.get(plain(source.name))
        if settings and settings.tokens and settings.tokens.role == "ids":
            return source
    rows = [each for each in signature.inputs if _is_a_row_of_integers(each) and plain(each.name) not in tables]
    named = [each for each in rows if role_of(each.name) == "ids"]
    looked_up = [each for each in rows if each.vocabulary and role_of(each.name) is None]
    if len(named) == 1:
        return named[0]
    return looked_up[0] if len(looked_up) == 1 and request.is_given("texts") else None


def _is_a_row_of_integers(source: SourceInput) -> bool:
    return source.dtype in ("int32", "int64") and len(source.shape) == 2 and source.shape[0] == 1


def _settled_ids(asked: Asked) -> Tokens:
    source = asked.source
    request = asked.request
    own_table = f"[models.{request.model}.feed.{plain(source.name)}]"
    if asked.settings.length not in (None, source.shape[1]):
        raise BuildError(
            f"models.toml: `length` is {asked.settings.length}, but {source.name!r} is fixed at {source.shape[1]}.",
            "Remove `length`, or export the model with that many.",
        )
    outputs = tuple(asked.signature.token_outputs or ()) or None
    tokenizer = TokenizerInfo.find(request.tokenizer)
    if tokenizer is None:
        if request.is_given("texts"):
            raise BuildError(
                f"{request.model} is given texts, but came with no tokenizer.",
                f'Set tokenizer = "tokenizer.json" under {own_table}.',
            )
        return Tokens(role="ids", vocabulary=source.vocabulary, outputs=outputs)
    if source.vocabulary and not FEWEST_USED * source.vocabulary <= tokenizer.vocabulary <= source.vocabulary:
        raise BuildError(
            f"{request.model} knows {source.vocabulary:,} tokens, but its tokenizer has {tokenizer.vocabulary:,}, "
            "so that is another model's.",
            f"Set `tokenizer` under {own_table} to the one that it was trained with.",
        )
    return Tokens(
        role="ids",
        pad_id=tokenizer.pad_id,
        vocabulary=source.vocabulary or tokenizer.vocabulary,
        lower_case=tokenizer.lower_case or None,
        outputs=outputs,
    )
