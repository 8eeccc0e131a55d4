"""Proves that a tokenizer can be loaded, and gathers what the files beside it say of its use."""

import json
import shutil
from pathlib import Path
from typing import Any

from toolchain.board.text import Tokenizer
from toolchain.engine.files import copy_files
from toolchain.errors import BuildError, summarise
from toolchain.records.codec import Files
from toolchain.records.tokens import TOKENIZER, Pooling, TokenizerInfo
from toolchain.sources.requests import ConvertTokenizer, ReadTokenizer
from toolchain.sources.text_files import CONFIG, POOLING_CONFIG, SENTENCE_CONFIG, TOKENIZER_CONFIG

USUAL_PAD_TOKENS = ("[PAD]", "<pad>")
NO_LIMIT = 1_000_000  # transformers writes a huge number where it knows no limit
SAVE_IT = "Name a tokenizer.json, as `save_pretrained` writes it for a fast tokenizer."


def read_tokenizer(out: Path, request: ReadTokenizer) -> str:
    shutil.copyfile(request.files[TOKENIZER], out / TOKENIZER)
    return _describe(out, request.files, request.title)


def convert_tokenizer(out: Path, request: ConvertTokenizer) -> str:
    """Has transformers make a tokenizer.json of an older model's vocabulary."""
    import transformers

    folder = copy_files(request.files, Path("model"))
    try:
        transformers.AutoTokenizer.from_pretrained(folder).backend_tokenizer.save(str(out / TOKENIZER))
    except (OSError, ValueError, AttributeError) as error:
        raise BuildError(
            f"transformers cannot load the tokenizer of {request.title}: {summarise(error)}", SAVE_IT
        ) from None
    return _describe(out, request.files, request.title)


def _describe(out: Path, files: Files, title: str) -> str:
    """Writes the TokenizerInfo of the tokenizer in `out`."""
    try:
        vocabulary = Tokenizer(out / TOKENIZER).vocabulary()
        size = max(vocabulary.values()) + 1
    except Exception as error:  # Older versions of the library raise a bare Exception.
        raise BuildError(f"{title} is no tokenizer that can be read: {summarise(error)}", SAVE_IT) from None
    own = json.loads((out / TOKENIZER).read_bytes())
    sentence_config = _settings(files, SENTENCE_CONFIG)
    TokenizerInfo(
        vocabulary=size,
        pad_id=_pad_id(own, files, vocabulary),
        most_tokens=_most_tokens(own, files),
        lower_case=bool(sentence_config.get("do_lower_case")),
        pooling=_pooling(_settings(files, POOLING_CONFIG)),
    ).save(out)
    return f"{size:,} tokens"


def _pad_id(own: dict[str, Any], files: Files, vocabulary: dict[str, int]) -> int:
    named = _settings(files, TOKENIZER_CONFIG).get("pad_token")
    if isinstance(named, dict):
        named = named.get("content")
    if named in vocabulary:
        return vocabulary[named]
    if own.get("padding"):
        return int(own["padding"]["pad_id"])
    return next((vocabulary[token] for token in USUAL_PAD_TOKENS if token in vocabulary), 0)


def _most_tokens(own: dict[str, Any], files: Files) -> int | None:
    """Returns the lowest limit of the model's. A tokenizer's own truncation is often a leftover from training."""
    stated = (
        _settings(files, SENTENCE_CONFIG).get("max_seq_length"),
        _settings(files, TOKENIZER_CONFIG).get("model_max_length"),
        _settings(files, CONFIG).get("max_position_embeddings"),
    )
    limits = [limit for limit in stated if isinstance(limit, int) and 0 < limit < NO_LIMIT]
    truncation = own.get("truncation") or {}
    return min(limits, default=truncation.get("max_length"))


def _pooling(config: dict[str, Any]) -> Pooling | None:
    if config.get("pooling_mode_cls_token"):
        return "cls"
    return "mean" if config.get("pooling_mode_mean_tokens") else None


def _settings(files: Files, name: str) -> dict[str, Any]:
    """Reads one of the JSON files beside a tokenizer. One that is missing says nothing."""
    if name not in files:
        return {}
    try:
        return dict(json.loads(files[name].read_bytes()))
    except (ValueError, TypeError) as error:
        raise BuildError(f"The model's {name} cannot be read: {error}.", "Download or export it again.") from None
