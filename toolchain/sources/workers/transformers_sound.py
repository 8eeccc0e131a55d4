"""Exports a transformers model that takes sound: Whisper's encoder, or wav2vec2 and its like."""

from pathlib import Path
from typing import Any

from toolchain.errors import BuildError
from toolchain.records.sound import SoundSettings
from toolchain.records.source import Hints
from toolchain.sources.requests import Convert
from toolchain.sources.workers.torch_export import export
from toolchain.sources.workers.transformers_loading import ChosenOutputs, Folder, class_names

CLASSIFIERS = ("ForSequenceClassification", "ForAudioClassification")
USUAL_SECONDS = 10  # of a window, for a model that takes any length
WHISPER_SETTINGS = {"sampling_rate": 16000, "n_fft": 400, "hop_length": 160, "chunk_length": 30}


def export_sound_model(out: Path, folder: Folder, extractor: dict[str, Any], request: Convert) -> Hints:
    """Writes the ONNX form and the probe. `extractor` has the settings of the model's feature extractor."""
    kind = extractor["feature_extractor_type"]
    if kind == "WhisperFeatureExtractor":
        return _export_whisper(out, folder, extractor)
    if kind == "Wav2Vec2FeatureExtractor":
        return _export_waveform_model(out, folder, extractor, request)
    raise BuildError(
        f"This {folder.model_type} model prepares sound with a {kind}, which edgekiln cannot repeat.",
        "Export it to ONNX, and describe its spectrogram in the input's `feed` table.",
    )


def _export_whisper(out: Path, folder: Folder, extractor: dict[str, Any]) -> Hints:
    for key, usual in WHISPER_SETTINGS.items():
        if extractor.get(key, usual) != usual:
            raise BuildError(
                f"This Whisper model has a `{key}` of {extractor[key]}, and not {usual}.",
                "Export its encoder to ONNX, and describe its spectrogram in the input's `feed` table.",
            )
    is_classifier = bool(folder.ending_among(CLASSIFIERS))
    if is_classifier:
        network = folder.load_network("AutoModelForAudioClassification")
    else:
        network = folder.load_network("AutoModel").encoder
    outputs = ["logits" if is_classifier else "last_hidden_state"]
    mels = folder.config["num_mel_bins"]
    frames = 2 * folder.config["max_source_positions"]
    chosen = ChosenOutputs(network, inputs=["input_features"], outputs=outputs)
    export(out, chosen, {"input_features": [1, mels, frames]}, outputs)
    return _hints(folder, SoundSettings(preset="whisper"), is_classifier=is_classifier)


def _export_waveform_model(out: Path, folder: Folder, extractor: dict[str, Any], request: Convert) -> Hints:
    is_classifier = bool(folder.ending_among(CLASSIFIERS))
    head = "ForAudioClassification" if is_classifier else folder.ending_among(["ForCTC"])
    outputs = ["logits" if head else "last_hidden_state"]
    network = ChosenOutputs(folder.load_network(f"AutoModel{head}"), inputs=["input_values"], outputs=outputs)

    rate = extractor["sampling_rate"]
    shapes = request.shapes
    window = USUAL_SECONDS * rate
    if any(shapes.windows.values()) or shapes.given or shapes.samples:
        _, window = shapes.close("input_values", [1, None])
    export(out, network, {"input_values": [1, window]}, outputs)
    sound = SoundSettings(rate=rate, normalize="standard" if extractor.get("do_normalize", True) else None)
    return _hints(folder, sound, is_classifier=is_classifier)


def _hints(folder: Folder, sound: SoundSettings, *, is_classifier: bool) -> Hints:
    if is_classifier:
        return Hints(sound=sound, task="classification", metadata=class_names(folder.config))
    return Hints(sound=sound, task="generic")
