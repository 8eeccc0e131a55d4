"""The rows of a model's card that say how to feed each input of the compiled file, and how to read each output."""

from collections.abc import Iterator
from dataclasses import replace

from toolchain.records.artifact import ImageSpec, Normalization, TensorSpec
from toolchain.records.manifest import BundledModel
from toolchain.records.sound import Sound
from toolchain.records.state import State
from toolchain.records.tokens import Tokens
from toolchain.release.wording import shape, table

HEADINGS = ("Name", "Shape", "Type", "Values")
RESIZINGS = {
    "tile": "Cut into tiles of {width} x {height} that share {overlap} pixels or more, as predict.py does",
    "stretch": "Stretch to {width} x {height}",
    "crop": "Resize, and crop {width} x {height} from the centre ({crop_fraction:g} of the shorter side)",
    "letterbox": "Letterbox to {width} x {height} at the {anchor}, padded with {pad}",
    "line": "Resize to a height of {height}, then squeeze to a width of {width} or pad on the right with {pad}",
}
NORMALISATIONS = {
    "peak": "Scale each window to a peak of 1.",
    "standard": "Give each window a mean of 0 and a deviation of 1.",
}


def inputs_table(model: BundledModel) -> str:
    """Describes the compiled file's inputs, and before them any that the host makes a spectrogram of."""
    unchanged = {each.name for each in model.inputs if not each.from_host}
    rows = []
    for spec in model.fed_inputs or ():
        if spec.name not in unchanged:
            rows.append(_row(replace(spec, name=f"{spec.name}, on the host"), _feeding(spec, model.tokenizer)))
    for spec in model.inputs:
        sentences = _of_host_spectrogram(spec, model) if spec.from_host else _feeding(spec, model.tokenizer)
        rows.append(_row(spec, sentences))
    return table(HEADINGS, rows)


def outputs_table(model: BundledModel) -> str:
    return table(HEADINGS, (_row(each, _reading(each, model)) for each in model.outputs))


def _row(spec: TensorSpec, sentences: list[str]) -> tuple[str, ...]:
    values = " ".join(sentences)
    if native := spec.native:
        values += f" Inside, it is {native.dtype} with scale {native.scale:.9g} and zero point {native.zero_point}."
    return spec.name, f"{shape(spec.shape)} {spec.layout or ''}", spec.dtype, values


def _feeding(spec: TensorSpec, tokenizer: str | None) -> list[str]:
    steps: list[str] = []
    if spec.image and spec.normalization:
        steps += _of_image(spec.image, spec.normalization)
    if spec.sound:
        steps += _of_sound(spec.sound)
    if spec.tokens:
        steps.append(_of_tokens(spec.tokens, tokenizer))
    if spec.state:
        steps.append(_of_state(spec.state))
    if spec.array and spec.array.shape != spec.shape:
        steps.append(f"predict.py takes it as the source model does, as {shape(spec.array.shape)}.")
    steps += _quantizing(spec)
    return steps or ["As the source model takes them."]


def _quantizing(spec: TensorSpec) -> list[str]:
    grid = spec.quantization
    return [f"Quantize: round(value / {grid.scale:.9g}) + {grid.zero_point}."] if grid else []


def _of_host_spectrogram(spec: TensorSpec, model: BundledModel) -> list[str]:
    steps = [
        f"The spectrogram that the source model began with. predict.py computes it by the steps in "
        f"{model.host_spectrogram}. A program in another language must do the same."
    ]
    if spec.layout == "NHWC":
        steps.append("Put its second axis last.")
    return steps + _quantizing(spec)


def _of_image(image: ImageSpec, rule: Normalization) -> Iterator[str]:
    if image.bits:
        yield f"Of a 16-bit image, 0 to {2**image.bits - 1} become the pixels 0 to 255 ({image.bits} bits)."
    resizing = RESIZINGS[image.resize].format(**vars(image))
    if image.resize == "letterbox":
        rounding = "rounded down" if image.anchor == "top-left" else "rounded"
        resizing += f", with the resized sides {rounding}"
    if image.overlap and image.resize != "tile":
        resizing += f". Cut a longer line into windows that share {image.overlap} pixels or more, as predict.py does"
    if image.resize != "tile":
        smoothing = "with antialiasing, as Pillow does" if image.antialias else "without antialiasing, as OpenCV does"
        resizing += f"; {image.interpolation} {smoothing}"
    yield f"{resizing}."
    yield f"Colour: {image.color.upper()}."
    if rule.baked_in:
        yield "Feed pixels from 0 to 255: the file normalises them."
    else:
        mean = ", ".join(f"{each:g}" for each in rule.mean)
        std = ", ".join(f"{each:g}" for each in rule.std)
        yield f"Normalise: (pixel x {rule.scale:.9g} - ({mean})) / ({std})."


def _of_sound(sound: Sound) -> Iterator[str]:
    def length(samples: int) -> str:
        seconds = samples / sound.rate
        time = f"{seconds:.4g} s" if seconds >= 1 else f"{1000 * seconds:.4g} ms"
        return f"{samples:,} samples ({time})"

    channels = "Mono sound" if sound.channels == 1 else f"Sound in {sound.channels} channels"
    yield f"{channels} at {sound.rate:,} Hz, with full scale at {sound.scale:g}."
    yield f"Cut a window of {length(sound.window)} every {length(sound.hop)}."
    if sound.pads_last:
        yield "Pad the last one with silence."
    if sound.normalize:
        yield NORMALISATIONS[sound.normalize]
    if sound.spectrogram:
        yield "Make each window's spectrogram as predict.py does, from this input's entry in manifest.json."


def _of_tokens(tokens: Tokens, tokenizer: str | None) -> str:
    if tokens.role == "attention_mask":
        return "1 for each token of the text, and 0 for the padding."
    if tokens.role == "type_ids":
        return "The type of each token, as the tokenizer gives it, and 0 for the padding."
    if tokenizer is None:
        return "The ids of a text's tokens, from the model's own tokenizer."
    text = "the text in lower case" if tokens.lower_case else "the text"
    return f"The ids that {tokenizer} gives {text}, with its special tokens. Pad them at the end with {tokens.pad_id}."


def _of_state(state: State) -> str:
    if state.initial is None:
        first = "zeros"
    elif len(state.initial) == 1:
        first = f"{state.initial[0]:g} in every place"
    else:
        first = "the initial values of its entry in manifest.json"
    return f"State. Start each recording with {first}. Then feed the output {state.output} of the run before."


def _reading(spec: TensorSpec, model: BundledModel) -> list[str]:
    steps = []
    if grid := spec.quantization:
        steps.append(f"Dequantize: (value - {grid.zero_point}) x {grid.scale:.9g}.")
    if spec.transpose:
        steps.append(f"Put the axes in the order {', '.join(map(str, spec.transpose))}.")
    for each in model.inputs:
        if each.state and each.state.output == spec.name:
            steps.append(f"This is no answer, but the next value of the input {each.name}.")
        if each.tokens and spec.name in (each.tokens.outputs or ()):
            steps.append("It has a row for each token. Leave out those of the padding.")
    return steps or ["Ready to use."]
