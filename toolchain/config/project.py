"""Reads models.toml into a Project. The targets' own tables are described by whoever calls."""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, ValidationError, create_model

from toolchain.config.bench import Bench
from toolchain.config.devices import DeviceSettings
from toolchain.config.mistakes import describe
from toolchain.config.pipelines import PipelineSettings
from toolchain.config.release import BUNDLE_FILES, REPORTS, Release
from toolchain.config.schema import Dataset, Model, ProjectInfo, TargetOptions
from toolchain.config.section import Section
from toolchain.config.text import read_toml_text
from toolchain.config.values import AnyCase, Name, function_or_one_of
from toolchain.errors import BuildError, suggest
from toolchain.records.codec import Json, RecordError
from toolchain.records.heads import CUSTOM
from toolchain.records.reading import Decoder, Reading

FILE = "models.toml"
# The models' neighbours, in artifacts/ and in a bundle.
RESERVED = {name.casefold() for name in ("release", "logs", "last-run.json", *REPORTS, *BUNDLE_FILES)}

Table = TypeVar("Table", bound=Section)
TargetTables = Mapping[str, type[TargetOptions]]
Tasks = Mapping[str, Reading]


@dataclass(frozen=True)
class Project:
    root: Path
    info: ProjectInfo
    datasets: Mapping[str, Dataset]
    models: Mapping[str, Model]
    pipelines: Mapping[str, PipelineSettings]
    options: Mapping[str, Mapping[str, TargetOptions]]  # by model, then target
    release: Mapping[str, Release]  # by model
    devices: Mapping[str, DeviceSettings]
    bench: Bench

    @property
    def artifacts(self) -> Path:
        return self.root / "artifacts"

    @property
    def history(self) -> Path:
        return self.root / Path(self.bench.history).expanduser()


def document_type(targets: TargetTables, tasks: Tasks) -> type[Section]:
    """Returns the whole file's type, with a table for each target under [targets] and under each model."""
    tables: dict[str, Any] = {name: (options | None, None) for name, options in targets.items()}
    model = create_model("Model", __base__=model_type(tasks), release=(Release | None, None), **tables)
    shared: Any = create_model("Targets", __base__=Section, **tables) | None
    return create_model(
        "ModelsToml",
        __base__=Section,
        format=(Literal[1], Field(1, description="The version of this file's format.")),
        project=(ProjectInfo, Field(default_factory=ProjectInfo)),
        datasets=(dict[Name, Dataset], Field(default_factory=dict)),
        models=(dict[Name, model], Field(min_length=1)),
        pipelines=(dict[Name, PipelineSettings], Field(default_factory=dict)),
        targets=(shared, None),
        release=(Release | None, None),
        devices=(dict[Name, DeviceSettings], Field(default_factory=dict)),
        bench=(Bench, Field(default_factory=Bench)),
    )


def model_type(tasks: Tasks) -> type[Model]:
    decoders = list(dict.fromkeys(name for each in tasks.values() for name in each.decoders))
    task: Any = Literal.__getitem__(tuple(tasks))
    decoder: Any = Annotated[str, function_or_one_of("decoder", decoders)]
    meaning = (
        "How the outputs become answers. The default is the decoder that fits the model's outputs. "
        f"Name your own `module:function`, or one of {', '.join(f'`{name}`' for name in decoders)}."
    )
    return create_model(
        "Model",
        __base__=Model,
        task=(
            Annotated[task, AnyCase],
            Field("generic", description="What the outputs mean, which decides the metric."),
        ),
        decoder=(decoder | None, Field(None, description=meaning)),
    )


def load_project(root: Path, targets: TargetTables, tasks: Tasks) -> Project:
    if not (root / FILE).is_file():
        raise BuildError(f"There is no {FILE} in {root}.", "Start one with `edgekiln init MODEL --data DIR`.")
    return parse_project(read_toml_text(root / FILE, FILE), root, targets, tasks)


