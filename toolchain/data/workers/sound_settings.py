"""Settles how sound reaches an input, from its table, its preset and its shape."""

import math
from dataclasses import replace

from toolchain.board.micro_features import FFT_SIZE
from toolchain.config.sound_presets import SOUND_PRESETS, SoundPreset
from toolchain.errors import BuildError
from toolchain.records.contract import Input
from toolchain.records.sound import Sound, SoundSettings, Spectrogram, SpectrogramLayout

FULL_SCALES = {"int8": 128.0, "int16": 32_768.0, "int32": 32_768.0, "int64": 32_768.0}  # of inputs of whole numbers
MOST_CHANNELS = 8
MICRO_KEYS = ("frame", "step", "mels", "low", "high", "layout")
USUAL_BANDS = (23, 24, 32, 40, 48, 64, 80, 128)


def settled_sound(spec: Input, settings: SoundSettings, table: str) -> Sound:
    """Returns how the input is fed, or refuses settings that do not fill it. `table` names them in messages."""
    if settings.preset:
        return _as_spectrogram(spec, settings, SOUND_PRESETS[settings.preset], table)
    return _as_waveform(spec, settings, table)


def _as_waveform(spec: Input, settings: SoundSettings, table: str) -> Sound:
    assert settings.rate
    sides = _long_sides(spec)
    window = settings.window or max(sides, default=1)
    channels = math.prod(sides) // window
    fitting_sides = [side for side in sorted([channels, window]) if side > 1]
    if sorted(sides) != fitting_sides or channels > MOST_CHANNELS:
        cure = f"If it takes a spectrogram, set `preset` to one of {', '.join(SOUND_PRESETS)}."
        if len(sides) == 1:
            cure = f"Set `window = {sides[0]}`, or leave it out. {cure}"
        raise BuildError(f"{_mismatch(spec, table)}, which a window of {window:,} samples does not fill.", cure)
    takes_floats = spec.dtype.startswith("float")
    if not takes_floats and spec.dtype not in FULL_SCALES:
        raise _wrong_type(spec, table)
    return Sound(
        rate=settings.rate,
        window=window,
        hop=settings.hop or window,
        channels=channels,
        normalize=settings.normalize,
        scale=settings.scale or FULL_SCALES.get(spec.dtype, 1.0),
        integers=not takes_floats,
    )


def _as_spectrogram(spec: Input, settings: SoundSettings, preset: SoundPreset, table: str) -> Sound:
    if not spec.dtype.startswith("float"):
        raise _wrong_type(spec, table)
    rate = settings.rate or preset.rate
    spectrogram = _with_changes(preset, settings, rate)
    spectrogram = _fitted(spectrogram, spec=spec, settings=settings, preset=preset, table=table)
    _check_spectrogram(spectrogram, rate, f"models.toml: {table}.spectrogram")

    window = settings.window or _window_of(spectrogram, preset)
    if preset.overlaps_by_half:
        usual_hop = math.ceil(spectrogram.frames / 2) * spectrogram.step
    elif spectrogram.padding == "none":  # so that the next window's frames go on where these end
        usual_hop = spectrogram.frames * spectrogram.step
    else:
        usual_hop = window
    hop = settings.hop or usual_hop
    if spectrogram.tflite_micro:
        _check_micro_features(spectrogram, settings, rate=rate, hop=hop, where=f"models.toml: {table}")
    return Sound(
        rate=rate,
        window=window,
        hop=hop,
        pads_last=preset.pads_last,
        normalize=settings.normalize,
        scale=settings.scale or preset.scale,
        spectrogram=spectrogram,
    )


