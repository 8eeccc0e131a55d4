"""Recognises models that generate text, which take a loop around the network that no bundle has."""

import json
from pathlib import Path

from toolchain.errors import BuildError

# How the names of transformers' generating architectures end.
GENERATING = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration", "EncoderDecoderModel", "ForSpeechToText")
WHISPER = "WhisperForConditionalGeneration"  # of which the encoder is taken
NOT_GENERATING = ("XLMWithLMHeadModel", "FlaubertWithLMHeadModel")  # These fill in masked words.
CURE = (
    "edgekiln builds encoders, which run once for a text or a sound. Name such a model, or this one's encoder as an "
    "ONNX file."
)


def generating_architecture(config_file: Path) -> str | None:
    """Returns the architecture that a transformers config.json names, if it generates text."""
    try:
        architectures = json.loads(config_file.read_bytes())["architectures"]
        return next((name for name in architectures if name.endswith(GENERATING) and name not in NOT_GENERATING), None)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):  # It is some other config.json.
        return None


def refuse_generating_folder(config_file: Path, title: str) -> None:
    """Refuses a transformers model that generates text, unless its encoder is of use alone."""
    architecture = generating_architecture(config_file)
    if architecture and architecture != WHISPER:
        raise refusal(title, f"it is a {architecture}")


def refusal(title: str, sign: str) -> BuildError:
    return BuildError(f"{title} generates text in a loop, which is not supported: {sign}.", CURE)
