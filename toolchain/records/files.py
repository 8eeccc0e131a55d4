"""The files that steps hand to each other, by name."""

from pathlib import Path
from typing import Self

from toolchain.errors import BuildError
from toolchain.records.contract import Contract

SAMPLES = "samples.bin"
OUTPUTS = "outputs.bin"
REFERENCE = "reference.bin"
MODEL = "model.onnx"
TAIL = "tail.onnx"
SPECTROGRAM = "spectrogram.json"  # the steps that the host runs before MODEL
FED_SAMPLES = "fed.bin"  # the first SAMPLES as they were before those steps
ENCODINGS = "encodings.onnx"  # a quantized model's float graph and encodings. MODEL is their export in QDQ form
NOT_LEARNED = "not-learned.txt"  # in place of learned ENCODINGS, with the reason
TFLITE = "source.tflite"  # a full-integer source, kept as it came
NO_ONNX = "no-onnx.txt"  # in place of MODEL, with the reason
CLASS_NAMES = "labels.txt"


class FileSet(dict[str, Path]):
    def only(self, *names: str) -> Self:
        """Returns just the named files, so that the others stay out of a step's key."""
        return type(self)((name, path) for name, path in self.items() if name in names)

    @property
    def contract(self) -> Contract:
        return Contract.load(self)

    @property
    def tail(self) -> Path | None:
        """What was cut off the model, and runs on the host."""
        return self.get(TAIL)


class ModelFiles(FileSet):
    """A model at any stage from its import to its compiler."""

    @property
    def onnx(self) -> Path:
        return self[MODEL]

    @property
    def graph(self) -> Path:
        """The ONNX model, or else the source that has none."""
        return self.get(MODEL) or self[TFLITE]

    @property
    def is_tflite_only(self) -> bool:
        return TFLITE in self and MODEL not in self

    @property
    def why_no_onnx(self) -> str | None:
        return self[NO_ONNX].read_text(encoding="utf-8") if NO_ONNX in self else None

    def require_onnx(self) -> None:
        if reason := self.why_no_onnx:
            raise BuildError(reason, "Only a target that compiles TFLite can take the file as it is.")


class EvalFiles(FileSet):
    """All that scoring reads: a dataset's index and labels, the float model's outputs, and the user's code."""

    MASKS = "masks/"
    CODE = "code/"
    PIXELS = "pixels.bin"  # the samples, for a task that holds its answers against them
    TOKENS = "tokens.bin"  # the samples, which tell where the padding is in an output with a row for each token


def read_class_names(path: Path | None) -> list[str]:
    return path.read_text(encoding="utf-8").splitlines() if path else []