def _with_changes(preset: SoundPreset, settings: SoundSettings, rate: int) -> Spectrogram:
    """Returns the preset's spectrogram with the user's keys. A frame and its transform follow each other."""
    usual = preset.spectrogram
    if preset.keeps_durations:
        usual = replace(usual, frame=usual.frame * rate // preset.rate, step=usual.step * rate // preset.rate)
    changed = Spectrogram.from_json({**usual.to_json(), **settings.spectrogram})
    if usual.padding == "none" and "fft" not in settings.spectrogram:  # as in Kaldi and TensorFlow
        return replace(changed, fft=2 ** math.ceil(math.log2(changed.frame)))
    if usual.padding != "none" and "frame" not in settings.spectrogram:  # as in librosa and PyTorch
        return replace(changed, frame=changed.fft)
    return changed


def _fitted(
    spectrogram: Spectrogram, spec: Input, settings: SoundSettings, preset: SoundPreset, table: str
) -> Spectrogram:
    """Fills in what the input's shape tells: the frames, the bands and their order."""
    sides = _long_sides(spec)
    size = math.prod(sides)
    frames = _frames_in(settings.window, spectrogram, preset) if settings.window else 0
    bands = spectrogram.bands
    if not bands and frames > 0:
        bands = size // frames
    bands = bands or _likely_bands(sides, spec, settings, table)
    if not settings.window:
        frames = size // bands

    is_flattened = len(sides) == 1
    if frames * bands != size or not (is_flattened or sorted(sides) == sorted([frames, bands])):
        count = f"{max(frames, 0):,} frames" if settings.window else "frames"
        raise BuildError(
            f"{_mismatch(spec, table)}, which {count} of {bands} bands do not fill.",
            "Check `window`, and `step`, `mels` and `coefficients` in its `spectrogram` table. "
            "If the model makes its own spectrogram, remove `preset`, and set `rate`.",
        )

    layout = spectrogram.layout
    if not is_flattened and frames != bands:
        layout = "frames_first" if sides[0] == frames else "bands_first"
    if spec.channels_last and spec.source_shape[-1] > 1 and not is_flattened:
        layout = _other_layout(layout)  # the import has moved the last axis to the front
    mels = spectrogram.mels or bands
    if spectrogram.coefficients and not spectrogram.mels and spectrogram.mel_scale != "none":
        raise BuildError(f"models.toml: {table}.spectrogram has `coefficients`, but no `mels`.", "Set that too.")
    return replace(spectrogram, frames=frames, mels=mels, layout=layout)


def _likely_bands(sides: list[int], spec: Input, settings: SoundSettings, table: str) -> int:
    """Tells the side with the bands from that with the frames, or asks."""
    if len(sides) == 2 and "layout" in settings.spectrogram:
        return sides[0] if settings.spectrogram["layout"] == "bands_first" else sides[1]
    usual = {side for side in sides if side in USUAL_BANDS}
    if len(usual) == 1:
        return usual.pop()
    raise BuildError(
        f"{_mismatch(spec, table)}, which does not tell how many bands its spectrogram has.",
        f"Set `mels` under [{table}.spectrogram]. If the model makes its own spectrogram, remove `preset`, and set "
        "`rate`.",
    )


def _frames_in(window: int, spectrogram: Spectrogram, preset: SoundPreset) -> int:
    frames = 1 + (window - _first_frame_needs(spectrogram)) // spectrogram.step
    return frames - 1 if preset.drops_last_frame else frames


def _window_of(spectrogram: Spectrogram, preset: SoundPreset) -> int:
    """Returns the shortest window that gives the input's frames."""
    steps = spectrogram.frames if preset.drops_last_frame else spectrogram.frames - 1
    return max(_first_frame_needs(spectrogram) + steps * spectrogram.step, 1)


def _first_frame_needs(spectrogram: Spectrogram) -> int:
    """Returns how many of the first frame's samples are not padding."""
    return spectrogram.frame if spectrogram.padding == "none" else spectrogram.fft % 2


def _check_spectrogram(spectrogram: Spectrogram, rate: int, where: str) -> None:
    if spectrogram.frame > spectrogram.fft:
        raise BuildError(f"{where}: `frame` is {spectrogram.frame}, and `fft` only {spectrogram.fft}.", "Raise `fft`.")
    high = spectrogram.high or rate / 2
    if spectrogram.mel_scale != "none" and not spectrogram.low < high <= rate / 2:
        raise BuildError(
            f"{where}: the filters reach from {spectrogram.low:g} to {high:g} Hz, and the rate is {rate}.",
            f"Set `low` below `high`, and `high` to {rate / 2:g} or less.",
        )
    if spectrogram.log != "none" and not (spectrogram.floor or spectrogram.offset):
        raise BuildError(f"{where}: silence would have no logarithm.", "Set `floor` or `offset` above 0.")
    for key, numbers in (("mean", spectrogram.mean), ("std", spectrogram.std)):
        if len(numbers) not in (1, spectrogram.bands):
            raise BuildError(
                f"{where}.{key} has {len(numbers)} numbers.", f"Give one, or one for each of {spectrogram.bands} bands."
            )


def _check_micro_features(
    spectrogram: Spectrogram, settings: SoundSettings, *, rate: int, hop: int, where: str
) -> None:
    """Refuses what TensorFlow Lite Micro's front end cannot do, or would do without some of the sound."""
    foreign = [key for key in settings.spectrogram if key not in MICRO_KEYS]
    if settings.normalize:
        foreign.append("normalize")
    if settings.scale:
        foreign.append("scale")
    if foreign:
        raise BuildError(
            f"{where}: TensorFlow Lite Micro's front end has no `{foreign[0]}`.",
            f"Remove it. In `spectrogram`, this preset takes only {', '.join(MICRO_KEYS)}.",
        )
    is_in_milliseconds = all(1000 * length % rate == 0 for length in (spectrogram.frame, spectrogram.step))
    if spectrogram.fft != FFT_SIZE or spectrogram.step > spectrogram.frame or not is_in_milliseconds:
        raise BuildError(
            f"{where}: its frames have {spectrogram.frame} samples at {rate} Hz, and a step of {spectrogram.step}.",
            f"With this preset, both are whole milliseconds. A frame has {FFT_SIZE // 2 + 1} to {FFT_SIZE} samples, "
            "and a step no more than a frame.",
        )
    if spectrogram.high == rate / 2:
        raise BuildError(f"{where}: this preset's filters must end below {rate / 2:g} Hz.", "Lower `high`.")
    longest = spectrogram.frames * spectrogram.step
    if hop % spectrogram.step or hop > longest:
        raise BuildError(
            f"{where}: this preset follows the noise through every frame, which a `hop` of {hop} does not allow.",
            f"Set a multiple of {spectrogram.step}, up to {longest}.",
        )


def _long_sides(spec: Input) -> list[int]:
    return [side for side in spec.source_shape if side > 1]


def _other_layout(layout: SpectrogramLayout) -> SpectrogramLayout:
    return "bands_first" if layout == "frames_first" else "frames_first"


def _mismatch(spec: Input, table: str) -> str:
    return f"models.toml: {table}: the input has shape {spec.source_shape}"


def _wrong_type(spec: Input, table: str) -> BuildError:
    return BuildError(
        f"models.toml: {table}: the input takes {spec.dtype}, which this sound cannot be given in.",
        "Name the float model as `source`, or give it a dataset of arrays.",
    )
