"""Gives the later stages of a pipeline the targets and chips of its first stage."""

from collections.abc import Mapping

from toolchain.config.pipelines import PipelineSettings
from toolchain.config.schema import Model, TargetOptions


def with_inherited_targets(models: Mapping[str, Model], pipelines: Mapping[str, PipelineSettings]) -> dict[str, Model]:
    """Gives a later stage that names no `targets` those of the first stage of each pipeline that it is in."""
    inherited: dict[str, list[str]] = {}
    for pipeline in pipelines.values():
        first, *later = pipeline.stages
        for stage in later:
            if "targets" not in models[stage].model_fields_set:
                inherited.setdefault(stage, []).extend(inherited.get(first, models[first].targets))
    changed = {
        name: models[name].model_copy(update={"targets": tuple(dict.fromkeys(targets))})
        for name, targets in inherited.items()
    }
    return {**models, **changed}


def with_inherited_chips(
    options: Mapping[str, Mapping[str, TargetOptions]],
    models: Mapping[str, Model],
    pipelines: Mapping[str, PipelineSettings],
) -> dict[str, dict[str, TargetOptions]]:
    """Gives a later stage that names no chips those of each first stage too, so that no chip gets half a pipeline."""
    changed = {name: dict(by_target) for name, by_target in options.items()}
    for pipeline in pipelines.values():
        first, *later = pipeline.stages
        for stage in later:
            for target in changed[stage].keys() & changed[first].keys():
                own_table = getattr(models[stage], target, None)
                names_chips = own_table and own_table.model_fields_set & own_table.HARDWARE
                if not names_chips:
                    changed[stage][target] = _with_chips_of(changed[first][target], changed[stage][target])
    return changed


def _with_chips_of(first: TargetOptions, later: TargetOptions) -> TargetOptions:
    """Adds the first stage's chips to those that are set for a later one. They replace a mere default."""
    given = {key: getattr(later, key) for key in later.model_fields_set}
    for key in first.HARDWARE:
        wanted = getattr(first, key)
        if key not in given:
            given[key] = wanted
        elif isinstance(wanted, dict):
            given[key] = {**given[key], **wanted}
        else:
            given[key] = tuple(dict.fromkeys([*given[key], *wanted]))
    return type(later).model_validate(given)
