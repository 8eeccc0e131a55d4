"""The quantization of a model that all its int8 variants with the same constraints share."""

from pathlib import Path
from typing import Any

from pydantic import Field

from toolchain.config.schema import TargetOptions
from toolchain.engine.environments import Environment
from toolchain.engine.graph import Node, Result, Step
from toolchain.graphs.environment import BASE
from toolchain.validate.nodes import Subject

NEURAL_COMPRESSOR = Environment(
    "neural-compressor",
    "Intel Neural Compressor",
    Path(__file__).parent / "locks/neural-compressor.txt",
    megabytes=590,
    preload=("onnx", "onnxruntime", "neural_compressor.adaptor.ox_utils.calibrator"),
)


class Int8Options(TargetOptions):
    all_int8: bool = Field(False, description="Neither recovery nor tuning may leave a layer in float.")


def quantized(subject: Subject, *, all_int8: bool) -> Node:
    """Like `subject.floats`, with model.onnx in QDQ form. It is added when the first target asks for it."""
    name = f"quantize:{subject.floats.name.partition(':')[2]}" + ("/all-int8" if all_int8 else "")
    if name in subject.graph.nodes:
        return subject.graph.nodes[name]
    tuning = subject.tuning
    trial = (tuning.samples, tuning.exam) if tuning else (None, None)
    settings = subject.model.quantize.model_dump(mode="json", exclude={"tuning": {"dataset"}})
    settings |= {"float_budget": 0} if all_int8 else {}

    @subject.graph.node(name, subject.imported, subject.floats, subject.calibration, subject.calibration_labels, *trial)
    def node(
        imported: Result,
        floats: Result,
        samples: Result | None,
        labels: Result | None,
        trial_samples: Result | None,
        exam: Result | None,
    ) -> Step | Result:
        signature = imported.json("signature.json")
        if signature["quantized"]:
            if signature["float_mac_share"] < 1:
                return floats
            return Step("toolchain.quantize.completion:complete", BASE, {"model": floats.files})
        inputs: dict[str, Any] = {"model": floats.files, "samples": subject.calibration_samples(samples)}
        if trial_samples and exam:
            inputs |= {"trial_samples": trial_samples["samples.bin"], "exam": exam.files}
            options: dict[str, Any] = {"settings": settings, "rules": subject.rules}
            return Step("toolchain.quantize.tuning:quantize_tuned", NEURAL_COMPRESSOR, inputs, options)
        metric = subject.recovery_metric
        inputs |= {"code": subject.code(subject.model.decoder, metric), "labels": labels and labels["labels.json"]}
        options = {"settings": settings, "reading": subject.model.pick("task", "decoder"), "metric": metric}
        return Step("toolchain.quantize.worker:quantize", NEURAL_COMPRESSOR, inputs, options)

    return node
