"""The nodes that cut a detector for Frigate, and that check its compiled file and write its `model:` block."""

from dataclasses import replace

from toolchain.config.loading import changed_options
from toolchain.config.schema import TargetOptions
from toolchain.engine.graph import DIST, Node, Result, Step, TaskId
from toolchain.errors import BuildError
from toolchain.integrations.frigate.detectors import FORMS, JOIN, form_for
from toolchain.integrations.frigate.requests import Cut, WriteBlock
from toolchain.records.dataset import DatasetIndex
from toolchain.records.files import CLASS_NAMES, TAIL, ModelFiles
from toolchain.sources.environments import BASE
from toolchain.targets.base import Variant
from toolchain.validate.model import ModelGraph


def for_frigate(subject: ModelGraph, target: str) -> ModelGraph:
    """Returns the model with the outputs that Frigate's detector for this target reads.

    Its tail gives the original outputs again, so the gate judges the very file that Frigate gets.
    """
    form = FORMS.get(target, {}).get(subject.model.decoder or "")
    if target not in FORMS or form in ("rows", "detections"):
        return subject

    def plan(floats: Result) -> Step:
        chosen = form_for(target, subject.name, subject.model.task, subject.model.decoder)
        if TAIL in floats.files:
            raise BuildError(
                f"models.toml: {subject.name} has both `cut` and `frigate`.",
                "Remove `cut`: each of Frigate's detectors needs its own, which is found for you.",
            )
        return Cut(model=ModelFiles(floats.files), form=chosen, decoder=subject.model.decoder).step(BASE)

    task = TaskId("cut", f"{subject.name}/frigate-{form or target}")
    model = subject.model
    if form in ("table", "maps"):  # boxes and scores in one output cannot share a scale, and Frigate will not join two
        settings = model.quantize.model_copy(update={"float_layers": (*model.quantize.float_layers, f"{JOIN}*")})
        model = model.model_copy(update={"quantize": settings})
    floats = subject.graph.get(task) or subject.graph.node(task, floats=subject.floats)(plan)
    return replace(subject, model=model, floats=floats)


def options_for_frigate(target: str, decoder: str | None, options: TargetOptions) -> TargetOptions:
    """Returns a target's options as Frigate needs them. It changes only what the user has not set."""
    wanted: dict[str, object] = {}
    if FORMS.get(target, {}).get(decoder or "") == "distributions":  # it computes on the bytes, and uint8 would wrap
        wanted = {"io_type": "int8"}
    elif target == "onnx":  # on NVIDIA's GPUs it cannot load int8
        wanted = {"precision": ("int8", "float32")}
    return changed_options(target, options, {key: wanted[key] for key in wanted.keys() - options.model_fields_set})


def add_frigate_check(target: str, variant: Variant, origin: Node) -> Node | None:
    """Adds the step that writes Frigate's files, or returns None if Frigate has no detector for the target."""
    if target not in FORMS:
        return None
    subject = variant.subject
    name = variant.subject.name
    task = variant.compiled.task.at("frigate")

    @subject.graph.node(
        task,
        built=variant.compiled,
        origin=origin,
        data=subject.validation.files,
        folder=f"{name}/{variant.name}",
    )
    def checked(built: Result, origin: Result, data: Result) -> Step:
        if DatasetIndex.load(data.files).kind == "arrays":
            raise BuildError(
                f"Frigate feeds images, and {name} is validated on ready-made float arrays, so nothing checks the "
                "colour order and the scale that its block would state.",
                "Name a set of images as its `validation`.",
            )
        return WriteBlock(
            compiled=built.files,
            labels=origin.files.get(DIST + CLASS_NAMES),
            name=name,
            detector=target,
            form=form_for(target, name, subject.model.task, subject.model.decoder),
        ).step(BASE)

    return checked
