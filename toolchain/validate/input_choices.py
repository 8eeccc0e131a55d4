"""The nodes that look at a model's samples before it is imported: for its tokenizer, and for its open shapes."""

from collections.abc import Mapping
from typing import NamedTuple

from toolchain.config.front_ends.state import StateTable
from toolchain.config.front_ends.tokens import TokensTable, table_of_ids
from toolchain.config.schema import Model
from toolchain.data.nodes import Part
from toolchain.data.requests import ChooseInputs
from toolchain.engine.graph import Node, Result, Step, TaskId
from toolchain.kinds.base import installed_kinds
from toolchain.records.dataset import DatasetIndex, Texts
from toolchain.records.tokens import Pool, TokenizerInfo, role_of
from toolchain.sources.environments import BASE
from toolchain.sources.nodes import Source
from toolchain.sources.tokenizer_nodes import add_tokenizer


class BeforeImport(NamedTuple):
    tokenizer: Node  # tokenizer.json and its TokenizerInfo, or nothing
    choices: Node  # InputChoices, or nothing


def add_input_choices(source: Source, parts: Mapping[str, Part]) -> BeforeImport:
    """Adds them for the model's parts of datasets, by their use. The first of those chooses the length of a text."""
    model = source.model
    indexed = {use: part.node for use, part in parts.items()}

    def indexes(results: Mapping[str, Result]) -> dict[str, DatasetIndex]:
        return {use: parts[use].read(result) for use, result in results.items()}

    def is_given_tokens(results: Mapping[str, Result]) -> bool:
        return table_of_ids(model.feed) is not None or any(map(_holds_tokens, indexes(results).values()))

    tokenizer = add_tokenizer(source, given=indexed, is_wanted=is_given_tokens)

    @source.graph.node(
        TaskId("shapes", source.name),
        indexed=indexed,
        checked={use: part.data.whole.node for use, part in parts.items()},
        tokenizer=tokenizer,
    )
    def choices(indexed: Mapping[str, Result], checked: Mapping[str, Result], tokenizer: Result) -> Step | Result:
        files = {use: indexed[use][part.index] for use, part in parts.items()}
        arrays = {use: files[use] for use, index in indexes(indexed).items() if index.shapes}
        if not _takes_shapes_from_arrays(model):
            arrays = {}
        if not is_given_tokens(indexed):
            return ChooseInputs(arrays=arrays).step(BASE) if arrays else Result({})
        table = table_of_ids(model.feed)
        with_texts = next((use for use in parts if Texts.FILE in checked[use].files), None)
        return ChooseInputs(
            arrays=arrays,
            index=files[with_texts] if with_texts else None,
            texts=checked[with_texts][Texts.FILE] if with_texts else None,
            tokenizer=tokenizer.files,
            length=table.length if table else None,
            pool=_pool(model, TokenizerInfo.find(tokenizer.files)),
        ).step(BASE)

    return BeforeImport(tokenizer=tokenizer, choices=choices)


def _holds_tokens(index: DatasetIndex) -> bool:
    kinds = [each.kind for each in index.columns] if index.columns else [index.kind]
    return "texts" in kinds or "ids" in map(role_of, index.shapes or ())


def _takes_shapes_from_arrays(model: Model) -> bool:
    """Says no for a picture with a `size`, and where an array's first axis may count the steps of a sequence."""
    has_state = any(isinstance(table, StateTable) for table in model.feed.values())
    return model.input.size is None and not has_state


def _pool(model: Model, own: TokenizerInfo | None) -> Pool | None:
    """Returns the pooling that models.toml asks for, or that the model's task needs."""
    tables = {name: table for name, table in model.feed.items() if isinstance(table, TokensTable)}
    mask = next((name for name, table in tables.items() if table.role == "attention_mask"), None)
    ids = table_of_ids(model.feed)
    if ids and ids.pooling:
        return Pool(how=ids.pooling, mask=mask, is_required=True)
    if installed_kinds()[model.task].pools_tokens:
        return Pool(how=own.pooling if own and own.pooling else "mean", mask=mask)
    return None
