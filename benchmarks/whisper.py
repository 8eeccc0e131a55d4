"""The word error rate of Whisper-tiny with its encoder in Rockchip's simulator, and what that build costs.

Usage: .venv/bin/python benchmarks/whisper.py SOUNDS TRANSCRIPTS FOLDER [--calibration 12] [--validation 16]
SOUNDS has English utterances as NAME.wav, and TRANSCRIPTS a line "NAME: words" for each. Several go into each clip of
20 s. The build has default settings. The float decoder transcribes the simulator's outputs, and beside that
transformers does everything by itself, from the sound on.
"""

import argparse
import itertools
import json
import random
import re
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile
import soxr
from costs import DOIT, REPOSITORY, cost

sys.path.append(str(REPOSITORY / "tests"))
from kit.project import Project
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.paths import store_folder
from toolchain.sources.environments import TORCH

RATE = 16_000
CLIP = 20 * RATE
PAUSE = np.zeros(RATE // 2, np.float32)
FEWEST_WORDS = 5
DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
MODEL_FILES = (
    "config.json",
    "generation_config.json",
    "preprocessor_config.json",
    "model.safetensors",
    "tokenizer.json",
)

PROJECT = """
datasets.calibration.source = "calibration"
datasets.validation.source = "validation"
targets.rknn.chips = ["rk3588"]

[models.whisper]
source = "hf://openai/whisper-tiny"
targets = ["rknn"]
calibration = "calibration"
validation = "validation"
"""
TRANSCRIBE = """
import json, sys
import numpy as np, tokenizers, torch, transformers
folder = sys.argv[1]
model = transformers.WhisperForConditionalGeneration.from_pretrained(folder).eval()
extractor = transformers.WhisperFeatureExtractor.from_pretrained(folder)
tokenizer = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
given = np.load(sys.argv[2])

def transcripts(states):
    encoded = transformers.modeling_outputs.BaseModelOutput(last_hidden_state=states)
    ids = model.generate(encoder_outputs=encoded, language="en", task="transcribe", max_new_tokens=160)
    return tokenizer.decode_batch(ids.tolist())

with torch.no_grad():
    features = extractor(list(given["sounds"]), sampling_rate=16000, return_tensors="pt").input_features
    floats = torch.cat([model.model.encoder(each[None]).last_hidden_state for each in features])
    print(json.dumps({"float": transcripts(floats), "simulator": transcripts(torch.tensor(given["states"]))}))
"""


def utterances(sounds, transcripts):
    """Yields the sound and the text of each sentence that has only plain words, in a seeded order."""
    lines = [line.partition(": ") for line in transcripts.read_text().splitlines()]
    random.Random(0).shuffle(lines)
    for name, _, text in lines:
        file = sounds / f"{name}.wav"
        if file.is_file() and re.fullmatch(r"[A-Za-z ,.'?]+", text) and len(text.split()) >= FEWEST_WORDS:
            sound, rate = soundfile.read(file, dtype="float32")
            yield soxr.resample(sound, rate, RATE), text


def packed(spoken):
    """Yields the sound and the text of clips, each with as many utterances as fit."""
    clip = PAUSE
    texts = []
    for sound, text in spoken:
        if len(clip) + len(sound) > CLIP and texts:
            yield np.pad(clip, (0, CLIP + len(PAUSE) - len(clip))), " ".join(texts)
            clip = PAUSE
            texts = []
        if len(clip) + len(sound) <= CLIP:
            clip = np.concatenate([clip, sound, PAUSE])
            texts.append(text)


def write_clips(folder, clips):
    folder.mkdir(exist_ok=True)
    for number, (sound, _) in enumerate(clips):
        soundfile.write(folder / f"{number:03}.wav", sound, RATE, subtype="PCM_16")


def words_of(text):
    spelt = re.sub(r"\d", lambda digit: f" {DIGITS[int(digit[0])]} ", text.lower())
    return re.findall(r"[a-z']+", spelt)


def edits(found, wanted):
    """Returns the fewest words that must be put in, taken out or replaced."""
    row = list(range(len(wanted) + 1))
    for count, word in enumerate(found, 1):
        above = row
        row = [count]
        for at, other in enumerate(wanted):
            row.append(min(above[at] + (word != other), above[at + 1] + 1, row[at] + 1))
    return row[-1]


def error_rate(transcripts, texts):
    wanted = [words_of(text) for text in texts]
    return sum(map(edits, map(words_of, transcripts), wanted)) / sum(map(len, wanted))


def transcribe(project, count):
    """Returns the transcripts of the validation clips by the float model, and from the simulator's outputs."""
    model = project / "decoder"
    model.mkdir(exist_ok=True)
    for name in MODEL_FILES:
        (model / name).unlink(missing_ok=True)
        (model / name).symlink_to(project.stored("fetch:whisper", name))
    outputs = TensorFile(project.stored("infer:rknn:whisper:rk3588", "outputs.bin"))
    rows = itertools.islice(outputs, count)  # The gate's quiet copies follow.
    states = np.concatenate([row["last_hidden_state"] for row in rows], dtype=np.float32)
    sounds = [soundfile.read(project / f"validation/{number:03}.wav", dtype="float32")[0] for number in range(count)]
    np.savez(project / "given.npz", states=states, sounds=sounds)
    return json.loads(subprocess.check_output([TORCH.python, "-c", TRANSCRIBE, model, project / "given.npz"]))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("sounds", type=Path)
    parser.add_argument("transcripts", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--calibration", type=int, default=12, help="clips")
    parser.add_argument("--validation", type=int, default=16, help="clips")
    options = parser.parse_args()

    project = Project(options.folder.resolve(), store_folder()).write("models.toml", PROJECT)
    clips = packed(utterances(options.sounds, options.transcripts))
    validation = list(itertools.islice(clips, options.validation))
    write_clips(project / "validation", validation)
    write_clips(project / "calibration", itertools.islice(clips, options.calibration))

    spent = cost([DOIT[0], "build"], project.root)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    (result,) = project.results().values()
    print(f"The build, in {result['precision']}: {spent}, and {peak:.1f} GB in its largest process")

    texts = [text for _, text in validation]
    found = transcribe(project, len(texts))
    print(f"{len(texts)} clips with {sum(len(words_of(text)) for text in texts)} words")
    print(f"Word error rate of transformers in float: {error_rate(found['float'], texts):.2%}")
    print(f"With the encoder in the simulator: {error_rate(found['simulator'], texts):.2%}")
    print(f"Words in which the two differ: {error_rate(found['simulator'], found['float']):.2%}")


if __name__ == "__main__":
    main()
