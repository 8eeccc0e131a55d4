"""Chooses from a model's samples how long its inputs are, where the model leaves that open."""

from pathlib import Path

from toolchain.board.text import Tokenizer, as_text
from toolchain.data.requests import ChooseInputs
from toolchain.records.dataset import DatasetIndex, Texts, largest_shapes
from toolchain.records.tokens import TOKENIZER, USUAL_LENGTH, TokenizerInfo
from toolchain.sources.shapes import InputChoices

LONGEST = 512  # tokens, for a model that states no limit


def choose_inputs(out: Path, request: ChooseInputs) -> str:
    samples: dict[str, tuple[int, ...]] = {}
    for path in request.arrays.values():
        samples = largest_shapes(samples, DatasetIndex.read(path).shapes or {})
    tokens = request.length or _length_for_texts(request)
    InputChoices(samples=samples, tokens=tokens, pool=request.pool).save(out)
    if tokens:
        return f"{tokens} tokens, unless the model fixes their number"
    return ", ".join(f"{name} {list(shape)}".strip() for name, shape in samples.items())


def _length_for_texts(request: ChooseInputs) -> int | None:
    """Returns the usual length, doubled until every text fits, but no more than the model was made for."""
    if request.texts is None or request.index is None:
        return None
    if TOKENIZER not in request.tokenizer:  # The contract refuses that, once it knows the model's inputs.
        return USUAL_LENGTH
    most = TokenizerInfo.load(request.tokenizer).most_tokens or LONGEST
    tokenizer = Tokenizer(request.tokenizer[TOKENIZER])
    texts = Texts.read(request.texts).by_sample
    length = USUAL_LENGTH
    for sample in DatasetIndex.read(request.index).samples:
        ids, _ = tokenizer.encode(as_text(texts[sample.name]))
        while length < min(len(ids), most):
            length *= 2
    return min(length, most)
