"""The part of a model's card that says how to call it, and what to install for that."""

import json
import re
import shlex
from collections.abc import Iterator
from pathlib import PurePosixPath

from toolchain.records.artifact import TensorSpec
from toolchain.records.manifest import BundledModel
from toolchain.release.wording import listed

EXAMPLE_FILES = {"image": "photo.jpg", "sound": "recording.wav", "array": "sample.npy"}
EXAMPLE_TEXT = "A sentence."
OPENCV = "opencv-python-headless"


def given_to(model: BundledModel) -> dict[str, str]:
    """Returns the kind of each thing that predict.py is given for a model, by the name that it has there."""
    given = {}
    for each in model.given_inputs:
        if each.tokens and model.tokenizer:
            given["text"] = "text"
        elif not each.state:
            given[each.name] = _kind_of(each)
    return given


def takes_one_image(model: BundledModel) -> bool:
    """Tells whether a model takes an image and nothing else, not even state."""
    return len(model.inputs) == 1 and model.inputs[0].image is not None


def command_for(model: BundledModel, *, is_alone: bool) -> str | None:
    """Returns an example of predict.py's command line, unless it takes no files for this model."""
    if model.judged_on:
        return None
    given = given_to(model)
    kinds = list(given.values())
    words = ["python3", "predict.py"]
    if not is_alone:
        words += ["--model", model.name]
    if kinds == ["image"] and _has_state(model):
        return shlex.join([*words, "clip.mp4", "--draw", "answers.mp4"])
    if len(given) > 1 and set(kinds) == {"array"}:
        return shlex.join([*words, "sample.npz"])
    for name, kind in given.items():
        if kind == "text":
            words += ["--text", EXAMPLE_TEXT]
        elif len(given) == 1:
            words.append(EXAMPLE_FILES[kind])
        else:
            words.append(f"{name}={_file_for(name, kind)}")
    if "sound" in kinds and model.task in ("classification", "multilabel"):
        words += ["--draw", "scores.png"]
    if "image" in kinds and "sound" not in kinds:
        words += ["--draw", "answers.jpg"]
    return shlex.join(words)


def needs_of(model: BundledModel) -> str | None:
    """Says what to install for predict.py, and what it refuses."""
    if model.scripts_run_on == "nothing":
        return None
    if model.judged_on == "tensors":
        return "It refuses this model, which was validated on ready-made float arrays. Use infer of selftest.py."
    images = [each.image for each in model.inputs if each.image]
    kinds = given_to(model).values()
    gives_picture = model.decoding is not None and "meaning" in model.decoding.settings
    packages = ["numpy"]
    notes = []
    if images:
        packages.append("pillow")
        if gives_picture or any(each.bits or not each.antialias for each in images):
            packages.append(OPENCV)
        else:
            notes.append(f"A video or a camera also needs {OPENCV}.")
    if "sound" in kinds:
        packages += ["soundfile", "soxr"]
        notes.append("Only files need soundfile, and only sound at another rate than the model's needs soxr.")
        if not images:
            notes.append("--draw also needs pillow.")
    if "text" in kinds:
        packages.append("tokenizers")
    if model.judged_on == "pixels":
        notes.append("It takes no files, only arrays such as the dataset's loader returns.")
    return " ".join([f"Install {listed(packages)} with pip.", *notes])


def about_usage(model: BundledModel, *, is_alone: bool) -> Iterator[str]:
    """Yields the paragraphs on calling a model. One that takes just an image is covered by the top of the card."""
    if takes_one_image(model) or model.scripts_run_on == "nothing" or model.judged_on == "tensors":
        return
    yield "### Running it"
    kinds = list(given_to(model).values())
    if command := command_for(model, is_alone=is_alone):
        commands = [command]
        if kinds == ["sound"]:
            commands.append(_live_command(model, is_alone=is_alone))
        yield "\n".join(["```sh", *commands, "```"])
    arguments = "folder" if is_alone else f"folder, {json.dumps(model.name)}"
    yield "\n".join(["```python", "from predict import load", "", f"model = load({arguments})", *_calls(model), "```"])
    if "text" in kinds:
        length = next(each.shape[-1] for each in model.inputs if each.tokens)
        yield f"A text of more than {length} tokens is cut at its end, and its answers then have `truncated`."
        yield "A model that compares two texts takes them as a tuple, or as `--text QUERY --pair PASSAGE`."
    if "sound" in kinds and _has_state(model):
        yield (
            "The model keeps state from one window to the next. Each call of `model` is a whole recording, and starts "
            "afresh. A session carries the state across chunks, so make one for each microphone."
        )
    elif _has_state(model):
        yield (
            "The model keeps state from one step to the next. Each stream and each session has its own, and runs its "
            "steps in order, on one core at a time."
        )


def _calls(model: BundledModel) -> Iterator[str]:
    """Yields the lines of an example in Python."""
    given = given_to(model)
    sound = next((each.sound for each in model.inputs if each.sound), None)
    if sound:
        yield f"for window in model({_argument(given, sound=json.dumps(EXAMPLE_FILES['sound']))}):"
        yield '    print(window["start"], window["end"], window["answers"])'
        yield ""
        yield f"session = model.session(rate={sound.rate})  # live sound, at any rate"
        yield f"windows = session({_argument(given, sound='chunk')})  # an array of any length, of floats or of int16"
        yield "session.reset()  # before another recording"
        return
    color = ', color="bgr"' if "image" in given.values() else ""
    if _has_state(model):
        yield f"for answers in model.stream(steps{color}):  # one recording, in order"
        yield "    print(answers)"
        yield ""
        yield "session = model.session()  # or with a call for each step"
        yield f"answers = session({_argument(given)}{color})"
        yield "session.reset()  # before another recording"
    else:
        yield f"answers = model({_argument(given)}{color})"
        yield f"for answers in model.stream(samples{color}):  # many of those, on all the accelerator's cores"
        yield "    print(answers)"


def _argument(given: dict[str, str], sound: str = "") -> str:
    """Writes what a model is called with, in Python."""
    values = {"image": "frame", "array": "array", "text": json.dumps(EXAMPLE_TEXT), "sound": sound}
    if len(given) == 1:
        return values[next(iter(given.values()))]
    pairs = []
    for number, (name, kind) in enumerate(given.items(), start=1):
        is_one_of_several = list(given.values()).count(kind) > 1 and values[kind].isidentifier()
        value = f"{values[kind]}{number}" if is_one_of_several else values[kind]
        pairs.append(f"{json.dumps(name)}: {value}")
    return "{" + ", ".join(pairs) + "}"


def _file_for(name: str, kind: str) -> str:
    """Makes up the name of a file for one of several inputs."""
    return re.sub(r"\W+", "_", name) + PurePosixPath(EXAMPLE_FILES[kind]).suffix


def _live_command(model: BundledModel, *, is_alone: bool) -> str:
    rate = next(each.sound.rate for each in model.inputs if each.sound)
    choice = "" if is_alone else f" --model {shlex.quote(model.name)}"
    return f"arecord -q -t raw -f S16_LE -r {rate} | python3 predict.py{choice} - --rate {rate}   # a microphone"


def _kind_of(spec: TensorSpec) -> str:
    if spec.image:
        return "image"
    return "sound" if spec.sound else "array"


def _has_state(model: BundledModel) -> bool:
    return any(each.state for each in model.inputs)