def parse_project(text: str, root: Path, targets: TargetTables, tasks: Tasks) -> Project:
    try:
        written = tomllib.loads(text)
        # Describing the other targets' tables to pydantic would only slow every start.
        described = {name: targets[name] for name in _table_names(written) if name in targets}
        document: Any = document_type(described, tasks).model_validate(written)
    except tomllib.TOMLDecodeError as error:
        cure = "Write paths with '/', or in single quotes." if "\\" in str(error) or "hex" in str(error) else ""
        raise BuildError(f"{FILE} is not valid TOML: {error}.", cure) from None
    except RecursionError:
        raise BuildError(f"{FILE} is nested too deeply.", "Look for brackets that are opened many times.") from None
    except ValidationError as error:
        raise BuildError(describe(FILE, error, document_type(targets, tasks))) from None

    for name, pipeline in document.pipelines.items():
        _check_pipeline(name, pipeline, document.models)
    _check_datasets_are_named(document.models, document.pipelines)
    models = _with_inherited_targets(document.models, document.pipelines)
    options = {}
    for name, model in models.items():
        _check_names(name, model, document.datasets, targets)
        _check_task(name, model, document.datasets, tasks)
        options[name] = {
            target: _merged(targets[target], getattr(document.targets, target, None), getattr(model, target, None))
            for target in model.targets
        }
    options = _with_inherited_chips(options, document.models, document.pipelines)
    if len({name.casefold() for name in document.models}) < len(document.models):
        raise BuildError(f"{FILE}: two models' names differ only in case.", "Rename one: they would share a folder.")
    release = {name: _merged(Release, document.release, model.release) for name, model in document.models.items()}
    project = Project(
        root=root,
        info=document.project,
        datasets=document.datasets,
        models=models,
        pipelines=document.pipelines,
        options=options,
        release=release,
        devices=document.devices,
        bench=document.bench,
    )
    _check_bench(project, targets)
    return project


def _table_names(table: Json) -> Iterator[str]:
    """Yields every key of a table, and of the tables in it."""
    for name, value in table.items():
        yield name
        if isinstance(value, dict):
            yield from _table_names(value)


def changed_options(target: str, options: TargetOptions, changes: Json) -> TargetOptions:
    """Returns a target's options with one combination of [bench.sweep] applied."""
    given = {key: getattr(options, key) for key in options.model_fields_set}
    try:
        return type(options).model_validate(given | dict(changes))
    except ValidationError as error:
        mistakes = describe(f"{FILE}: bench.sweep.{target}", error, type(options))
        raise BuildError(mistakes.replace(" in the file.", ".")) from None


def _check_pipeline(name: str, pipeline: PipelineSettings, models: Mapping[str, Model]) -> None:
    where = f"{FILE}: pipelines.{name}"
    if name.casefold() in {*RESERVED, *(each.casefold() for each in models)}:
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


def _with_inherited_targets(models: Mapping[str, Model], pipelines: Mapping[str, PipelineSettings]) -> dict[str, Model]:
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


def _with_inherited_chips(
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
                if not (own_table and own_table.model_fields_set & own_table.HARDWARE):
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


def _check_bench(project: Project, targets: TargetTables) -> None:
    for target in project.bench.sweep:
        if target not in targets:
            raise BuildError(f"{FILE}: bench.sweep: unknown target {target!r}. {suggest(target, targets)}")
    history = project.history.resolve()
    if history.is_relative_to(project.artifacts.resolve()):
        raise BuildError(f"{FILE}: bench.history is in artifacts/, which may be deleted at any time.", "Move it out.")


def _merged(kind: type[Table], *tables: Table | None) -> Table:
    given = {key: getattr(table, key) for table in tables if table for key in table.model_fields_set}
    return kind.model_validate(given)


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
        raise BuildError(f"{where}.decode{'.head' if model.decode.head else ''}: {error}.") from None


def _check_task(name: str, model: Model, datasets: Mapping[str, Dataset], tasks: Tasks) -> None:
    where = f"{FILE}: models.{name}"
    task = tasks[model.task]
    checked_on = model.validation or model.calibration
    readable = [key for key, each in tasks.items() if model.decoder in each.decoders]
    if readable and model.task not in readable:
        raise BuildError(f'{where}: the {model.decoder} decoder needs task = "{readable[0]}".')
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
