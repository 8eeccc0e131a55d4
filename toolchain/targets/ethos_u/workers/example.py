"""Writes the firmware's example, which shows how each input is fed."""

import textwrap

from toolchain.board.micro_features import FEATURE_SCALE
from toolchain.records.artifact import TensorSpec
from toolchain.records.manifest import BundledModel
from toolchain.records.sound import Sound
from toolchain.targets.c.workers.model_files import CModel
from toolchain.targets.c.workers.syntax import literal

EXAMPLE_CANDIDATES = 1000  # A microcontroller has no room for the 30,000 that the gate looks at.
COMMENT_WIDTH = 100


def example(entry: BundledModel, model: CModel) -> str:
    """Returns example.cc."""
    state_outputs = {spec.state.output for spec in entry.inputs if spec.state}
    image = model.image_input.image if model.image_input else None
    lines = []
    for index, spec in enumerate(entry.inputs):
        if not spec.state:
            lines += _how_to_feed(spec, index, model)
    margin = "         *     " if state_outputs else "     *     "
    usage = model.written(
        "stream.cc.in" if state_outputs else "single_run.cc.in",
        feeding="\n".join(margin + line for line in lines),
        width=image.width if image else 0,
        height=image.height if image else 0,
    )
    results = [each.name for each in (model.tail.results if model.tail else entry.outputs)]
    return model.written(
        "example.cc.in",
        candidates=min(EXAMPLE_CANDIDATES, model.decoding.max_candidates if model.decoding else 0),
        answer=next((index for index, name in enumerate(results) if name not in state_outputs), 0),
        usage=usage.rstrip("\n"),
    )


def listener(entry: BundledModel, model: CModel) -> str | None:
    """Returns listener.h, for a model that takes the features of TensorFlow Lite Micro's own front end."""
    for index, spec in enumerate(entry.inputs):
        if spec.sound and _takes_micro_features(spec.sound):
            return _listener(spec.sound, index, model)
    return None


def _listener(sound: Sound, index: int, model: CModel) -> str:
    spectrogram = sound.spectrogram
    assert spectrogram
    is_by_frame = spectrogram.layout == "frames_first"
    return model.written(
        "listener.h.in",
        index=index,
        rate=sound.rate,
        frames=spectrogram.frames,
        new_frames=sound.hop // spectrogram.step,
        bands=spectrogram.mels,
        frame_ms=1000 * spectrogram.frame // sound.rate,
        step_ms=1000 * spectrogram.step // sound.rate,
        low=literal(float(spectrogram.low)),
        high=literal(float(spectrogram.high or sound.rate / 2)),
        scale=literal(FEATURE_SCALE),
        feature="features[at / BANDS][at % BANDS]" if is_by_frame else "features[at % FRAMES][at / FRAMES]",
    )


def _takes_micro_features(sound: Sound) -> bool:
    return sound.spectrogram is not None and sound.spectrogram.tflite_micro


def _how_to_feed(spec: TensorSpec, index: int, model: CModel) -> list[str]:
    """Returns lines of code that fill one input. They stand in a comment, so they hold no name from the model."""
    if spec is model.image_input and model.can_fill:
        return [
            "ek_image image = {pixels, width, height, 0, EK_RGB};",
            f"ek_fill_input(model, &image, interpreter.input({index})->data.data, 0);",
        ]
    if spec.image:
        return _remark(f"Write the pixels to interpreter.input({index}), as the manifest's `inputs` describe them.")
    if spec.sound and _takes_micro_features(spec.sound):
        return [
            *_remark(
                f"With a {model.name}_listener from listener.h, after its init(). Take a step only if it is true."
            ),
            "bool is_ready = listener.feed(interpreter, samples, count);",
        ]
    what = _describe_sound(spec.sound) if spec.sound else "those of one sample, as the dataset had them"
    return [
        *_remark(f"`values` are {model.name}_feed[{index}].count floats: {what}."),
        f"ek_tflm_feed(interpreter, {model.name}_feed[{index}], values);",
    ]


def _describe_sound(sound: Sound) -> str:
    window = f"the latest {sound.window:,} samples at {sound.rate:,} Hz, with full scale at {sound.scale:g}"
    if sound.normalize:
        window += f", normalised by the manifest's rule `{sound.normalize}`"
    if sound.spectrogram:
        window = f"the spectrogram that the manifest's `sound` describes, which you must compute of {window}"
    return f"{window}. Run the model after every {sound.hop:,} samples"


def _remark(text: str) -> list[str]:
    return textwrap.wrap(text, COMMENT_WIDTH, initial_indent="// ", subsequent_indent="// ")
