"""Which stage of a pipeline looks at which, and in what order a project's models must therefore be added."""

from graphlib import CycleError, TopologicalSorter

from toolchain.config.project import FILE, Project
from toolchain.errors import BuildError
from toolchain.kinds.base import installed_kinds


def parents_of(project: Project, pipeline: str) -> dict[str, str]:
    """Returns for each later stage, in order, the one whose objects it looks at."""
    settings = project.pipelines[pipeline]
    first = settings.stages[0]
    if not _finds_objects(project, first):
        raise BuildError(
            f"{FILE}: pipelines.{pipeline} starts with {first}, whose task {project.models[first].task} finds no "
            "objects to cut out.",
            "Put the detector first, and set its `task`.",
        )
    parents = {}
    finders = [first]
    for stage in settings.stages[1:]:
        chosen = settings.join_of(stage).parent
        if chosen and chosen not in finders:
            raise BuildError(
                f"{FILE}: pipelines.{pipeline}.join.{stage}.parent: {chosen!r} is no earlier stage that finds objects.",
                f"Choose from: {', '.join(finders)}.",
            )
        parents[stage] = chosen or finders[-1]
        if _finds_objects(project, stage):
            finders.append(stage)
    return parents


def feeder_of(project: Project, model: str) -> str | None:
    """Names the pipeline on whose crops a model calibrates: the first in which it is a later stage."""
    if project.models[model].calibration:
        return None
    return next((name for name, each in project.pipelines.items() if model in each.stages[1:]), None)


def calibrates(project: Project, model: str) -> bool:
    """Says whether a model's calibration samples are read: by its variants, or for those of a later stage."""
    if any(options.calibrates for options in project.options[model].values()):
        return True
    return any(
        feeder_of(project, stage) == name and calibrates(project, stage)
        for name, pipeline in project.pipelines.items()
        if pipeline.stages[0] == model
        for stage in pipeline.stages[1:]
    )


def aligns_crops(project: Project, model: str) -> bool:
    """Says whether a model's keypoints may align the crops of an embedding."""
    return any(
        parent == model
        and project.models[stage].task == "embedding"
        and pipeline.join_of(stage).crop in (None, "arcface", "aligned")
        for name, pipeline in project.pipelines.items()
        for stage, parent in parents_of(project, name).items()
    )


def in_order(project: Project) -> list[str]:
    """Lists the models, each after those whose crops it calibrates on."""
    earlier: dict[str, tuple[str, ...]] = {}
    for model in project.models:
        feeder = feeder_of(project, model)
        stages = project.pipelines[feeder].stages if feeder else (model,)
        earlier[model] = stages[: stages.index(model)]
    try:
        return list(TopologicalSorter(earlier).static_order())
    except CycleError as error:
        names = " and ".join(dict.fromkeys(error.args[1]))
        raise BuildError(
            f"{FILE}: {names} would calibrate on each other's crops.", "Give one of them a `calibration` set."
        ) from None


def _finds_objects(project: Project, model: str) -> bool:
    return installed_kinds()[project.models[model].task].finds_objects
