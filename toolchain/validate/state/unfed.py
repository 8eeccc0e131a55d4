"""Finds an input that no file of a dataset feeds, and that is evidently the model's state."""

import math
from collections.abc import Iterable

from toolchain.records.dataset import ARRAY_KINDS, DatasetIndex
from toolchain.records.source import Signature, SourceInput
from toolchain.sources.nodes import Source
from toolchain.sources.shapes import plain
from toolchain.sources.state_names import are_named_alike, paired, uncarried


def refuse_unfed_state(source: Source, signature: Signature, indexes: Iterable[DatasetIndex]) -> None:
    """Refuses such a model with the lines that would carry its state, before the datasets are blamed for it."""
    with_tables = {plain(name) for name in source.model.feed}
    for index in indexes:
        candidates = {}
        for place, each in enumerate(signature.inputs):
            outputs = signature.possible_states.get(each.name, [])
            if plain(each.name) in with_tables or _may_be_fed(each, signature, index):
                continue
            # A stream's own input comes first, and beside pictures or texts there may be others, such as anchors.
            if place == 0 or index.kind in ("images", "texts"):
                outputs = [output for output in outputs if are_named_alike(each.name, output)]
            candidates[each.name] = outputs
        pairs = paired(candidates)
        if pairs and len(pairs) < len(signature.final_shapes):
            raise uncarried(source.name, pairs, sign="which no file feeds")


def _may_be_fed(spec: SourceInput, signature: Signature, index: DatasetIndex) -> bool:
    if index.columns:  # a column of arrays may feed several inputs
        has_arrays = any(each.kind in ARRAY_KINDS for each in index.columns)
        return has_arrays or len(index.columns) >= sum(not each.state for each in signature.inputs)
    if index.kind not in ARRAY_KINDS:
        return False
    is_never_listed = spec.dtype == "uint8" or math.prod(spec.shape) == 1 or spec.is_image
    return is_never_listed or plain(spec.name) in map(plain, index.shapes or ())
