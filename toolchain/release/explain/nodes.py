from itertools import chain
from pathlib import Path
from typing import Any

from toolchain.config.release import Release
from toolchain.engine.graph import Node, Result, Step
from toolchain.graphs.environment import BASE
from toolchain.release.candidate import Candidate


def add_explanation(candidates: list[Candidate], origin: Node, release: Release) -> Node:
    """For all the variants of one model. It does not wait for their gates: a failed one needs it most."""
    subject = candidates[0].variant.subject
    chosen = [each for each in candidates if not each.skipped or _runs_uncompiled(each)]
    shared = (subject.validation.exam, subject.validation.samples, subject.calibration, origin)
    own = [
        (each.variant.subject.floats, each.made_from, each.variant.model, _built(each), each.variant.outputs)
        for each in chosen
    ]

    @subject.graph.node(f"explain:{subject.name}", *shared, *chain(*own), tolerant=True)
    def explained(
        exam: Result | None,
        samples: Result | None,
        calibration: Result | None,
        described: Result | None,
        *made: Result | None,
    ) -> Step | Result:
        files: dict[str, Path] = {}
        for position, candidate in enumerate(chosen):
            floats, rounded, model, built, outputs = ((each or Result({})).files for each in made[5 * position :][:5])
            found = {
                "floats.onnx": floats.get("model.onnx"),
                "model.onnx": rounded.get("model.onnx"),
                "recovery.json": rounded.get("recovery.json"),
                "tail.onnx": built.get("tail.onnx") or model.get("tail.onnx"),
                "outputs.bin": outputs.get("outputs.bin"),
            }
            files |= {f"{candidate.variant.name}/{name}": path for name, path in found.items() if path}
        if not (exam and samples and files):
            return Result({})
        inputs: dict[str, Any] = {
            "variant": files,
            "exam": {name: path for name, path in exam.files.items() if not name.startswith("masks/")},
            "samples": samples["samples.bin"],
            "calibration": (calibration or samples)["samples.bin"],
            "labels": described and described.files.get("dist/labels.txt"),
        }
        options = {"task": subject.model.task, "decoder": subject.model.decoder, "pictures": release.report_images}
        return Step("toolchain.release.explain.worker:explain", BASE, inputs, options)

    return explained


def _built(candidate: Candidate) -> Node | None:
    """The compiling step, if the outputs are those of its work. It may have made a tail of its own."""
    compiled = candidate.variant.compiled
    return compiled if compiled in candidate.variant.outputs.needs else None


def _runs_uncompiled(candidate: Candidate) -> bool:
    return candidate.rehearsal is not None and candidate.variant.outputs in candidate.rehearsal.needs
