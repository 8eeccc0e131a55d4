from copy import copy
from typing import Any

from toolchain.engine.graph import Node, Result, Step
from toolchain.errors import BuildError
from toolchain.graphs.environment import BASE
from toolchain.release.candidate import Candidate
from toolchain.release.frigate.detectors import FORMS, JOIN, form_for
from toolchain.validate.nodes import Subject


def for_frigate(subject: Subject, target: str) -> Subject:
    """The model with the outputs that Frigate's detector for this target reads.

    Its tail gives the original outputs again, so the gate judges the very file that Frigate gets.
    """
    form = FORMS.get(target, {}).get(subject.model.decoder or "")
    if target not in FORMS or form in ("rows", "detections"):
        return subject

    def plan(floats: Result) -> Step:
        options = {"form": form_for(target, subject.name, subject.model.decoder), **subject.model.pick("decoder")}
        if "tail.onnx" in floats.files:
            raise BuildError(
                f"models.toml: {subject.name} has both `cut` and `frigate`.",
                "Remove `cut`: each of Frigate's detectors needs its own, which is found for you.",
            )
        return Step("toolchain.release.frigate.cuts:fit", BASE, {"model": floats.files}, options)

    name, fitted = f"cut:{subject.name}/frigate-{form or target}", copy(subject)
    fitted.floats = subject.graph.nodes.get(name) or subject.graph.node(name, subject.floats)(plan)
    if form in ("table", "maps"):  # boxes and scores in one output cannot share a scale, and Frigate will not join two
        settings = subject.model.quantize
        settings = settings.model_copy(update={"float_layers": (*settings.float_layers, f"{JOIN}*")})
        fitted.model = subject.model.model_copy(update={"quantize": settings})
    return fitted


def add_frigate_check(candidate: Candidate, origin: Node) -> Node | None:
    """With Frigate's files under dist/. None for a target that Frigate has no detector for."""
    if candidate.target not in FORMS:
        return None
    compiled, model = candidate.variant.compiled, candidate.model
    name = f"frigate:{compiled.name.partition(':')[2]}"

    @candidate.variant.subject.graph.node(name, compiled, origin, folder=f"{model}/{candidate.variant.name}")
    def checked(artifact: Result, described: Result) -> Step:
        inputs: dict[str, Any] = {"compiled": artifact.files, "labels": described.files.get("dist/labels.txt")}
        form = form_for(candidate.target, model, candidate.settings.decoder)
        options = {"name": model, "detector": candidate.target, "form": form}
        return Step("toolchain.release.frigate.block:write_block", BASE, inputs, options)

    return checked
