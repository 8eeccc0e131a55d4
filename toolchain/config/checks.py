"""Refuses a models.toml whose tables are each valid, but do not fit together."""

from collections.abc import Mapping

from toolchain.config.pipelines import PipelineSettings
from toolchain.config.project import FILE, RESERVED, Project, TargetTables, Tasks
from toolchain.config.schema import Dataset, Model
from toolchain.errors import BuildError, suggest
from toolchain.records.codec import RecordError
from toolchain.records.heads import CUSTOM
from toolchain.records.reading import Decoder


def check_pipelines(pipelines: Mapping[str, PipelineSettings], models: Mapping[str, Model]) -> None:
    """Refuses a pipeline that cannot be built, and a model that gets samples from no dataset and no pipeline."""
    for name, pipeline in pipelines.items():
        _check_pipeline(name, pipeline, models)
    _check_datasets_are_named(models, pipelines)


def check_model(
    name: str, model: Model, *, datasets: Mapping[str, Dataset], targets: TargetTables, tasks: Tasks
) -> None:
    """Refuses a model that names something unknown, or whose task does not suit its decoder, gate or labels."""
    _check_names(name, model, datasets, targets)
    _check_task(name, model, datasets, tasks)


def check_names_differ(models: Mapping[str, Model]) -> None:
    if len({name.casefold() for name in models}) < len(models):
        raise BuildError(f"{FILE}: two models' names differ only in case.", "Rename one: they would share a folder.")


def check_bench(project: Project, targets: TargetTables) -> None:
    for target in project.bench.sweep:
        if target not in targets:
            raise BuildError(f"{FILE}: bench.sweep: unknown target {target!r}. {suggest(target, targets)}")
    history = project.history.resolve()
    if history.is_relative_to(project.artifacts.resolve()):
        raise BuildError(f"{FILE}: bench.history is in artifacts/, which may be deleted at any time.", "Move it out.")


def _check_pipeline(name: str, pipeline: PipelineSettings, models: Mapping[str, Model]) -> None:
    where = f"{FILE}: pipelines.{name}"
    taken = RESERVED | {each.casefold() for each in models}
    if name.casefold() in taken:
        raise BuildError(f"{where}: {name} is also a model's name, or has another use.", "Rename the pipeline.")
    for stage in pipeline.stages:
        if stage not in models:
            raise BuildError(f"{where}.stages: unknown model {stage!r}. {suggest(stage, models)}")


def _check_datasets_are_named(models: Mapping[str, Model], pipelines: Mapping[str, PipelineSettings]) -> None:
    """Refuses a model that names no dataset, unless it always sees the crops of another."""
    later = {stage for each in pipelines.values() for stage in each.stages[1:]}
    later -= {each.stages[0] for each in pipelines.values()}
    for name, model in models.items():
        if not (model.calibration or model.validation or name in later):
            raise BuildError(
                f"{FILE}: models.{name}: name a dataset as `calibration` or `validation`: "
                "no model is released unchecked."
            )


def _check_names(name: str, model: Model, datasets: Mapping[str, Dataset], targets: TargetTables) -> None:
    where = f"{FILE}: models.{name}"
    if name.casefold() in RESERVED:
        raise BuildError(f"{where}: {name} has another use in artifacts/ or in a bundle.", "Rename the model.")
    for target in model.targets:
        if target not in targets:
            raise BuildError(f"{where}.targets: unknown target {target!r}. {suggest(target, targets)}")

    tuning = model.quantize.tuning.dataset if model.quantize.tuning else None
    uses = {"calibration": model.calibration, "validation": model.validation, "quantize.tuning.dataset": tuning}
    for key, dataset in uses.items():
        if dataset is not None and dataset not in datasets:
            raise BuildError(f"{where}.{key}: unknown dataset {dataset!r}. {suggest(dataset, datasets)}")
    checked_on = model.validation or model.calibration
    if tuning and tuning == checked_on:
        raise BuildError(
            f"{where}: {tuning!r} would both tune and validate, which makes the gate meaningless.",
            "Give tuning a dataset of its own.",
        )


def _check_task(name: str, model: Model, datasets: Mapping[str, Dataset], tasks: Tasks) -> None:
    where = f"{FILE}: models.{name}"
    task = tasks[model.task]
    checked_on = model.validation or model.calibration
    suitable_tasks = [key for key, each in tasks.items() if model.decoder in each.decoders]
    if suitable_tasks and model.task not in suitable_tasks:
        raise BuildError(f'{where}: the {model.decoder} decoder needs task = "{suitable_tasks[0]}".')
    _check_head(where, model, task.decoders)
    is_labelled = bool(checked_on and datasets[checked_on].labelled)
    has_unit = task.unit is not None and is_labelled and not model.metric
    if (model.gate.max_drop or 0) > 1 and not has_unit:
        raise BuildError(
            f"{where}.gate.max_drop is {model.gate.max_drop:g}, but its metric is a score from 0 to 1.",
            "Write a share, such as 0.02 for two points. Only `psnr`, which needs target pictures, is in dB.",
        )
    if is_labelled and task.is_generic and not model.metric:
        raise BuildError(
            f"{where}: the dataset {checked_on!r} has labels, but the task is `{model.task}`, which reads none.",
            'Set `task`, for instance to "classification", or give the dataset `use_labels = false`.',
        )


def _check_head(where: str, model: Model, decoders: Mapping[str, Decoder]) -> None:
    decode = model.decode.model_dump(mode="json", exclude_none=True)
    stands_alone = model.decoder == CUSTOM or (model.decode.head and not model.decoder)
    missing = [key for key in ("outputs", "box") if key not in decode.get("head", {})]
    if stands_alone and missing:
        raise BuildError(
            f"{where}.decode.head: it needs `{'` and `'.join(missing)}`.",
            "Describe the whole head, or name a `decoder` to start from.",
        )
    decoder = decoders.get(model.decoder or CUSTOM)
    if decoder is None or decoder.heads is None:
        if model.decode.head:
            raise BuildError(
                f"{where}.decode.head: nothing would read it with this `task` and `decoder`.",
                'It is for a task with boxes, such as "detection", and a built-in `decoder` of a detector, or none.',
            )
        return
    try:
        decoder.descriptions(decode)
    except RecordError as error:
        table = "decode.head" if model.decode.head else "decode"
        raise BuildError(f"{where}.{table}: {error}.") from None
