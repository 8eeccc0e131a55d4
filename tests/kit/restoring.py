"""Pictures with their targets, and a gate for models that are plain functions of the input tensor."""

from functools import partial

import cv2
import numpy as np
from PIL import Image

from toolchain.config.presets import PRESETS
from toolchain.data import listing
from toolchain.data.requests import CheckImages, MakeSamples, ReadLabels
from toolchain.data.workers.feed import Feed
from toolchain.data.workers.inventory import check_images
from toolchain.data.workers.labels.reading import read_labels
from toolchain.data.workers.picture_settings import as_picture, with_tiles
from toolchain.data.workers.samples import make_samples
from toolchain.data.workers.tensor_file import TensorFile, write_tensors
from toolchain.kinds.base import installed_kinds, reading_of
from toolchain.records.artifact import Artifact, Software
from toolchain.records.codec import Symbol
from toolchain.records.contract import Contract, Input
from toolchain.records.files import EvalFiles, FileSet
from toolchain.records.reading import Scoring
from toolchain.records.score import Doubt, Examined, Score
from toolchain.records.source import Preprocessing
from toolchain.validate.requests import ApplyGate, Limits
from toolchain.validate.workers.evaluator import Evaluator
from toolchain.validate.workers.gate import apply_gate

TASK = "image_to_image"
TILE = 32


def scene(seed, width=56, height=40):
    """Gives a smooth picture in colour, from black to white."""
    coarse = np.random.default_rng(seed).uniform(0, 255, (height // 12 + 2, width // 12 + 2, 3))
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC).clip(0, 255).round().astype(np.uint8)


def noisy(pixels, seed, deviation=10):
    return (pixels + np.random.default_rng(seed).normal(0, deviation, pixels.shape)).clip(0, 255).astype(np.uint8)


def on_planes(function, x):
    return np.stack([function(plane) for plane in x[0]])[None]


def smoothed(x):
    return on_planes(partial(cv2.blur, ksize=(3, 3)), x)


def doubled(x):
    return on_planes(partial(cv2.resize, dsize=None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC), x)


def jittered(model, levels):
    """Adds an error of so many levels, as quantizing would, to a model whose output is from 0 to 1."""
    dice = np.random.default_rng(0)
    return lambda x: (y := model(x)) + dice.normal(0, levels / 255, y.shape)


def save(pixels, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, pixels)
    elif pixels.dtype == np.uint16 and pixels.ndim == 3:
        cv2.imwrite(str(path), pixels[..., ::-1])
    else:
        Image.fromarray(pixels).save(path)


def _scoring(decoder, decode):
    return Scoring(reading_of(TASK, decoder, decode), Symbol(installed_kinds()[TASK].metric))


class Exam:
    """A dataset that went through the real steps, as far as the samples."""

    def __init__(self, folder, inputs, targets=None, *, ending=".png", preset="unit", largest=None, **framing):
        self.folder = folder
        for number, pixels in enumerate(inputs):
            save(pixels, folder / f"inputs/{number:02}.png")
        images = listing.walk(folder / "inputs")
        check_images(folder, CheckImages(image=images))

        settings = PRESETS[preset] | Preprocessing(resize="tile", anchor="center") | Preprocessing(**framing)
        spec = as_picture(
            Input("x", [1, 1 if settings.color == "gray" else 3, TILE, TILE], "float32", False), settings, ""
        )
        self.contract = Contract([with_tiles(spec, "") if settings.resize == "tile" else spec], [])
        self.contract.save(folder)
        request = MakeSamples(image=images, index=folder / "index.json", inputs=self.contract.inputs, largest=largest)
        make_samples(folder, request)

        self.files = EvalFiles({name: folder / name for name in ("contract.json", "index.json")})
        self.files[EvalFiles.PIXELS] = folder / "samples.bin"
        if targets is not None:
            self._add_targets(targets, ending, list(images))

    def evaluator(self, model, decoder="image", **decode):
        self.files["reference.bin"] = self._run(model, "reference.bin")
        return Evaluator(self.files, _scoring(decoder, decode))

    def baseline(self, model, decoder="image", **decode):
        return self.evaluator(model, decoder, **decode).baseline()

    def score(self, model, variant, decoder="image", **limits):
        """Gives the real gate's Score."""
        reason = self.baseline(model, decoder).doubt
        Examined(reason and Doubt(reason, [])).save(self.folder)
        artifact = Artifact(
            file="m", runtime=Software("any"), inputs=[], outputs=[], precision="int8", float_mac_share=0
        )
        artifact.save(self.folder)
        request = ApplyGate(
            run={"outputs.bin": self._run(variant, "outputs.bin")},
            variant=FileSet({Artifact.FILE: self.folder / Artifact.FILE}),
            data=self.files,
            examined=self.folder / Examined.FILE,
            scoring=_scoring(decoder, {}),
            evidence="host",
            gate=Limits(**limits),
        )
        apply_gate(self.folder, request)
        return Score.read(self.folder / Score.FILE)

    def _run(self, model, name):
        samples = self.folder / "samples.bin"
        outputs = [{"y": np.float32(model(each["x"]))} for each in Feed(samples, self.contract)]
        write_tensors(self.folder / name, ["y"], len(outputs), outputs, cuts=TensorFile(samples).cuts)
        return self.folder / name

    def _add_targets(self, targets, ending, names):
        for number, pixels in enumerate(targets):
            save(pixels, self.folder / f"targets/{number:02}{ending}")
        files = listing.walk(self.folder / "targets")
        request = ReadLabels(
            reader=Symbol(installed_kinds()[TASK].labels.reader),
            label=files,
            classes={},
            index=self.folder / "index.json",
            title="targets",
            names=names,
            ordered=False,
            pattern=None,
            offset=0,
            with_samples=False,
            whole_images=True,
        )
        read_labels(self.folder, request)
        self.files["labels.json"] = self.folder / "labels.json"
        self.files |= {EvalFiles.MASKS + name: path for name, path in files.items()}
