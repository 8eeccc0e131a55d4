"""The one quantization of a model that all its int8 variants share."""

from pathlib import Path
from typing import Any

from toolchain.engine.environments import Environment
from toolchain.engine.graph import Node, Result, Step
from toolchain.validate.nodes import Subject

NEURAL_COMPRESSOR = Environment(
    "neural-compressor",
    "Intel Neural Compressor",
    Path(__file__).parent / "locks/neural-compressor.txt",
    megabytes=590,
)


def quantized(subject: Subject) -> Node:
    """The node whose model.onnx is in QDQ form. It is added when the first target asks for it."""
    name, tuning = f"quantize:{subject.name}", subject.tuning
    if name in subject.graph.nodes:
        return subject.graph.nodes[name]

    trial = (tuning.samples, tuning.exam) if tuning else (None, None)

    @subject.graph.node(name, subject.imported, subject.contract, subject.calibration, *trial)
    def node(
        imported: Result,
        contract: Result,
        samples: Result | None,
        trial_samples: Result | None,
        exam: Result | None,
    ) -> Step | Result:
        if imported.json("signature.json")["quantized"]:
            return imported
        inputs: dict[str, Any] = {
            "model": imported["model.onnx"],
            "contract": contract["contract.json"],
            "samples": subject.calibration_samples(samples),
        }
        options = {"settings": subject.model.quantize.model_dump(mode="json", exclude={"tuning": {"dataset"}})}
        if trial_samples is None or exam is None:
            return Step("toolchain.quantize.worker:quantize", NEURAL_COMPRESSOR, inputs, options)
        inputs |= {"trial_samples": trial_samples["samples.bin"], "exam": exam.files}
        return Step(
            "toolchain.quantize.tuning:quantize_tuned",
            NEURAL_COMPRESSOR,
            inputs,
            options | {"rules": subject.rules},
        )

    return node
