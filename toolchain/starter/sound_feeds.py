"""Guesses how a model takes sound: its rate, its windows, and any spectrogram that it is given."""

import math
import re
from collections.abc import Sequence
from statistics import median

from toolchain.config.sound_presets import SOUND_PRESETS
from toolchain.records.dataset import DatasetIndex
from toolchain.records.source import Signature, SourceInput
from toolchain.starter.feeds import Feed, Line
from toolchain.starter.requests import GUESS, WindowFit

USUAL_RATE = 16_000
RATES = (8_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000)
LONGEST_SECONDS = 10  # of a window whose length the model leaves open
SHORTEST_WAVEFORM = 128  # samples. An input with no longer side takes a spectrogram
USUAL_BANDS = (40, 64, 80, 128)
WHISPER_FRAMES = 3000
AUDIOSET_PATCH = [96, 64]
CEPSTRAL_COEFFICIENTS = (10, 12, 13)
RATE_NAME = re.compile(r"(^|_)(sr|fs)$|rate")


def usual_window(samples: DatasetIndex) -> int:
    """Returns a window of whole seconds that is about as long as the recordings, for a model that leaves it open."""
    seconds = round(_usual_seconds(samples))
    return USUAL_RATE * min(max(seconds, 1), LONGEST_SECONDS)


def sound_feed(sound: SourceInput, model: Signature, *, fit: WindowFit, samples: DatasetIndex) -> Feed:
    """Returns the table of an input that takes sound. It has no lines if the source says all."""
    sides = _long_sides(sound)
    if model.sound and (model.sound.preset or not sound.is_open):
        return Feed(closes_shape=True)
    if not model.sound and _takes_spectrogram(sound):
        return Feed(lines=_spectrogram_lines(sides, model))

    window = max(sides, default=1)
    if not sound.is_open:
        window_remark = "the model takes so many samples"
    elif fit.window:
        window_remark = f"{GUESS}: the model leaves it open, and gives one answer for so many samples"
    else:
        window_remark = f"{GUESS}: the model leaves it open, and your recordings are about so long"
    if fit.hop:
        hop = Line(
            key="hop", value=fit.hop, remark=f"{GUESS}: the next window's frames then go on where this one's end"
        )
    else:
        hop = Line(key="hop", value=window, remark=f"{GUESS}: each window starts where the one before has ended")
    lines = [_rate_line(window, model, samples), Line(key="window", value=window, remark=window_remark), hop]
    return Feed(lines=lines, closes_shape=True)


def setting_feed(unfed: SourceInput, sound: SourceInput, sound_table: Feed) -> Feed | None:
    """Returns a table for an input that only tells a model about its sound: the rate, the length, or a mask."""
    written = {each.key: each.value for each in sound_table.lines}
    name = unfed.name.lower()
    is_one_number = math.prod(unfed.shape) == 1
    if is_one_number and RATE_NAME.search(name) and "rate" in written:
        line = Line(key="value", value=written["rate"], remark=f"{GUESS}: by its name, it takes the rate")
    elif is_one_number and "len" in name and "window" in written:
        line = Line(key="value", value=written["window"], remark=f"{GUESS}: by its name, it takes the window's length")
    elif unfed.shape == sound.shape and "mask" in name:
        line = Line(key="value", value=1, remark=f"{GUESS}: by its name, it marks the samples that are no padding")
    else:
        return None
    return Feed(lines=[line], closes_shape=is_one_number)


def _rate_line(window: int, model: Signature, samples: DatasetIndex) -> Line:
    if model.sound:
        return Line(key="rate", value=model.sound.rate, remark="the model says so")
    for name, value in (model.guessed_constants or {}).items():
        if value in RATES:
            return Line(key="rate", value=value, remark=f"{GUESS}: the model compares its input {name} with it")
    filling = window / _usual_seconds(samples)
    if filling in RATES and (filling > USUAL_RATE or window % USUAL_RATE):
        return Line(
            key="rate", value=int(filling), remark=f"{GUESS}: at this rate, your recordings just fill the input"
        )
    for rate in (44_100, 22_050):
        if window % rate == 0:
            return Line(key="rate", value=rate, remark=f"{GUESS}: at this rate, the input takes whole seconds")
    return Line(
        key="rate", value=USUAL_RATE, remark=f"{GUESS}: most models take this rate. Files at any other are resampled"
    )


def _takes_spectrogram(sound: SourceInput) -> bool:
    """Tells it from a waveform, which has one long side, and perhaps another for two channels."""
    sides = sorted(_long_sides(sound))
    has_open_frames = sound.is_open and len(sides) == 1 and sides[0] in USUAL_BANDS
    return has_open_frames or max(sides, default=0) < SHORTEST_WAVEFORM or sides[:-1] not in ([], [2])


def _spectrogram_lines(sides: Sequence[int], model: Signature) -> list[Line]:
    """Names the preset that models of this shape usually go with, and the bands where the shape leaves doubt."""
    changes = {}
    has_state = any(each.state for each in model.inputs)
    coefficients = next((side for side in reversed(sides) if side in CEPSTRAL_COEFFICIENTS), None)
    bands = [side for side in sides if side in USUAL_BANDS]
    if WHISPER_FRAMES in sides:
        preset = "whisper"
    elif list(sides) == AUDIOSET_PATCH:
        preset = "yamnet"
    elif bands == [40] and (has_state or model.quantized):
        preset = "tflite_micro"
    elif coefficients and not bands:
        preset = "tensorflow_mfcc"
        changes["coefficients"] = coefficients
    else:
        preset = "librosa" if bands[:1] == [128] else "kaldi"
        if len(bands) != 1:
            changes["mels"] = min(sides, default=1)
    choices = ", ".join(SOUND_PRESETS)
    lines = [
        Line(
            key="preset",
            value=preset,
            remark=f"{GUESS}: it is usual for a spectrogram of this shape. Any of: {choices}",
        )
    ]
    if changes:
        lines.append(Line(key="spectrogram", value=changes, remark=f"{GUESS} from the input's shape"))
    return lines


def _long_sides(sound: SourceInput) -> list[int]:
    return [side for side in sound.source_shape if side > 1]


def _usual_seconds(samples: DatasetIndex) -> float:
    return median(each.seconds for sample in samples.samples for each in sample.files if each.seconds)
